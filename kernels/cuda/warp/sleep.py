"""Inference after an image's first spike, which inhibits every neuron that did not cross with it.

The few survivors get a thread each, and the rest sleep. One stand-in takes their place. It starts
at the highest threshold and has each input's largest weight. Rounding keeps potentials in order,
so no sleeper can fire while the stand-in is under the lowest threshold. If it gets there, the image
is shown again with every neuron awake.
"""

from typing import NamedTuple

import numpy as np
from numba import cuda

from ...arithmetic import Array, Int
from ...constants import Constants
from ...neuron import firing_threshold
from ..compiler import MAX_THREADS, counted_as, kernel
from ..layout import Networks, row_length
from .inputs import SURVIVORS, Inputs
from .neurons import Neurons
from .primitives import load_row

SURVIVOR_BYTES = 2 * MAX_THREADS
# Each image earns one credit. So where the stand-in keeps failing, few images are shown twice.
REPLAY_COST = 16


class Bounds(NamedTuple):
    """A row for each group. They hold until the network changes."""

    weights: Array  # uint16, by input: its largest
    thetas: Array  # float32: the lowest and the highest
    credits: Array  # int64: neurons may sleep unless it is negative


@counted_as("begin")
def _find_bounds(networks: Networks, bounds: Bounds, group: Int, i: Int) -> None:
    _, neurons, inputs = networks.weights.shape
    if i < inputs:
        width, column, top = np.uint32(row_length(neurons) >> 1), np.uint32(0), np.uint32(0)
        while column < width:
            for word in load_row(networks.words[group], column, i, width, 0):
                top = max(top, word, np.uint32(word << 16))
            column = np.uint32(column + 4)
        bounds.weights[group, i] = top >> 16
    elif i == inputs:
        lowest = highest = networks.thetas[group, 0]
        for theta in networks.thetas[group]:
            lowest, highest = min(lowest, theta), max(highest, theta)
        bounds.thetas[group, 0], bounds.thetas[group, 1], bounds.credits[group] = lowest, highest, 0


@kernel("infer_bounds")
def find_bounds(networks: Networks, bounds: Bounds) -> None:
    """A thread takes an input, and one more takes the thetas. The grid's rows are groups."""
    i = np.uint32(cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x)
    _find_bounds(networks, bounds, np.uint32(cuda.blockIdx.y), i)


@counted_as("begin")
def is_worth_sleeping(c: Constants, bounds: Bounds, group: Int) -> bool:
    """Not if inhibition would leave the stand-in near the lowest threshold from the start."""
    spread = bounds.thetas[group, 1] - bounds.thetas[group, 0]
    return bool(spread + spread < c.inhibition)


@counted_as("election")
def list_survivors(
    s: Inputs, own: Neurons, crossed: bool, survivors: Array, bounds: Bounds, group: Int
) -> None:
    """Count the neurons that crossed, and list them while there is room."""
    if cuda.threadIdx.x == 0 and cuda.atomic.add(bounds.credits, group, 1) < 0:
        cuda.atomic.add(s.counts, SURVIVORS, MAX_THREADS)  # As if there were too many.
    if crossed:
        bits = np.uint32(0)
        for k in range(len(own.potentials)):
            if own.potentials[k] >= own.thresholds[k]:
                bits = np.uint32(bits | 1 << k)
        slot = cuda.atomic.add(s.counts, SURVIVORS, np.uint32(cuda.popc(bits)))
        while bits and slot < cuda.blockDim.x:
            survivors[slot] = own.first + cuda.ffs(bits) - 1
            bits, slot = np.uint32(bits & (bits - 1)), np.uint32(slot + 1)


@counted_as("neurons")
def take_survivor(
    c: Constants, networks: Networks, group: Int, spike_step: Int, one: Neurons
) -> tuple[Array, np.uint32]:
    """Make `one` a neuron that has just crossed. Return its weights, and their stride."""
    one.potentials[0], one.deaf_until[0] = c.reset, spike_step + c.refractory
    one.thresholds[0] = firing_threshold(c, networks.thetas[group, one.first])
    return networks.synapses[group][one.first :], row_length(networks.thetas.shape[1])


@counted_as("neurons")
def take_stand_in(
    c: Constants, bounds: Bounds, group: Int, one: Neurons
) -> tuple[Array, np.uint32]:
    one.potentials[0], one.deaf_until[0] = firing_threshold(c, bounds.thetas[group, 1]), -1
    one.thresholds[0] = firing_threshold(c, bounds.thetas[group, 0])
    return bounds.weights[group], np.uint32(1)
