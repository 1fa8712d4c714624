"""The CPU's 16-bit copy of the weights, shaped (tiles, inputs + 1, TILE).

A tile's rows for one image's lit pixels fit the L1 cache, so each is fetched once however often
its input spikes. The last row is zero; it pads a step's spikes to an even number.
"""

import numpy as np

from ..arithmetic import Array, Int
from ..plasticity import quantised
from .compiler import kernel, stage
from .simd import LANES, TILE
from .workspace import aligned_zeros, round_up


@stage
def lane_of(neuron: Int) -> Int:
    """Within each 16, the first 8 neurons take the low halves of words and the rest the high."""
    column = neuron % TILE
    return column - column % (2 * LANES) + 2 * (column % LANES) + column // LANES % 2


@stage
def store_column(tiles: Array, weights: Array, neuron: Int, scratch: Array) -> None:
    row = weights[neuron]
    for i in range(len(row)):  # A loop of its own, so that it vectorises.
        scratch[i] = quantised(row[i])
    column = tiles[neuron // TILE, :, lane_of(neuron)]
    for i in range(len(row)):
        column[i] = scratch[i]


@kernel
def _store_columns(tiles: Array, weights: Array, scratch: Array) -> None:
    for neuron in range(len(weights)):
        store_column(tiles, weights, neuron, scratch)


def tiled(weights: Array) -> Array:
    neurons, inputs = weights.shape
    tiles = aligned_zeros((round_up(neurons, TILE) // TILE, inputs + 1, TILE), np.uint16)
    _store_columns(tiles, weights, np.empty(inputs, np.int32))
    return tiles
