import nir
import numpy as np
import torch

from topspark import Compute, Simulator
from topspark.backends import reference


def test_the_graph_follows_our_potentials_until_the_first_spike(cli, sample, trained, model_file):
    assert cli("export", model_file).status == 0
    graph = nir.read(model_file.with_suffix(".nir"))
    lif, dt = graph.nodes["neurons"], graph.metadata["dt"]
    image, p = torch.tensor(sample.test.images[:1]), trained.parameters
    trace = Simulator(trained, Compute("cpu")).record(image)
    inputs = reference.encode(p, image, reference.image_keys(image))

    first, v = np.flatnonzero(trace.winners[0] >= 0)[0], np.zeros(100)
    for step in range(first + 1):
        assert (v <= lif.v_threshold).all()
        spikes = reference.input_spikes(p, *inputs, step)[0].numpy()
        v = v + dt / lif.tau * (lif.v_leak - v + lif.r * (graph.nodes["synapses"].weight @ spikes))
        assert step == first or np.allclose(v + p.v_rest, trace.potentials[0, step], atol=2e-3)
    winner = (v - lif.v_threshold).argmax()
    assert winner == trace.winners[0, first]
    assert (
        graph.nodes["votes"].weight[:, winner].argmax()
        == trained.statistics.neuron_labels()[winner]
    )
    kick = dt / lif.tau * graph.nodes["inhibition"].weight[:, winner]
    assert np.allclose(kick, np.where(np.arange(100) == winner, 0, -120))


def test_the_export_never_replaces_the_model(cli, model_file):
    before = model_file.read_bytes()
    assert cli("export", model_file, "--out", model_file).status == 2
    assert model_file.read_bytes() == before
