"""The 16-bit copy of the weights that synapses read, with few bits or pruned if asked."""

import numpy as np
from numba import cuda

from ..arithmetic import Array, Float, Int
from ..constants import Constants, unpack
from ..plasticity import coarsened, is_coarse, pruned_count, quantised
from .compiler import kernel, stage
from .layout import Networks, first_owned, next_owned, synapse_index

# A norm needs 46 bits. Shared memory adds only 32 natively, so it is summed in two parts.
LOW_BITS = 20


@stage
def synapse(c: Constants, w: Float, grades: tuple[Int, Int]) -> np.int32:
    return coarsened(c, quantised(w), grades[0], grades[1]) if is_coarse(c) else quantised(w)


@stage
def grades_of(c: Constants, grades: Array, n: Int) -> tuple[np.int32, np.int32]:
    return (grades[n, 0], grades[n, 1]) if is_coarse(c) else (np.int32(0), np.int32(0))


@stage
def _in_rising_order(own: Array, place: Int) -> np.int32:
    """The quantised weight at this place, found bit by bit. The whole block counts."""
    found, bit = np.int32(0), np.int32(1 << 14)
    while bit:
        below, start = np.int32(0), np.uint32(0)
        while start < np.uint32(len(own)):
            i = np.uint32(start + cuda.threadIdx.x)
            is_below = i < len(own) and quantised(own[i]) < (found | bit)
            below, start = (
                np.int32(below + cuda.syncthreads_count(np.int32(is_below))),
                next_owned(start),
            )
        found, bit = np.int32(found | bit) if below <= place else found, np.int32(bit >> 1)
    return found


@stage
def grade(c: Constants, own: Array, grades: Array, n: Int) -> tuple[np.int32, np.int32]:
    """Find and keep the two weights of neuron `n` that `coarsened` needs."""
    cut, top = np.int32(0), np.int32(0)
    if c.pruning:
        cut = _in_rising_order(own, pruned_count(c, len(own)))
    if c.levels:
        top = _in_rising_order(own, np.int32(len(own) - 1))
    if is_coarse(c) and cuda.threadIdx.x == 0:
        grades[n, 0], grades[n, 1] = cut, top
    return cut, top


@stage
def copy_to_synapses(c: Constants, weights: Array, grades: Array, synapses: Array, n: Int) -> None:
    own = weights[n]
    found, i = grade(c, own, grades, n), first_owned()
    while i < np.uint32(len(own)):
        synapses[synapse_index(len(weights), n, i)] = synapse(c, own[i], found)
        i = next_owned(i)


@kernel("quantise")
def quantise(networks: Networks) -> None:
    """Make the copies when networks are loaded. The grid is (neurons, networks)."""
    k, n = np.uint32(cuda.blockIdx.y), np.uint32(cuda.blockIdx.x)
    c = unpack(networks.floats[k], networks.integers[k])
    copy_to_synapses(c, networks.weights[k], networks.grades[k], networks.synapses[k], n)
