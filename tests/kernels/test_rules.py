"""The rules, called as plain Python, and the input spikes that the kernels make of them."""

import numpy as np
import pytest
import torch

from topspark.backends import reference
from topspark.backends.cpu import CpuBackend
from topspark.backends.protocol import Trace
from topspark.kernels import hashing, neuron, plasticity, readout
from topspark.model import Network
from topspark.model.parameters import Parameters

# seed, key, input, step, hash: the table in docs/model.md.
VECTORS = [
    (0, 0, 0, 0, 0x4DA918EF),
    (1, 2, 3, 4, 0xAA709937),
    (4294967295, 59999, 783, 349, 0xF19CD4F9),
]


@pytest.mark.parametrize(("seed", "key", "index", "step", "expected"), VECTORS)
def test_hash_vectors(seed, key, index, step, expected):
    stream = hashing.presentation_stream(seed, key)
    assert hashing.fold(hashing.fold(stream, index), step) == expected
    state = torch.tensor(1)
    for value in (seed, key, index, step):
        state = reference.fold(state, value)
    assert state == expected


def input_spikes(pixels, steps, presentations=1, **settings):
    p = Parameters(neurons=1, timesteps=steps, **settings)
    network = Network(p, np.zeros((1, len(pixels)), np.float32), np.zeros(1, np.float32))
    trace = Trace.blank(presentations, steps, 1, len(pixels), potentials=False, traces=True)
    order = np.zeros((1, presentations), int)
    CpuBackend(1).load([network]).train(np.array([pixels], np.uint8), order, 0, trace)
    return trace.pre_traces == 1


@pytest.mark.parametrize("spacing", ["random", "even"])
@pytest.mark.parametrize("rate", [128, 1500])
def test_input_rates_are_as_set(spacing, rate):
    pixels = np.array([0, 1, 64, 128, 255])
    spikes = input_spikes(pixels, 5, 40_000, max_rate=rate, spacing=spacing)
    chance = np.minimum(1, pixels / 255 * rate / 1000)
    error = np.sqrt(chance * (1 - chance) / 200_000)
    assert (np.abs(spikes.mean((0, 1)) - chance) <= 4 * error).all()


def test_random_spikes_are_independent_across_steps_and_inputs():
    spikes = input_spikes([255] * 6, 6, 20_000, max_rate=500).reshape(20_000, 36)
    assert np.abs(np.corrcoef(spikes.T) - np.eye(36)).max() < 4.5 / np.sqrt(20_000)


def test_even_spikes_are_evenly_spaced():
    spikes = input_spikes([255], 200, max_rate=300, spacing="even")[0, :, 0]
    assert set(np.diff(np.flatnonzero(spikes))) == {3, 4}


def test_equalised_images_spike_alike_at_any_brightness():
    dim, bright = (
        input_spikes([3 * k, 4 * k], 1000, input_norm=1, spacing="even") for k in (4, 32)
    )
    assert np.array_equal(dim, bright)
    assert dim.sum((0, 1)) == pytest.approx([0.6 * 128, 0.8 * 128], abs=1)


def test_quantisation_rounds_half_to_even_and_stops_at_15_bits():
    weights = np.array([0, 0.5, 1.5, 2.5, 32767.4, 32768], np.float32) / np.float32(32768)
    assert [plasticity.quantised(w) for w in weights] == [0, 0, 2, 2, 32767, 32767]


def test_tiny_weights_become_zero():
    assert plasticity.normalised(np.float32(2**-40), np.float32(0.99)) == 0
    assert plasticity.normalised(np.float32(2**-40), np.float32(1)) == 2**-40


@pytest.mark.parametrize("last", [1, 65_535])
def test_ballots_order_by_margin_and_then_by_lowest_index(last):
    one, above = np.float32(1), np.nextafter(np.float32(1), np.float32(2))
    tie = max(neuron.ballot(one, one, 0, 0), neuron.ballot(one, one, last, 65_534))
    assert neuron.winner_of(tie) == 0
    assert neuron.winner_of(max(tie, neuron.ballot(above, one, last, 0))) == last
    assert neuron.winner_of(neuron.ballot(one, one, last, 0)) == last


def test_equal_mean_counts_go_to_the_lowest_class():
    scores, divisors = np.array([0, 1, 2], np.int32), np.array([1, 7, 21], np.float32)
    assert readout.cast_votes(scores, np.array([0, 0, 1], np.int32), divisors) == (1, 0)


def test_few_bits_alone_prune_nothing():
    from topspark.kernels.constants import unpack
    from topspark.model.packing import packed_constants

    rounding, pruning = (
        unpack(*packed_constants(Parameters(weight_bits=2, prune=share))) for share in (0, 0.5)
    )
    assert [plasticity.coarsened(c, 1900, 2000, 3000) for c in (rounding, pruning)] == [2000, 0]
