"""Online learning on the CPU.

Within an image, weights change only for the few neurons that learn from it. So a window's
synaptic sums are formed as in inference, and those neurons' sums are redone from the master
weights at each step. Their 16-bit copies are written once, when the image ends.
"""

import numpy as np

from ..arithmetic import Array, Float, Int
from ..buffers import Recording
from ..constants import STDP1, Constants, unpack
from ..neuron import (
    NO_WINNER,
    decayed_theta,
    firing_threshold,
    learner_of,
    next_leader,
    raised_theta,
    winner_of,
)
from ..plasticity import (
    depressed,
    next_trace,
    norm_factor,
    norm_term,
    normalised,
    potentiated,
    potentiation_rate,
    quantised,
)
from .compiler import kernel, stage
from .inputs import form_drives, load_image
from .neurons import LONG_AGO, load_thresholds, record_neurons, reset_neurons, step_neurons
from .simd import TILE
from .weights import store_column
from .workspace import (
    DEPRESSED,
    LEARNING,
    NEURONS,
    NORMALISE,
    NORMALISED,
    POTENTIATED,
    SLOT_GROUP,
    SYNAPSES,
    WINDOW,
    Workspace,
    charge,
    round_up,
    start_clock,
)


@stage
def _spike_range(row: int, space: Workspace) -> range:
    # Unsigned, so that indexing skips the test for a negative index.
    return range(np.uint64(space.bounds[row, 0]), np.uint64(space.bounds[row, 1]))


@stage
def _redo_drives(weights: Array, learners: Array, row: int, space: Workspace) -> None:
    for n in learners:
        own = weights[n]
        drive = 0
        for k in _spike_range(row, space):
            drive += int(quantised(own[space.offsets[k] // np.uint32(TILE)]))
        space.drives[row, n] = drive


@stage
def _update_pre_traces(c: Constants, lit_count: int, row: int, space: Workspace) -> None:
    traces = space.pre_traces
    for slot in range(round_up(lit_count, SLOT_GROUP)):
        traces[slot] = next_trace(c, traces[slot], False)
    for k in _spike_range(row, space):
        traces[space.slots[k]] = next_trace(c, traces[space.slots[k]], True)


@stage
def _enlist(neuron: Int, listed: int, space: Workspace) -> int:
    for k in range(listed):
        if space.learners[k] == neuron:
            return listed
    space.learners[listed] = neuron
    return listed + 1


@stage
def _depress(
    c: Constants, weights: Array, learners: Array, winner: Int, row: int, space: Workspace
) -> None:
    """Under stdp1 the learners are the neurons that have fired, so only they have a trace."""
    for n in learners:
        trace = next_trace(c, space.post_traces[n], n == winner)
        space.post_traces[n] = trace
        if c.depression:
            own = weights[n]
            for k in _spike_range(row, space):
                i = space.offsets[k] // np.uint32(TILE)
                own[i] = depressed(c, own[i], trace)
            space.counts[DEPRESSED] += space.bounds[row, 1] - space.bounds[row, 0]


@stage
def _potentiate(own: Array, rate: Float, lit_count: int, space: Workspace) -> None:
    for slot in range(lit_count):
        i = space.lit[slot]
        own[i] = potentiated(own[i], rate, space.pre_traces[slot])
    space.counts[POTENTIATED] += lit_count


@stage
def _normalise(c: Constants, own: Array) -> None:
    total = 0
    for i in range(len(own)):
        total += int(norm_term(c, own[i]))
    factor = norm_factor(c, total)
    for i in range(len(own)):
        own[i] = normalised(own[i], factor)


@stage
def _finish_image(
    c: Constants, weights: Array, tiles: Array, thetas: Array, learners: Array, space: Workspace
) -> None:
    for n in learners:
        _normalise(c, weights[n])
        store_column(tiles, weights, n, space.flags)
        space.post_traces[n] = 0
    for n in range(len(thetas)):
        thetas[n] = decayed_theta(c, thetas[n])
    space.counts[NORMALISED] += len(learners) * weights.shape[1]


@stage
def _record_traces(
    record: Recording, image: int, step: int, lit_count: int, space: Workspace
) -> None:
    if len(record.pre_traces):
        for slot in range(lit_count):
            record.pre_traces[image, step, space.lit[slot]] = space.pre_traces[slot]
        for n in range(record.post_traces.shape[2]):
            record.post_traces[image, step, n] = space.post_traces[n]


@kernel
def train(
    floats: Array,
    integers: Array,
    weights: Array,
    tiles: Array,
    thetas: Array,
    images: Array,
    order: Array,
    first_presentation: int,
    record: Recording,
    space: Workspace,
) -> None:
    """Learn from `images[order]`, one after another."""
    c = unpack(floats, integers)
    start_clock(space)
    for shown in range(len(order)):
        presentation = first_presentation + shown
        load_thresholds(c, thetas, space)
        reset_neurons(c, space)
        charge(space, NEURONS)
        lit_count = load_image(c, images[order[shown]], presentation, space)
        for slot in range(round_up(lit_count, SLOT_GROUP)):
            space.pre_traces[slot] = 0
        winner, leader, listed, last_spike_step = np.int32(NO_WINNER), np.int64(0), 0, LONG_AGO
        for step in range(c.timesteps):
            row = step % WINDOW
            if row == 0:
                form_drives(c, tiles, lit_count, step, min(WINDOW, c.timesteps - step), space)
            if listed:
                _redo_drives(weights, space.learners[:listed], row, space)
                charge(space, SYNAPSES)
            best = step_neurons(c, space.drives[row], step, last_spike_step, winner, space)
            winner = winner_of(best)
            record_neurons(record, shown, step, winner, space)
            charge(space, NEURONS)

            if winner != NO_WINNER:
                last_spike_step, leader = step, next_leader(leader, best)
                thetas[winner] = raised_theta(c, thetas[winner])
                space.thresholds[winner] = firing_threshold(c, thetas[winner])
            _update_pre_traces(c, lit_count, row, space)
            learner, boost = learner_of(c, step, winner, leader)
            if learner != NO_WINNER:
                listed = _enlist(learner, listed, space)
            if c.rule == STDP1:
                _depress(c, weights, space.learners[:listed], winner, row, space)
            if learner != NO_WINNER:
                rate = potentiation_rate(c, presentation, boost)
                _potentiate(weights[learner], rate, lit_count, space)
            _record_traces(record, shown, step, lit_count, space)
            charge(space, LEARNING)
        _finish_image(c, weights, tiles, thetas, space.learners[:listed], space)
        charge(space, NORMALISE)
