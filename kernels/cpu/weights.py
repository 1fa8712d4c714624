"""Changing the network: its weights, their 16-bit copy, the ceilings over that, and the thetas."""

import numpy as np

from ..arithmetic import ONE, ZERO, Float
from ..constants import L2
from ..neuron import NO_WINNER, decayed_theta, raised_theta
from ..plasticity import coarsened, norm_factor, norm_term, normalised, pruned_count, quantised
from .learning import on_post
from .memory import Floats, Halves, Ints, Words, after
from .network import Net
from .packing import compress, expand
from .settings import Settings
from .simd import BLOCK, OFFSET_UNIT, blend
from .stages import by_form, shared_stage, stage, unrolled_stage, vector_stage
from .width import LANES
from .workspace import LEARNER_COUNT, LIT_COUNT, NORMALISED, POTENTIATED, Workspace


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


@unrolled_stage
def _store_listed(column: Halves, rows: Words, levels: Ints, count: int) -> None:
    for k in range(count):
        column[rows[k] * OFFSET_UNIT] = levels[k]


@shared_stage
def _store_fine(c: Settings, net: Net, neuron: int, space: Workspace) -> None:
    """Each store touches a cache line of its own, so skip those that `levels` shows to be there."""
    _flag_changes(net, after(net.weights, neuron * net.weights_stride), space)
    rows, levels = space.chosen, space.factors
    count = compress(space.flags, (net.rows, space.levels), net.weights_stride, (rows, levels))
    _store_listed(after(net.synapses, column_of(neuron)), rows, levels, count)


@vector_stage
def _count_below(net: Net, bound: np.int32, space: Workspace) -> np.int32:
    count = np.int32(0)
    for i in range(net.weights_stride & -BLOCK):
        count = np.int32(count + (space.levels[i] < bound))
    return count


@stage
def _level_at(net: Net, place: int, space: Workspace) -> int:
    """The one at this place in rising order, found bit by bit. The padding's zeros come first."""
    level = 0
    for bit in range(14, -1, -1):
        if (
            _count_below(net, np.int32(level | 1 << bit), space)
            <= place + net.weights_stride - net.inputs
        ):
            level |= 1 << bit
    return level


@shared_stage
def _store_coarse(c: Settings, net: Net, neuron: int, space: Workspace) -> None:
    _note_levels(net, after(net.weights, neuron * net.weights_stride), space)
    net.cuts[neuron] = cut = _level_at(net, int(pruned_count(c, net.inputs)), space)
    net.tops[neuron] = top = _level_at(net, net.inputs - 1, space)
    column = after(net.synapses, column_of(neuron))
    for i in range(net.inputs):
        column[i * net.synapses_stride] = level = coarsened(c, space.levels[i], cut, top)
        net.ceilings[i] = max(net.ceilings[i], level)


_store_column = by_form(lambda form: _store_coarse if form.coarse else _store_fine)


@stage
def store_all(c: Settings, net: Net, space: Workspace) -> None:
    """Fill synapses that are all zero."""
    for neuron in range(net.neurons):
        for i in range(net.weights_stride):
            space.levels[i] = 0
        _store_column(c, net, neuron, space)


@vector_stage
def _norm_total(c: Settings, net: Net, own: Floats) -> int:
    total = 0
    for i in range(net.weights_stride & -BLOCK):
        total += np.int64(norm_term(c, own[i]))  # type: ignore[assignment]
    return total


@vector_stage
def _small_norm_total(c: Settings, net: Net, own: Floats) -> np.int32:
    """The terms of the L1 norm have 15 bits, so 32 hold their sum."""
    total = np.int32(0)
    for i in range(net.weights_stride & -BLOCK):
        total = np.int32(total + norm_term(c, own[i]))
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


@vector_stage
def _potentiate_row(c: Settings, net: Net, own: Floats, rate: Float) -> None:
    for i in range(net.weights_stride & -BLOCK):
        real = -np.int32(np.int32(i) < np.int32(net.inputs))
        own[i] = blend(real, on_post(c, own[i], ZERO, ONE, rate), ZERO)


@stage
def _potentiate_dark(
    c: Settings, net: Net, k: int, own: Floats, shown: Workspace, space: Workspace
) -> None:
    """An input that is not lit has no part in the image, so its updates can wait until the end."""
    for step in range(c.timesteps):
        if shown.taught[step] == k:
            _potentiate_row(c, net, own, shown.rates[step])
            space.counts[POTENTIATED] += net.inputs - shown.outcome[LIT_COUNT]


_potentiate_untraced = by_form(
    lambda form: _potentiate_dark if form.learning.on_post.needs_no_trace else None
)


@stage
def store_learners(
    c: Settings, net: Net, presentation: int, shown: Workspace, space: Workspace
) -> None:
    """Normalise what the learners learned in the workspace `shown`, and make it the network's."""
    for k in range(shown.outcome[LEARNER_COUNT]):
        own = after(net.weights, shown.learners[k] * net.weights_stride)
        learned = after(shown.learned, k * (shown.outcome[LIT_COUNT] + BLOCK - 1 & -BLOCK))
        _note_levels(net, own, space)
        _potentiate_untraced(c, net, k, own, shown, space)
        expand(shown.pixels, learned, net.weights_stride, own)
        if c.normalising and shown.potentiations[k]:
            total = (
                _norm_total(c, net, own)
                if c.weight_metric == L2
                else _small_norm_total(c, net, own)
            )
            _scale(net, own, norm_factor(c, total))
            space.counts[NORMALISED] += net.inputs
        _store_column(c, net, shown.learners[k], space)
    # Stores only ever raise a ceiling. Each image lowers one, in turn, to where it should be.
    i = presentation % net.inputs
    net.ceilings[i] = _row_maximum(net, after(net.synapses, i * net.synapses_stride))


@vector_stage
def decay_thetas(c: Settings, net: Net, thetas: Floats, decayed: Floats) -> None:
    for n in range(net.blocks * BLOCK):
        decayed[n] = decayed_theta(c, thetas[n])


@stage
def settle_thetas(c: Settings, net: Net, thetas: Floats, fired: Ints) -> None:
    """Move the thetas on by one image, in which these neurons fired."""
    while fired[0] != NO_WINNER:
        thetas[fired[0]] = raised_theta(c, thetas[fired[0]])
        fired = after(fired, 1)
    decay_thetas(c, net, thetas, thetas)
