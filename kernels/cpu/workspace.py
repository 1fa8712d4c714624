"""One thread's scratch memory, and its counts of work and time. None of it grows with T."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import Array, Int, rule
from .compiler import stage
from .simd import HALF_TILE, LANES, clock_ticks

# Steps whose input spikes and synaptic sums are formed together, ahead of the neurons.
WINDOW = 32
# Lit pixels are padded to a multiple of this, so that their loops end without a scalar tail.
SLOT_GROUP = 32
CACHE_LINE = 64

COUNTS = (
    "images",
    "steps",
    "lit_inputs",
    "input_spikes",
    "output_spikes",
    "depressions",
    "potentiations",
    "normalisations",
)
IMAGES, STEPS, LIT, INPUT_SPIKES, OUTPUT_SPIKES, DEPRESSED, POTENTIATED, NORMALISED = range(8)
STAGES = ("encode", "synapses", "neurons", "learning", "normalise")
ENCODE, SYNAPSES, NEURONS, LEARNING, NORMALISE, _LAST_TICK, TIMED = range(7)


class Workspace(NamedTuple):
    # By slot, which is a lit pixel's place in the list of them.
    lit: Array
    phases: Array
    limits: Array
    pre_traces: Array
    # The window's input spikes, step after step, as slots and as offsets into a tile.
    slots: Array
    offsets: Array
    bounds: Array  # (WINDOW, 2): where each step's spikes start and stop
    drives: Array  # (WINDOW, padded neurons)
    # By neuron.
    potentials: Array
    thresholds: Array
    deaf_until: Array  # the last step of the refractory period
    spike_counts: Array
    post_traces: Array
    learners: Array  # the neurons potentiated in this image
    flags: Array
    crossers: Array
    counts: Array
    ticks: Array


@rule
def round_up(value: Int, multiple: int) -> int:
    return int((value + multiple - 1) // multiple * multiple)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """A vector load that straddles two cache lines costs double, and NumPy aligns to 16 bytes."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def new_workspace(neurons: int, inputs: int) -> Workspace:
    slots = round_up(inputs + 1, SLOT_GROUP)
    padded = round_up(neurons, HALF_TILE)

    def zeros(dtype: Any, *shape: int) -> Array:
        return aligned_zeros(shape, dtype)

    return Workspace(
        lit=zeros(np.uint32, slots + LANES),
        phases=zeros(np.uint32, slots),
        limits=zeros(np.int32, slots),
        pre_traces=zeros(np.float32, slots),
        slots=zeros(np.uint32, WINDOW * slots + LANES),
        offsets=zeros(np.uint32, WINDOW * slots),
        bounds=zeros(np.int64, WINDOW, 2),
        drives=zeros(np.int32, WINDOW, padded),
        potentials=zeros(np.float32, padded),
        thresholds=zeros(np.float32, padded),
        deaf_until=zeros(np.int32, padded),
        spike_counts=zeros(np.int32, padded),
        post_traces=zeros(np.float32, padded),
        learners=zeros(np.uint32, padded),
        flags=zeros(np.int32, max(slots, padded)),
        crossers=zeros(np.uint32, padded + LANES),
        counts=zeros(np.int64, len(COUNTS)),
        ticks=zeros(np.int64, TIMED + 1),
    )


@stage
def start_clock(space: Workspace) -> None:
    if space.ticks[TIMED]:
        space.ticks[_LAST_TICK] = clock_ticks()


@stage
def charge(space: Workspace, stage_index: int) -> None:
    """When stages are timed, give the time since the last charge to this one."""
    if space.ticks[TIMED]:
        now = clock_ticks()
        space.ticks[stage_index] += now - space.ticks[_LAST_TICK]
        space.ticks[_LAST_TICK] = now
