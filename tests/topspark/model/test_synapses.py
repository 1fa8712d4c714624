import nir
import numpy as np
import pytest

from topspark import Model, footprint_bytes, from_arrays, preset_parameters, synapse_weights


@pytest.mark.parametrize(
    "settings", [{}, {"weight_bits": 3}, {"prune": 0.7}, {"weight_bits": 9, "prune": 0.3}]
)
def test_they_are_what_the_reference_reads(trained, settings):
    torch = pytest.importorskip("torch")
    from topspark.backends.reference import synapses

    model, weights = trained.with_settings(**settings), torch.tensor(trained.weights)
    expected = synapses(model.parameters, weights, weights).numpy()
    assert np.array_equal(synapse_weights(model) * 2**15, expected)


@pytest.mark.parametrize(
    ("settings", "weight_bytes"),
    [
        ({}, 2 * 64 * 4),
        ({"weight_bits": 4}, 2 * (32 + 2)),
        ({"weight_bits": 4, "prune": 0.125}, 2 * (32 + 2)),  # A mask would cost more than it saves.
        ({"weight_bits": 4, "prune": 0.75}, 2 * (8 + 8 + 2)),
        ({"prune": 0.75}, 2 * (8 + 16 * 4)),
    ],
)
def test_the_footprint_is_the_smaller_of_a_full_and_a_masked_table(settings, weight_bytes):
    data = from_arrays(np.eye(64).reshape(64, 8, 8), np.arange(64) % 2)
    model = Model.untrained(data, preset_parameters(data, neurons=2, **settings))
    model = model.with_weights(np.linspace(0.5, 1, 128).reshape(2, 64))
    assert footprint_bytes(model) == weight_bytes + 2 * 4


def test_a_saved_model_is_exported_with_few_bits_and_pruned(cli, model_file):
    assert cli("export", model_file, "--set", "weight_bits=3", "--set", "prune=0.9").status == 0
    weights = nir.read(model_file.with_suffix(".nir")).nodes["synapses"].weight
    assert max(len(set(row)) for row in weights) <= 8
    assert np.mean(weights == 0) == pytest.approx(0.9, abs=0.005)


def test_a_saved_model_keeps_its_other_settings(cli, model_file):
    outcome = cli("infer", model_file, "--set", "theta_plus=2")
    assert (outcome.status, "train again" in outcome.err) == (2, True)


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_four_bits_lose_at_most_a_point_on_a_saved_model(cli, tmp_path, preset):
    job = ("--preset", preset, "--neurons", 100, "--presentations", 8000, "--out", tmp_path / "m")
    full = cli("train", *job, "--json").json
    few = cli("infer", tmp_path / "m", "--set", "weight_bits=4", "--json").json
    assert few["accuracy"] >= full["accuracy"] - 0.01
    assert few["footprint_bytes"] < full["footprint_bytes"] / 7.9
    pruned = cli("infer", tmp_path / "m", "--set", "prune=0.97", "--json").json
    assert pruned["accuracy"] < full["accuracy"] - 0.1
