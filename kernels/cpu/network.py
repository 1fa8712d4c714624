"""One group of neurons, as it lies in memory."""

import numpy as np

from .memory import CACHE_LINE, Floats, Halves, Ints, Struct, Words, aligned_zeros
from .simd import BLOCK, OFFSET_UNIT, padded


class Net(Struct):
    """One group. Neurons are numbered by where they lie here. The model knows each by `name`."""

    group: int
    groups: int
    gathers: int  # 0 if it sees all pixels, in their order.
    field: Ints  # For each input, its pixel.
    neurons: int
    inputs: int
    blocks: int
    names: Ints  # by number
    numbers: Ints  # by name
    thetas: Floats  # (padded neurons,)
    weights: Floats  # (neurons, padded inputs)
    weights_stride: int
    # The 16-bit copy, (inputs + 1, padded neurons). The last row is zero.
    synapses: Halves
    synapses_stride: int
    rows: Words  # For each input, where its row begins, in units of OFFSET_UNIT.
    ceilings: Ints  # For each input, at least its largest 16-bit weight.
    # For each neuron, what `plasticity.coarsened` takes.
    cuts: Ints
    tops: Ints


def blank_net(neurons: int, inputs: int, group: int, groups: int, field: Ints) -> Net:
    # An odd number of cache lines, so that a column is spread over all of a cache's sets.
    per_line = CACHE_LINE // 2
    stride = (-(-neurons // per_line) | 1) * per_line
    alone = groups == 1  # Many groups would waste most of their huge pages.
    return Net(
        group=group,
        groups=groups,
        gathers=len(field),
        field=field,
        neurons=neurons,
        inputs=inputs,
        blocks=padded(neurons) // BLOCK,
        names=np.arange(neurons, dtype=np.int32),
        numbers=np.arange(neurons, dtype=np.int32),
        thetas=aligned_zeros(np.float32, padded(neurons)),
        weights=aligned_zeros(np.float32, neurons, padded(inputs), huge_pages=alone),
        weights_stride=padded(inputs),
        synapses=aligned_zeros(np.uint16, inputs + 1, stride, huge_pages=alone),
        synapses_stride=stride,
        rows=np.arange(padded(inputs), dtype=np.uint32) * (stride // OFFSET_UNIT),
        ceilings=aligned_zeros(np.int32, padded(inputs)),
        cuts=np.zeros(neurons, np.int32),
        tops=np.zeros(neurons, np.int32),
    )


def new_net(weights: Floats, thetas: Floats, group: int, fields: Ints | None) -> Net:
    """With copies of the arrays. `weights.store_all` fills in the synapses."""
    neurons, inputs = weights.shape
    seen = np.zeros((1, 0), np.int32) if fields is None else fields
    net = blank_net(neurons, inputs, group, len(seen), seen[group].astype(np.int32))
    net.weights[:, :inputs], net.thetas[:neurons] = weights, thetas
    return net
