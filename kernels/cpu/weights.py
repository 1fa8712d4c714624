"""Changing the network: its weights, their 16-bit copy, the ceilings over that, and the thetas."""

import numpy as np

from ..arithmetic import Float
from ..neuron import NO_WINNER, decayed_theta, raised_theta
from ..plasticity import norm_factor, norm_term, normalised, quantised
from .memory import Floats, Halves, Ints, after
from .simd import BLOCK, compress
from .stages import shared_stage, stage, vector_stage
from .width import LANES
from .workspace import LEARNER_COUNT, LIT_COUNT, NORMALISED, Net, Settings, Workspace


@stage
def column_of(neuron: int) -> int:
    """In a block, the first LANES neurons take the low halves of words and the rest the high."""
    return neuron - neuron % BLOCK + 2 * (neuron % LANES) + neuron // LANES % 2


@vector_stage
def _note_levels(net: Net, own: Floats, space: Workspace) -> None:
    for i in range(net.weights_stride & -BLOCK):
        space.levels[i] = quantised(own[i])


@vector_stage
def _flag_changes(net: Net, own: Floats, space: Workspace) -> None:
    for i in range(net.weights_stride & -BLOCK):
        level = quantised(own[i])
        space.flags[i] = -np.int32(level != space.levels[i])
        space.levels[i] = level
        net.ceilings[i] = max(net.ceilings[i], level)


@shared_stage
def _store_column(net: Net, neuron: int, space: Workspace) -> None:
    """Each store touches a cache line of its own, so skip those that `levels` shows to be there."""
    _flag_changes(net, after(net.weights, neuron * net.weights_stride), space)
    column = after(net.synapses, column_of(neuron))
    for k in range(compress(space.flags, space.counting, net.weights_stride, space.chosen)):
        i = space.chosen[k]
        column[i * net.synapses_stride] = space.levels[i]


@stage
def store_all(net: Net, space: Workspace) -> None:
    """Fill synapses that are all zero."""
    for neuron in range(net.neurons):
        for i in range(net.weights_stride):
            space.levels[i] = 0
        _store_column(net, neuron, space)


@vector_stage
def _norm_total(c: Settings, net: Net, own: Floats) -> int:
    total = 0
    for i in range(net.weights_stride & -BLOCK):
        total += np.int64(norm_term(c, own[i]))  # type: ignore[assignment]
    return total


@vector_stage
def _scale(net: Net, own: Floats, factor: Float) -> None:
    for i in range(net.weights_stride & -BLOCK):
        own[i] = normalised(own[i], factor)


@vector_stage
def _row_maximum(net: Net, row: Halves) -> np.uint16:
    largest = np.uint16(0)
    for n in range(net.blocks * BLOCK):
        largest = max(largest, row[n])
    return largest


@stage
def store_learners(
    c: Settings, net: Net, presentation: int, slot_blocks: int, space: Workspace
) -> None:
    """Normalise what the learners learned from an image, and make it the network's."""
    for k in range(space.outcome[LEARNER_COUNT]):
        own = after(net.weights, space.learners[k] * net.weights_stride)
        learned = after(space.learned, k * slot_blocks * BLOCK)
        _note_levels(net, own, space)
        for slot in range(space.outcome[LIT_COUNT]):
            own[space.lit[slot]] = learned[slot]
        _scale(net, own, norm_factor(c, _norm_total(c, net, own)))
        _store_column(net, space.learners[k], space)
        space.counts[NORMALISED] += net.inputs
    # Stores only ever raise a ceiling. Each image lowers one, in turn, to where it should be.
    i = presentation % net.inputs
    net.ceilings[i] = _row_maximum(net, after(net.synapses, i * net.synapses_stride))


@vector_stage
def decay_thetas(c: Settings, net: Net, thetas: Floats, decayed: Floats) -> None:
    for n in range(net.blocks * BLOCK):
        decayed[n] = decayed_theta(c, thetas[n])


@stage
def settle_thetas(c: Settings, net: Net, thetas: Floats, winners: Ints) -> None:
    """Move the thetas on by one image, which had these winners."""
    for step in range(c.timesteps):
        if winners[step] != NO_WINNER:
            thetas[winners[step]] = raised_theta(c, thetas[winners[step]])
    decay_thetas(c, net, thetas, thetas)
