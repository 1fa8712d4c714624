"""One thread's scratch memory, with its counts of events and of time."""

import numpy as np

from ..arithmetic import Array
from .hints import rarely
from .memory import Bytes, Floats, Ints, Longs, Struct, Words, lazy_zeros
from .simd import BLOCK, BLOCKS_AT_ONCE, clock_ticks, padded
from .stages import stage

# The steps over which the profiler takes a row, once fetched, to stay in a near cache.
WINDOW = 32
JURY_SEATS = 128  # The most neurons that a guess is checked against.
LONGEST_IMAGE = 2**16  # In steps.
SCORES_AT_ONCE = 2**14  # Images times classes, over which the groups take turns.

# The model's events, which are the same on any back end.
EVENTS = (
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
# What this kernel did to compute them.
EFFORTS = ("synapses_read", "membrane_updates", "replays", "guesses_used")
SYNAPSES_READ, MEMBRANE_UPDATES, REPLAYS, GUESSES_USED = range(8, 12)
EVENT_COUNT = len(EVENTS)
STAGES = ("encode", "synapses", "neurons", "learning", "normalise")
ENCODE, SYNAPSES, NEURONS, LEARNING, NORMALISE, _LAST_TICK, _READING = range(7)


class Workspace(Struct):
    counting: Words  # 0, 1, 2 and so on
    pixels: Bytes  # by input
    # By slot, which is a lit pixel's place in the list of them.
    lit: Words
    rows: Words  # offsets into the synapses
    phases: Words  # or, for given spikes, the pixel
    limits: Ints
    ceilings: Ints
    pre_traces: Floats
    exposures: Floats  # Its spikes in this stretch, each times the growth.
    # This step's input spikes and the next one's, `spikes_stride` apart.
    spiked: Ints  # by slot: -1 or 0
    spiking_rows: Words
    spikes_stride: int
    # By place, which is a neuron's position among the blocks that are awake.
    drives: Ints
    potentials: Floats
    thresholds: Floats
    deaf_until: Ints  # the last step of the refractory period
    # By block.
    awake: Words  # the blocks, in order
    block_places: Ints
    needed: Ints  # It may not sleep, even with no refractory neuron.
    # The blocks that sleep in stretches, and by their neurons' places, in mV above rest:
    sleepers: Words
    heights: Floats  # a bound on the potential
    gaps: Floats  # the threshold
    # By neuron, and by learner: a neuron that was potentiated in this image.
    spike_counts: Ints
    raised_thetas: Floats
    learners: Ints
    post_traces: Floats
    learner_drives: Ints
    potentiations: Ints
    learned: Floats  # (learners, slots): their weights for the lit pixels
    # By step: the learner that was potentiated, or -1, and at what rate.
    taught: Ints
    rates: Floats
    # For working ahead.
    settled_thetas: Floats
    guessed_thetas: Floats
    # For any stage's own use.
    flags: Ints
    chosen: Words
    levels: Ints
    factors: Ints
    # What came of the image.
    winners: Ints  # by step
    fired: Ints  # the same, with no step that had none, and then NO_WINNER
    margins: Ints  # by step: the bits of the largest, which is negative if none crossed
    scores: Longs  # by class
    summed_scores: Longs  # (images, classes), over the groups so far
    outcome: Longs
    pending: Longs  # its events
    # Since loading.
    setbacks: Longs
    counts: Longs
    ticks: Longs
    timed: int


LEARNER_COUNT, LIT_COUNT = range(2)  # in `outcome`


def _zeroed(lengths: dict[str, int]) -> dict[str, Array]:
    kinds = Workspace.__annotations__
    return lazy_zeros(
        {
            name: (kinds[name].__metadata__[0], length)
            for names, length in lengths.items()
            for name in names.split()
        }
    )


def new_workspace(neurons: int, inputs: int, classes: int, *, timed: bool) -> Workspace:
    """Pages that are never written, as most of `learned` and `winners`, take no memory."""
    slots, places = padded(inputs), padded(max(neurons, JURY_SEATS)) + BLOCKS_AT_ONCE * BLOCK
    lengths = {
        "pixels lit rows phases limits ceilings pre_traces exposures levels factors": slots + BLOCK,
        "spiked spiking_rows": 2 * (slots + BLOCK),
        "drives potentials thresholds deaf_until spike_counts raised_thetas heights gaps": places,
        "learners learner_drives potentiations post_traces settled_thetas guessed_thetas": places,
        "awake block_places needed sleepers": places // BLOCK,
        "counting flags chosen": max(slots, places),
        "learned": neurons * slots,
        "winners fired margins taught rates": LONGEST_IMAGE,
        "scores": classes,
        "summed_scores": SCORES_AT_ONCE + classes,
        "outcome pending setbacks counts ticks": len(EVENTS + EFFORTS),
    }
    arrays = _zeroed(lengths)
    arrays["counting"][:] = np.arange(len(arrays["counting"]))
    return Workspace(timed=timed, spikes_stride=slots + BLOCK, **arrays)


def new_draft(scratch: Workspace, timesteps: int) -> Workspace:
    """A workspace that shares all but what the learning thread reads of a guess."""
    slots = len(scratch.lit)
    lengths = {
        "pixels": slots,
        "winners margins taught rates learners potentiations": timesteps,
        "fired": timesteps + 1,
        "learned": min(timesteps * slots, len(scratch.learned)),
        "outcome pending": EVENT_COUNT,
    }
    return Workspace(**vars(scratch) | _zeroed(lengths))


@stage
def start_clock(space: Workspace) -> None:
    if space.timed:
        reading = 1 << 30
        for _ in range(8):
            before = clock_ticks()
            space.ticks[_LAST_TICK] = clock_ticks()
            if space.ticks[_LAST_TICK] - before < reading:
                reading = space.ticks[_LAST_TICK] - before
        space.ticks[_READING] = reading


@stage
def charge(space: Workspace, stage_index: int) -> None:
    """When stages are timed, give this one the time since the last charge, less the clock's."""
    if rarely(space.timed):
        now = clock_ticks()
        space.ticks[stage_index] += now - space.ticks[_LAST_TICK] - space.ticks[_READING]
        space.ticks[_LAST_TICK] = now
