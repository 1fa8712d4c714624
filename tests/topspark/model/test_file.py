import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from topspark import Compute, Simulator, TopSparkError, evaluate, load_model, save_model

FORMAT_1 = Path(__file__).parent / "fixtures" / "model-format-1.safetensors"
FORMAT_2 = FORMAT_1.with_name("model-format-2.safetensors")


def test_a_saved_model_comes_back_whole(trained, model_file):
    loaded = load_model(model_file)
    for name in ("parameters", "data", "presented", "exit_lead"):
        assert getattr(loaded, name) == getattr(trained, name)
    assert loaded.state_sha256() == trained.state_sha256()
    assert np.array_equal(loaded.statistics.mean_counts(), trained.statistics.mean_counts())
    assert np.array_equal(load_file(model_file)["labels"], trained.statistics.neuron_labels())


def test_format_1_still_opens_and_gives_its_results(sample):
    model = load_model(FORMAT_1)
    assert (model.presented, model.state_sha256()[:16]) == (4000, "9f00286e73463fa3")
    simulator = Simulator(model, Compute("cpu"))
    assert evaluate(simulator, sample.test).accuracy == 0.423
    assert evaluate(simulator, sample.test, early_exit=True).mean_steps == 20.6065


def test_format_2_still_opens_and_goes_on_learning_its_votes(sample):
    model = load_model(FORMAT_2)
    assert (model.group_count, model.state_sha256()[:16]) == (4, "f29eeaae04b9a0e6")
    assert (model.parameters.weight_bits, model.parameters.constants) == (6, (("top", 0.9),))
    simulator = Simulator(model, Compute("cpu"))
    assert evaluate(simulator, sample.test).accuracy == 0.712
    simulator.label(sample.test[:100], keep=0.9)
    assert evaluate(simulator, sample.test).accuracy == 0.7125


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-900] + bytes([data[-900] ^ 1]) + data[-899:],
        lambda data: data.replace(b'timesteps\\": 30', b'timesteps\\": 31'),
        lambda data: pickle.dumps({"weights": 1}),
    ],
    ids=["empty", "cut", "flipped bit", "edited", "pickle"],
)
def test_a_damaged_file_is_refused(model_file, damage):
    model_file.write_bytes(damage(model_file.read_bytes()))
    with pytest.raises(TopSparkError, match="damaged or is not a TopSpark model"):
        load_model(model_file)


def test_a_foreign_or_newer_file_is_refused(model_file, tmp_path):
    with safe_open(model_file, "numpy") as file:
        newer = file.metadata() | {"format_version": "99"}
    for metadata, message in ((None, "not a TopSpark model"), (newer, "newer format 99")):
        save_file(load_file(model_file), tmp_path / "other", metadata)
        with pytest.raises(TopSparkError, match=message):
            load_model(tmp_path / "other")


def test_float64_weights_are_saved_as_float32(trained, model_file):
    save_model(replace(trained, weights=trained.weights.astype(np.float64)), model_file)
    assert load_model(model_file).state_sha256() == trained.state_sha256()


def test_a_model_that_was_cut_short_may_be_replaced(trained, model_file):
    model_file.write_bytes(model_file.read_bytes()[:-5000])
    save_model(trained, model_file)
    assert load_model(model_file).presented == trained.presented


def test_a_failed_save_leaves_the_old_file(trained, model_file, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save_model(trained.at_timesteps(10), model_file)
    assert load_model(model_file).parameters.timesteps == 30
    assert list(model_file.parent.iterdir()) == [model_file]


def test_formulas_and_their_constants_come_back(trained, model_file):
    rule = {"on_pre": "w - fall * post", "on_post": "w + rate * (pre - target)"}
    parameters = trained.parameters.changed(**rule, **{"rule.target": 0.4, "rule.fall": 1e-3})
    save_model(replace(trained, parameters=parameters), model_file)
    loaded = load_model(model_file).parameters
    assert (loaded, hash(loaded)) == (parameters, hash(parameters))
    assert loaded.named_constants() == {"fall": 1e-3, "target": 0.4}
