"""STDP that does nothing between output spikes.

Each input has a mask of its spikes in a window of 32 steps. When a neuron learns, a thread takes
each input: it applies the updates that are due, and then follows the weight to the window's end as
if the neuron would not fire again, which gives that neuron's sums for the steps to come.
"""

from typing import NamedTuple

import numpy as np
from numba import cuda

from ...arithmetic import ONE, ZERO, Array, Float, Int
from ...constants import Constants, unpack
from ...hashing import multiply_add
from ...neuron import charge_of
from ...plasticity import is_coarse, norm_factor, norm_term, normalised, quantised
from ..compiler import counted_as, stage
from ..layout import Updates, first_owned, next_owned, row_length
from ..synapses import LOW_BITS, copy_to_synapses, grades_of, synapse
from .inputs import sum_column
from .primitives import LANES, held, lane, pinned, shifted_down, warp_barrier, warp_of, warp_sum

WINDOW = 32
# Words of `counts`, after one for each step's sum.
_ACTIVE, _CHANGED, _NORM_LOW, _NORM_HIGH, COUNT_WORDS = range(WINDOW, WINDOW + 5)
# A window's first step is a mask's highest bit, which one instruction finds.
_FIRST_STEP, _EVERY_STEP = np.uint32(2 ** (WINDOW - 1)), np.uint32(2**WINDOW - 1)


class Learning(NamedTuple):
    """One network's, as its block sees it."""

    c: Constants
    packed: tuple[Array, Array]  # Every network's constants.
    updates: Updates
    weights: Array
    synapses: Array
    grades: Array
    owned: int  # Neurons to a thread.
    # Of the batch, by moment.
    charges: Array
    spikes: Array
    spike_totals: Array
    # In global memory.
    decays: Array  # float32: a trace, so many steps after its spike
    learners: Array  # uint16: those potentiated in this image
    learned_until: Array  # uint16, by neuron: the step after its last potentiation, or 0
    changed: Array  # uint16: those that have learned in this batch
    changed_in: Array  # uint32, by neuron: the last batch in which it did
    # In shared memory.
    counts: Array  # uint32
    masks: Array  # uint32, by input
    spiked_until: Array  # uint16, by input: the step after its last spike before this window, or 0
    active: Array  # uint16: the inputs that have spiked in this image, or will in this window


class Window(NamedTuple):
    first_moment: np.uint32
    first_step: np.int32
    steps: np.int32
    rate: Float  # For an input's spike.


@stage
def reloaded(m: Learning) -> Constants:
    """The constants, for code that seldom runs. Those that it alone uses then hold no registers."""
    k = held(np.uint32(cuda.blockIdx.y))
    return unpack(m.packed[0][k], m.packed[1][k])


@stage
def clear(m: Learning) -> None:
    k = first_owned()
    while k < np.uint32(max(len(m.masks), COUNT_WORDS)):
        if k < COUNT_WORDS:
            m.counts[k] = 0
        if k < len(m.masks):
            m.masks[k], m.spiked_until[k] = 0, 0
        k = next_owned(k)


@stage
def _bit(place: Int) -> np.uint32:
    return shifted_down(_FIRST_STEP, place)


@counted_as("synapses")
def _mend_sums(m: Learning, window: Window) -> None:
    """Form anew the sums of neurons that earlier images changed: a warp each, and a lane a step."""
    k, length = warp_of(cuda.threadIdx.x), row_length(len(m.weights))
    while k < m.counts[_CHANGED]:
        n, step = np.uint32(m.changed[k]), lane()
        column = pinned(m.synapses[n:])
        while np.int32(step) < window.steps:
            moment = np.uint32(window.first_moment + step)
            listed, total = pinned(m.spikes[moment]), m.spike_totals[moment]
            charge = sum_column(listed, 0, total, column, length)
            m.charges[multiply_add(moment, length, n)] = charge
            step = np.uint32(step + LANES)
        k = np.uint32(k + warp_of(cuda.blockDim.x))


