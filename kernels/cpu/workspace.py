"""What a kernel is given: settings, a network, one thread's scratch memory, and a request."""

from typing import TYPE_CHECKING, Any, TypeAlias, get_args

import numpy as np

from ..arithmetic import Array, Float, Int
from ..constants import Constants, unpack
from ..formulas import LearningRule
from .forms import form_of
from .memory import (
    CACHE_LINE,
    Bytes,
    Floats,
    Halves,
    Ints,
    Longs,
    Struct,
    Words,
    aligned_zeros,
    lazy_zeros,
)
from .simd import BLOCK, BLOCKS_AT_ONCE, clock_ticks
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


def padded(count: int) -> int:
    return -(-count // BLOCK) * BLOCK


if TYPE_CHECKING:
    Settings: TypeAlias = Any
else:
    # The fields of `Constants` behind one pointer, for a long tuple is slow to compile.
    _KINDS = {Float: np.float32, Int: np.int32}
    _FIELDS = {name: _KINDS.get(kind, Floats) for name, kind in Constants.__annotations__.items()}
    # `depth` is a row's bytes for each pixel. With `all_learn`, an input's spike changes the
    # weights of neurons that have not fired.
    _FIELDS |= {"depth": int, "all_learn": int}
    Settings = type("Settings", (Struct,), {"__annotations__": _FIELDS})


def new_settings(floats: Floats, integers: Ints, learning: LearningRule, depth: int) -> Settings:
    """It also has the `form` of the kernel that takes it."""
    c = unpack(floats, integers)
    return Settings(
        **c._asdict() | {"named": np.array(c.named, np.float32)},
        depth=depth,
        all_learn=c.learns_on_pre and learning.on_pre.needs_no_trace,
        form=form_of(c, learning),
    )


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
    ceilings: Ints  # For each input, at least its largest 16-bit weight.
    # For each neuron, what `plasticity.coarsened` takes.
    cuts: Ints
    tops: Ints


def blank_net(neurons: int, inputs: int, group: int, groups: int, field: Ints) -> Net:
    # An odd number of cache lines, so that a column is spread over all of a cache's sets.
    per_line = CACHE_LINE // 2
    stride = (-(-neurons // per_line) | 1) * per_line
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
        weights=aligned_zeros(np.float32, neurons, padded(inputs)),
        weights_stride=padded(inputs),
        synapses=aligned_zeros(np.uint16, inputs + 1, stride),
        synapses_stride=stride,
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


class Workspace(Struct):
    counting: Words  # 0, 1, 2 and so on
    pixels: Bytes  # those of a group's field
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
        "pixels lit rows phases limits ceilings pre_traces exposures levels factors": slots + 1,
        "spiked spiking_rows": 2 * (slots + BLOCK),
        "drives potentials thresholds deaf_until spike_counts raised_thetas heights gaps": places,
        "learners learner_drives potentiations post_traces settled_thetas guessed_thetas": places,
        "awake block_places needed sleepers": places // BLOCK,
        "counting flags chosen": max(slots, places),
        "learned": neurons * slots,
        "winners margins taught rates": LONGEST_IMAGE,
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
        "lit": slots,
        "winners margins taught rates learners potentiations": timesteps,
        "learned": min(timesteps * slots, len(scratch.learned)),
        "outcome pending": EVENT_COUNT,
    }
    return Workspace(**vars(scratch) | _zeroed(lengths))


class Request(Struct):
    """What to do besides simulating. A size of 0 switches its arrays off."""

    learns: int
    # Spikes vote.
    classes: int
    votes: Ints  # (groups * neurons, classes)
    divisors: Floats
    exits_early: int
    exit_lead: Floats  # one number
    # Spikes are counted under their image's label.
    label_classes: int
    labels: Ints
    totals: Longs  # (groups * neurons, label_classes)
    # The state at the end of each step, as in `buffers.Recording`.
    records_winners: int
    winners: Ints
    records_potentials: int
    potentials: Floats
    records_traces: int
    pre_traces: Floats
    post_traces: Floats
    # Other threads work ahead. See `guesses.py`.
    helpers: int
    progress: Longs  # one number: the images that have been learned from
    history: Ints  # (images, steps): their winners, by number
    drafts: Workspace  # the first of a series, which images take in turn
    jury: Net
    guessed_at: Longs  # (images,): the progress when each guess began, or -1 if there is none


_NOTHING = {
    name: np.zeros(0, get_args(kind)[1]) if get_args(kind) else 0
    for name, kind in Request.__annotations__.items()
}


def new_request(**fields: object) -> Request:
    return Request(**(_NOTHING | fields))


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
    if space.timed:
        now = clock_ticks()
        space.ticks[stage_index] += now - space.ticks[_LAST_TICK] - space.ticks[_READING]
        space.ticks[_LAST_TICK] = now
