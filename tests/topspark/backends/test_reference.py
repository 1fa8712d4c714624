"""The reference against values worked out from the equations, and against BindsNET."""

import ast
import math
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from topspark.backends import protocol, pytorch, reference
from topspark.backends.protocol import Trace
from topspark.backends.pytorch import TorchBackend
from topspark.model import Network
from topspark.model.parameters import Parameters

# With these time constants the membrane and the traces halve at each step. At 1000 Hz a full
# pixel spikes in every step.
HALVING = 1 / math.log(2)
EXACT = {"scaling": "direct", "max_rate": 1000, "tau_membrane": HALVING, "tau_trace": HALVING}
EXACT |= {"v_rest": 0, "v_reset": -1, "v_threshold": 1, "tau_theta": 1e30, "inhibition": 8}


def run(weights, pixels, learn, **settings):
    weights = np.array(weights, np.float32)
    p = Parameters(neurons=len(weights), **(EXACT | settings))
    engine = TorchBackend(1).load([Network(p, weights, np.zeros(len(weights), np.float32))])
    trace = Trace.blank(1, p.timesteps, *weights.shape, potentials=True, traces=learn)
    images = np.array([pixels], np.uint8)
    if learn:
        engine.train(images, np.zeros((1, 1), int), 0, trace)
    else:
        engine.infer(images, None, trace)
    return Trace(*(part[0] if len(part) else part for part in trace)), engine.networks()[0]


def test_leak_reset_refractory_period_and_inhibition():
    trace, _ = run([[0.75], [0.25]], [255], False, timesteps=6, refractory=2)
    # 0.75, then 1.125 fires and resets; two deaf steps only leak; then 0.625 and 1.0625.
    assert trace.potentials[:, 0].tolist() == [0.75, -1, -0.5, -0.25, 0.625, -1]
    assert trace.potentials[:3, 1].tolist() == [0.25, 0.375, 0.1875 + 0.25 - 8]
    assert trace.winners.tolist() == [-1, 0, -1, -1, -1, 0]


def test_all_that_cross_reset_and_the_furthest_above_fires():
    weights = [[0.5, 0.5], [0.75, 0.5], [0.5, 0.75], [0.25, 0.25]]
    trace, _ = run(weights, [255, 255], False, timesteps=1)
    assert trace.winners.tolist() == [1]
    assert trace.potentials[0].tolist() == [-1, -1, -1, 0.5]


def test_a_winner_does_not_inhibit_itself():
    trace, _ = run([[0.75, 0.75]], [255, 255], False, timesteps=2, refractory=0)
    assert trace.winners.tolist() == [0, 0]


def test_stdp1_depresses_then_potentiates_then_normalises():
    rates = {"depression": 0.5, "potentiation": 0.5, "theta_plus": 0.25}
    weights = [[0.5, 0.5, 0.25], [0.125, 0.125, 0.125]]
    trace, after = run(weights, [255, 255, 0], True, timesteps=2, weight_norm=0.59375, **rates)
    assert trace.post_traces.tolist() == [[1, 0], [0.5, 0]]
    assert trace.pre_traces.tolist() == [[1, 1, 0], [1, 1, 0]]
    # Step 0: 0.5 -> 0.25 -> 0.625. Step 1: -> 0.46875. The sum, 1.1875, is then halved.
    assert after.weights.tolist() == [[0.234375, 0.234375, 0.125], weights[1]]
    assert after.thetas.tolist() == [0.25, 0]


def test_stdp2_updates_once_at_the_end_by_the_spike_count():
    settings = {"rule": "stdp2", "refractory": 0, "theta_plus": 0, "potentiation": 0.25}
    trace, after = run(
        [[0.75, 0.75, 0.25]], [255, 255, 0], True, timesteps=11, weight_norm=2, **settings
    )
    assert (trace.winners == 0).sum() == 11
    # ceil(11 / 10) * 0.25 * (1 - 0.75) is added, which leaves the sum at 2.
    assert after.weights.tolist() == [[0.875, 0.875, 0.25]]


def test_l2_normalisation_and_theta_decay():
    settings = {"weight_metric": "l2", "weight_norm": 0.625, "potentiation": 0, "depression": 0}
    weights = [[0.75, 0.5, 0.5, 0.5, 0.5, 0, 0]]
    _, after = run(weights, [255] * 7, True, timesteps=1, tau_theta=HALVING, **settings)
    assert after.weights.tolist() == [[0.375, 0.25, 0.25, 0.25, 0.25, 0, 0]]
    assert after.thetas.tolist() == [0.5]


def test_imports_nothing_from_the_kernels():
    for module in (reference, pytorch, protocol):
        tree = ast.parse(Path(module.__file__).read_text())
        imported = [
            ast.unparse(n) for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)
        ]
        assert imported
        assert not [line for line in imported if "kernels" in line or "packing" in line]


def test_agrees_with_bindsnet_until_the_winner_rules_part(sample, trained, monkeypatch):
    """BindsNET draws its winner at random, so the runs may part once several cross together."""
    for unused in ("analysis", "datasets", "environment", "pipeline", "preprocessing"):
        monkeypatch.setitem(sys.modules, f"bindsnet.{unused}", MagicMock())  # They import much.
    models = pytest.importorskip("bindsnet.models")
    p, weights, thetas, _ = trained.network()
    q = reference.quantise(torch.tensor(weights))
    network = models.DiehlAndCook2015v2(
        n_inpt=784, n_neurons=p.neurons, inh=p.inhibition, norm=None
    )
    network.train(False)
    network.connections["X", "Y"].w.data = (q.T / 32768).float()
    layer = network.layers["Y"]
    layer.theta.copy_(torch.tensor(thetas))
    layer.thresh.fill_(p.v_threshold)
    layer.refrac.fill_(p.refractory)

    torch.manual_seed(0)
    agreed_spikes = 0
    for image in torch.tensor(sample.test.images[:30, None]):
        network.reset_state_variables()
        inputs = reference.encode(p, image, reference.image_keys(image))
        ours = reference.at_rest(p, 1, image.device)
        for step in range(p.timesteps):
            spikes = reference.input_spikes(p, *inputs, step)
            ours = reference.step_neurons(p, ours, spikes, q, torch.tensor(thetas))
            network.run({"X": spikes[None]}, time=1, one_step=True)
            # BindsNET adds inhibition and input before the potential, so last bits differ.
            assert torch.allclose(layer.v, ours.v, rtol=0, atol=1e-3)
            if not torch.equal(layer.s, ours.fired):
                assert (ours.v == p.v_reset).sum() > 1
                assert layer.s.sum() == 1
                break
            agreed_spikes += int(ours.fired.sum())
    assert agreed_spikes > 30
