"""What a model's synapses read, once pruned and rounded, and the memory that this takes."""

from pathlib import Path

import numpy as np

from topspark.data.arrays import Array
from topspark.kernels.cache import source_folders
from topspark.kernels.constants import unpack
from topspark.kernels.cpu.compiler import kernel
from topspark.kernels.plasticity import WEIGHT_SCALE, coarsened, is_coarse, pruned_count, quantised
from topspark.model import Model
from topspark.model.packing import packed_constants

FULL_BITS = 15
_FLOAT_BITS, _TOP_BYTES = 32, 2


def has_coarse_synapses(model: Model) -> bool:
    return is_coarse(unpack(*packed_constants(model.parameters)))


def synapse_weights(model: Model) -> Array:
    """What a spike adds to a potential, as float32 in the shape of `model.weights`."""
    weights, rows = model.weights, packed_constants(model.parameters)
    place = pruned_count(unpack(*rows), weights.shape[1])
    cuts, read = np.partition(weights, place)[:, place].copy(), np.empty(weights.shape, np.float32)
    _read(*rows, np.ascontiguousarray(weights), cuts, weights.max(1), read)
    return read


def _fill(
    floats: Array, integers: Array, weights: Array, cuts: Array, tops: Array, read: Array
) -> None:
    c = unpack(floats, integers)
    for n in range(len(weights)):
        cut, top = quantised(cuts[n]), quantised(tops[n])
        for i in range(weights.shape[1]):
            read[n, i] = coarsened(c, quantised(weights[n, i]), cut, top) / WEIGHT_SCALE


_read = kernel(_fill, folders=(*source_folders("cpu"), Path(__file__).parent))


def footprint_bytes(model: Model) -> int:
    """The weights and thetas of a device that only infers. docs/experiments.md has the layout."""
    if not has_coarse_synapses(model):
        return model.weights.nbytes + model.thetas.nbytes
    bits, synapses, tops = model.parameters.weight_bits, model.weights.size, len(model.thetas)
    if bits == FULL_BITS:
        bits, tops = _FLOAT_BITS, 0
    masked = synapses + bits * int(np.count_nonzero(synapse_weights(model)))
    return -(-min(bits * synapses, masked) // 8) + _TOP_BYTES * tops + model.thetas.nbytes