@counted_as("begin")
def open_window(m: Learning, window: Window) -> np.uint32:
    """Make the masks, and return the number of active inputs."""
    cuda.syncthreads()
    _mend_sums(m, window)
    step = warp_of(cuda.threadIdx.x)
    while np.int32(step) < window.steps:
        moment = np.uint32(window.first_moment + step)
        k, total, listed = lane(), m.spike_totals[moment], m.spikes[moment]
        while k < total:
            i = listed[k]
            if not cuda.atomic.or_(m.masks, i, _bit(step)) and not m.spiked_until[i]:
                m.active[cuda.atomic.add(m.counts, _ACTIVE, 1)] = i
            k = np.uint32(k + LANES)
        step = np.uint32(step + warp_of(cuda.blockDim.x))
    cuda.syncthreads()
    return m.counts[_ACTIVE]


@stage
def _from_step(window: Window, step: Int) -> np.uint32:
    """The bits of this step and those after it."""
    skipped = np.int32(step - window.first_step)
    return np.uint32(np.uint64(_EVERY_STEP) >> np.uint32(max(skipped, np.int32(0))))


@stage
def _latest(window: Window, bits: np.uint32) -> np.int32:
    return np.int32(window.first_step + WINDOW - cuda.ffs(np.uint32(bits)))


@stage
def steps_after(window: Window, step: Int) -> np.uint32:
    return held(np.uint32(_bit(np.uint32(step - window.first_step)) - 1))


@stage
def pre_trace(m: Learning, window: Window, i: Int, step: Int, so_far: np.uint32) -> Float:
    """`so_far` holds the input's spikes in this window, up to and with this step's."""
    until = np.int32(_latest(window, so_far) + 1) if so_far else np.int32(m.spiked_until[i])
    return m.decays[np.uint32(step + 1 - until)] if until else ZERO


@stage
def _follow(
    m: Learning, window: Window, w: Float, bits: np.uint32, learned_until: Int,
    summing: bool, grades: tuple[Int, Int],
) -> Float:  # fmt: skip
    """Take a weight through these spikes of its input: for those steps' sums, or for its value."""
    since_learning = held(window.first_step + 1 - learned_until)
    while bits:
        bit = np.uint32(cuda.clz(bits))
        bits = np.uint32(bits ^ _bit(bit))
        if summing:
            cuda.atomic.add(m.counts, bit, np.uint32(synapse(m.c, w, grades)))
            if not bits:
                break
        if m.c.learns_on_pre:
            post = m.decays[multiply_add(since_learning, 1, bit)]
            w = m.updates.on_pre(m.c, w, ONE, post, window.rate)
    return w


