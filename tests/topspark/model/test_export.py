import json
from dataclasses import replace

import nir
import numpy as np
import pytest
import torch

from topspark import Compute, Simulator, TopSparkClassifier, export_nir
from topspark.backends import reference
from topspark.model.export import nir_graph


def test_the_graph_follows_our_potentials_until_the_first_spike(cli, sample, trained, model_file):
    assert cli("export", model_file).status == 0
    graph = nir.read(model_file.with_suffix(".nir"))
    lif, dt = graph.nodes["neurons"], graph.metadata["dt"]
    image, p = torch.tensor(sample.test.images[:1]), trained.parameters
    trace = Simulator(trained, Compute("cpu")).record(image)
    inputs = reference.encode(p, image, reference.image_keys(image))

    # Potentials are scaled, neuron by neuron, to the one threshold that snnTorch allows.
    assert len(set(lif.v_threshold)) == 1
    scales = lif.v_threshold / (trained.thetas + p.scaled().v_threshold - p.v_rest)
    assert np.allclose(lif.v_reset / scales, p.v_reset - p.v_rest)
    assert (dt, graph.metadata["max_rate"] * dt) == (1e-4, pytest.approx(p.max_rate / 1000))

    first, v = np.flatnonzero(trace.winners[0] >= 0)[0], np.zeros(100)
    for step in range(first + 1):
        assert (v <= lif.v_threshold).all()
        spikes = reference.input_spikes(p, *inputs, step)[0].numpy()
        v = v + dt / lif.tau * (lif.v_leak - v + lif.r * (graph.nodes["synapses"].weight @ spikes))
        assert step == first or np.allclose(
            v / scales + p.v_rest, trace.potentials[0, step], atol=2e-3
        )
    winner = ((v - lif.v_threshold) / scales).argmax()
    assert winner == trace.winners[0, first]
    assert (
        graph.nodes["votes"].weight[:, winner].argmax()
        == trained.statistics.neuron_labels()[winner]
    )
    rivals = graph.nodes["inhibition"].weight @ graph.nodes["relay"].weight[:, winner]
    kick = dt / lif.tau * rivals / scales
    assert np.allclose(kick, np.where(np.arange(100) == winner, 0, -120))


def test_the_graph_s_votes_are_means_over_each_class_s_neurons(trained):
    graph = nir_graph(trained)
    assert np.allclose(graph.nodes["votes"].weight.sum(1), 1)
    assert (graph.metadata["timesteps"], graph.metadata["classes"]) == (30, str([*range(10)]))


def test_thresholds_at_or_below_rest_are_left_as_they_are(trained):
    restless = replace(trained, parameters=trained.parameters.changed(v_rest=0))
    nodes = nir_graph(restless).nodes
    assert np.array_equal(nodes["neurons"].v_threshold, trained.thetas - 59)
    assert (nodes["synapses"].weight >= 0).all()


def test_the_export_never_replaces_the_model(cli, model_file):
    before = model_file.read_bytes()
    assert cli("export", model_file, "--out", model_file).status == 2
    assert model_file.read_bytes() == before


@pytest.mark.parametrize("coding", ["shared", "curves"])
def test_the_metadata_says_how_values_become_inputs(coding, tmp_path):
    x, y = [[-2, 0], [1, 6]], [0, 1]
    network = TopSparkClassifier(2, coding=coding, invert="always", presentations=1).fit(x, y)
    export_nir(network.model_, tmp_path / "m.nir")
    metadata = nir.read(tmp_path / "m.nir").metadata
    stored = json.loads(metadata["input_coding"])
    assert metadata["input_invert"] == "always"
    if coding == "shared":
        assert (stored, metadata["input_offset"], metadata["input_scale"]) == ("shared", -2, 8)
    else:
        assert stored["ranges"] == [[-2, 1], [0, 6]]
