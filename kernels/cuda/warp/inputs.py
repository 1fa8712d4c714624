"""From an image to each step's synaptic sums, in inference and in training."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from ...arithmetic import Array, Float, Int
from ...constants import EVEN, RANDOM, Constants
from ...encoding import even_spike, image_gain, random_spike
from ...hashing import multiply_add, pixel_key, presentation_stream
from ...neuron import charge_of
from ..compiler import counted_as, stage
from ..inputs import phase_and_limit, spikes_now
from ..layout import first_owned, next_owned, row_length
from .primitives import (
    add_halves,
    float_less,
    halves,
    load_four,
    load_row,
    load_strided,
    load_two,
    pinned_shared,
)

# Words of `counts`. Steps take turns at four, which say where their spike lists end.
_LIT, _SQUARES, _KEY, SURVIVORS, _COUNT_WORDS = range(4, 9)
KEY_FROM_IMAGE = -1
SHARED_BYTES_PER_INPUT = 14
_LOW_HALF, _HIGH_HALF = 0x001, 0x100
# This float's last bit is worth one step of a weight. So weights that are added to its bits, while
# they fit, leave their exact charge on top of it, and no conversion is needed.
_BIAS, _FEW_ROWS = np.float32(256), 256
_BIAS_BITS = _BIAS.view(np.int32)


class Inputs(NamedTuple):
    """In shared memory. A slot is a lit pixel's place in the list of them."""

    counts: Array  # uint32
    lit: Array  # uint16, by slot
    draws: Array  # int64, by slot: its limit, and in the low half its phase
    spikes: Array  # uint16: the inputs that spike in an even step, and then those in an odd one


@counted_as("begin")
def list_lit(
    c: Constants, s: Inputs, row: Array, inputs: Int, key: Int, first_step: Int
) -> np.uint32:
    """List the lit pixels with their phases and limits, and return how many there are."""
    if cuda.threadIdx.x == 0:
        for word in range(_COUNT_WORDS):
            s.counts[word] = 0
        s.counts[np.uint32(first_step & 3)] = spike_list(s, first_step)[0]
    cuda.syncthreads()
    i = first_owned()
    while i < np.uint32(inputs):
        if row[i]:
            s.lit[cuda.atomic.add(s.counts, _LIT, 1)] = i
        i = next_owned(i)
    cuda.syncthreads()

    slot, lit_count = first_owned(), s.counts[_LIT]
    squares, image_key = np.uint32(0), np.uint32(0)
    while slot < lit_count:
        byte = row[s.lit[slot]]
        squares = multiply_add(byte, byte, squares)
        image_key = multiply_add(pixel_key(s.lit[slot], byte), 1, image_key)
        slot = next_owned(slot)
    cuda.atomic.add(s.counts, _SQUARES, squares)
    cuda.atomic.add(s.counts, _KEY, image_key)
    cuda.syncthreads()

    stream = presentation_stream(c.seed, s.counts[_KEY] if key == KEY_FROM_IMAGE else key)
    slot, gain = first_owned(), image_gain(c, s.counts[_SQUARES])
    while slot < lit_count:
        phase, limit = phase_and_limit(c, row, inputs, s.lit[slot], stream, gain)
        s.draws[slot] = np.int64(limit) << 32 | phase
        slot = next_owned(slot)
    return lit_count


@stage
def spike_list(s: Inputs, step: Int) -> tuple[np.uint32, np.uint32]:
    """Where in `s.spikes` the step's list begins and ends."""
    return multiply_add(step & 1, len(s.lit), 0), s.counts[np.uint32(step & 3)]


@stage
def _list_spikes(
    c: Constants, s: Inputs, row: Array, lit_count: Int, step: Int, spacing: int
) -> None:
    slot, end = first_owned(), s.counts[np.uint32(step & 3) :]
    while slot < lit_count:
        phase, limit = halves(s.draws, slot)
        if spacing == RANDOM:
            spiked = random_spike(phase, np.int32(limit), step)
        elif spacing == EVEN:
            spiked = even_spike(phase, np.int32(limit), step)
        else:
            spiked = spikes_now(c, row, phase, np.int32(limit), step)
        if spiked:
            s.spikes[cuda.atomic.add(end, 0, 1)] = s.lit[slot]
        slot = next_owned(slot)