@stage
def _hand_over_sums(m: Learning, window: Window, n: Int, first_step: Int) -> None:
    """Only the neuron's own warp reads its charges, so only that warp need wait for them."""
    cuda.syncthreads()
    if warp_of(cuda.threadIdx.x) == warp_of(np.uint32(n) // np.uint32(m.owned)):
        bit = np.uint32(first_step - window.first_step + lane())
        while np.int32(bit) < window.steps:
            at = multiply_add(window.first_moment + bit, row_length(len(m.weights)), n)
            m.charges[at], m.counts[bit] = charge_of(m.counts[bit]), 0
            bit = np.uint32(bit + LANES)
        warp_barrier()


@counted_as("learning")
def potentiate(
    m: Learning, window: Window, active: Int, step: Int, n: np.uint32, rate: Float, listed: Int
) -> np.uint32:
    """Neuron `n` learns in this step. Return the number of learners."""
    own, until, grades = pinned(m.weights[n]), m.learned_until[n], grades_of(m.c, m.grades, n)
    later = steps_after(window, step)
    now = np.uint32(later + 1)
    due = np.uint32(_from_step(window, until) & ~later & ~now if until else 0)
    slot, every = first_owned(), m.updates.every_input
    while slot < np.uint32(len(own) if every else active):
        i = slot if every else np.uint32(m.active[slot])
        w, mask = own[i], m.masks[i]
        if m.c.learns_on_pre:
            w = _follow(m, window, w, np.uint32(mask & due), until, False, grades)
            if mask & now:
                w = m.updates.on_pre(m.c, w, ONE, ONE, window.rate)
        pre = pre_trace(m, window, i, step, np.uint32(mask & ~later))
        own[i] = w = m.updates.on_post(m.c, w, pre, ONE, rate)
        _follow(m, window, w, np.uint32(mask & later), step + 1, True, grades)
        slot = next_owned(slot)
    _hand_over_sums(m, window, n, step + 1)
    if cuda.threadIdx.x == 0:
        m.learned_until[n] = step + 1
        if not until:
            m.learners[listed] = n
    return np.uint32(listed + (until == 0))


@counted_as("learning")
def sum_for_learners(m: Learning, window: Window, active: Int, listed: Int) -> None:
    """As a window opens, form the sums of the neurons that learned in earlier ones."""
    k = np.uint32(0)
    while k < listed:
        n, k = np.uint32(m.learners[k]), np.uint32(k + 1)
        own, until, grades = pinned(m.weights[n]), m.learned_until[n], grades_of(m.c, m.grades, n)
        slot = first_owned()
        while slot < active:
            i, slot = m.active[slot], next_owned(slot)
            _follow(m, window, own[i], m.masks[i], until, True, grades)
        _hand_over_sums(m, window, n, window.first_step)
        cuda.syncthreads()


@stage
def _apply_due_updates(m: Learning, window: Window, active: Int, listed: Int) -> None:
    """A thread takes a learner and an input, so that all learners go at once."""
    pair, no_grades = first_owned(), (np.int32(0), np.int32(0))
    while pair < multiply_add(listed, active, 0):
        k = np.uint32(pair // active)
        n, i = m.learners[k], m.active[np.uint32(pair - k * active)]
        until, pair = m.learned_until[n], next_owned(pair)
        due = np.uint32(m.masks[i] & _from_step(window, until))
        if due:
            m.weights[n, i] = _follow(m, window, m.weights[n, i], due, until, False, no_grades)


@counted_as("learning")
def close_window(m: Learning, window: Window, active: Int, listed: Int, is_last: bool) -> None:
    cuda.syncthreads()
    if m.c.learns_on_pre:
        _apply_due_updates(m, window, active, listed)
        cuda.syncthreads()
    slot = first_owned()
    while slot < active:
        i = m.active[slot]
        if is_last:
            m.spiked_until[i] = 0
        elif m.masks[i]:
            m.spiked_until[i] = _latest(window, m.masks[i]) + 1
        m.masks[i], slot = 0, next_owned(slot)
    if is_last and cuda.threadIdx.x == 0:
        m.counts[_ACTIVE] = 0


@stage
def _norm_factor(m: Learning, c: Constants, own: Array) -> Float:
    part, i = np.int64(0), first_owned()
    while i < np.uint32(len(own)):
        part, i = part + norm_term(c, own[i]), next_owned(i)
    low, high = warp_sum(part & (2**LOW_BITS - 1)), warp_sum(part >> LOW_BITS)
    if lane() == 0:
        cuda.atomic.add(m.counts, _NORM_LOW, low)
        cuda.atomic.add(m.counts, _NORM_HIGH, high)
    cuda.syncthreads()
    return norm_factor(c, (np.int64(m.counts[_NORM_HIGH]) << LOW_BITS) + m.counts[_NORM_LOW])


@stage
def _normalise(m: Learning, c: Constants, n: np.uint32) -> None:
    """Write its synapses too, as they are if they keep all their bits."""
    own, column, length = pinned(m.weights[n]), pinned(m.synapses[n:]), row_length(len(m.weights))
    factor, i = _norm_factor(m, c, own), first_owned()
    while i < np.uint32(len(own)):
        own[i] = w = normalised(own[i], factor)
        column[multiply_add(i, length, 0)], i = quantised(w), next_owned(i)
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        m.counts[_NORM_LOW], m.counts[_NORM_HIGH] = 0, 0
    cuda.syncthreads()


@counted_as("normalise")
def finish_learners(m: Learning, listed: Int, batch: np.uint32) -> None:
    """Scale each back to its norm, write its synapses, and list it as changed."""
    c, k = reloaded(m), np.uint32(0)
    while c.normalising and k < listed:
        _normalise(m, c, np.uint32(m.learners[k]))
        k = np.uint32(k + 1)
    k = np.uint32(0)
    while (is_coarse(c) or not c.normalising) and k < listed:
        copy_to_synapses(reloaded(m), m.weights, m.grades, m.synapses, np.uint32(m.learners[k]))
        k = np.uint32(k + 1)
    k = first_owned()
    while k < listed:
        n, k = np.uint32(m.learners[k]), next_owned(k)
        m.learned_until[n] = 0
        if m.changed_in[n] != batch:
            m.changed[cuda.atomic.add(m.counts, _CHANGED, 1)], m.changed_in[n] = n, batch