@counted_as("encode")
def list_spikes(c: Constants, s: Inputs, row: Array, lit_count: Int, step: Int) -> None:
    """List the inputs that spike, in any order. A barrier must come before the list is read."""
    if cuda.threadIdx.x == 0:
        s.counts[np.uint32((step + 1) & 3)] = spike_list(s, step + 1)[0]
    # A loop of their own for the usual spacings, so that nothing is tested inside it.
    if c.spacing == RANDOM:
        _list_spikes(c, s, row, lit_count, step, RANDOM)
    elif c.spacing == EVEN:
        _list_spikes(c, s, row, lit_count, step, EVEN)
    else:
        _list_spikes(c, s, row, lit_count, step, -1)


@stage
def own_columns(neurons: Int, first: Int, owned: int) -> tuple[np.uint32, np.uint32]:
    """A row's words, and the first of this thread's. Threads past the end repeat the last one's."""
    length = row_length(neurons)
    return np.uint32(length >> 1), np.uint32(min(np.uint32(first), np.uint32(length - owned)) >> 1)


@stage
def _add_rows(words: Array, width: Int, column: Int, rows: tuple[Int, ...], drives: Array) -> None:
    """Two 15-bit weights add within 16 bits, so two rows are added whole and then taken apart."""
    for first in range(0, len(drives), 8):
        a = load_row(words, column, rows[0], width, first // 2)
        b = load_row(words, column, rows[1], width, first // 2)
        for k in range(4):
            pair, even = np.uint32(a[k] + b[k]), first + 2 * k
            drives[even] = add_halves(pair, _LOW_HALF, drives[even])
            drives[even + 1] = add_halves(pair, _HIGH_HALF, drives[even + 1])


@counted_as("synapses")
def sum_rows(s: Inputs, step: Int, words: Array, width: Int, column: Int, charges: Array) -> None:
    """Sum this thread's part of the rows of the inputs that spiked, four rows at a time.

    `words` holds two weights each, `width` of them to a row. The thread's begin at `column`.
    """
    at, end = spike_list(s, step)
    drives, few = charges.view(np.int32), np.uint32(end - at) <= _FEW_ROWS
    start = _BIAS_BITS if few else np.int32(0)
    # The odd row comes first: with a factor of 0 or 1 it also starts the sums, at no cost.
    odd = np.uint32(end & 1)
    end = np.uint32(end - odd)
    last = s.spikes[end] if odd else np.uint16(0)
    for first in range(0, len(drives), 8):
        weights = load_row(words, column, last, width, first // 2)
        for k in range(4):
            drives[first + 2 * k] = add_halves(weights[k], odd * _LOW_HALF, start)
            drives[first + 2 * k + 1] = add_halves(weights[k], odd * _HIGH_HALF, start)
    if end & 2:
        end = np.uint32(end - 2)
        _add_rows(words, width, column, load_two(s.spikes, end, 0), drives)
    while at < end:
        rows = load_four(s.spikes, at, 0)
        _add_rows(words, width, column, rows[:2], drives)
        _add_rows(words, width, column, rows[2:], drives)
        at = np.uint32(at + 4)
    if few:
        for k in range(len(charges)):
            charges[k] = float_less(drives[k], _BIAS)
    else:
        for k in range(len(charges)):
            charges[k] = charge_of(drives[k])


@counted_as("synapses")
def sum_column(spikes: Array, start: Int, end: Int, column: Array, stride: Int) -> Float:
    """One neuron's charge from `spikes[start:end]`, where `start` is a multiple of four."""
    at, fours_end = np.uint32(start), np.uint32(end ^ (end & 3))
    # The leftovers are asked for first and added last, so that nothing waits for them.
    odd = second = third = np.uint16(0)
    if end & 1:
        odd = load_strided(column, spikes[np.uint32(end - 1)], stride)
    if end & 2:
        i, j = load_two(spikes, fours_end, 0)
        second, third = load_strided(column, i, stride), load_strided(column, j, stride)
    drive = np.uint32(0)
    while at < fours_end:
        for i in load_four(spikes, at, 0):
            drive = np.uint32(drive + load_strided(column, i, stride))
        at = np.uint32(at + 4)
    return charge_of(np.uint32(drive + odd + second + third))


@cache
def shared_inputs(slots: int) -> Any:
    """A stage that gives `Inputs` with room for so many."""
    twice = 2 * slots

    def declare() -> Inputs:
        return Inputs(
            pinned_shared(cuda.shared.array(_COUNT_WORDS, np.uint32)),
            pinned_shared(cuda.shared.array(slots, np.uint16)),
            pinned_shared(cuda.shared.array(slots, np.int64)),
            pinned_shared(cuda.shared.array(twice, np.uint16, alignment=8)),
        )

    return stage(declare)
