"""The stages that move neurons. A thread writes only to the neurons that it owns."""

from typing import Any

import numpy as np
from numba import cuda

from ..arithmetic import Int
from ..constants import STDP1
from ..hashing import multiply_add
from ..neuron import (
    NO_WINNER,
    ballot,
    firing_threshold,
    integrate,
    learner_of,
    next_leader,
    raised_theta,
    winner_of,
)
from ..plasticity import next_trace
from .compiler import counted_as, stage
from .layout import (
    LEADER,
    LEARNER_COUNT,
    QUAD,
    Block,
    Work,
    ballot_slot,
    first_neuron,
    is_recorded,
    next_neuron,
    next_quad,
    recorded_row,
    row_length,
    spike_count_word,
)

_LOADS_IN_FLIGHT = 8
# Picks two of a word's four weights, and leaves each 32 bits to be summed in.
_ALTERNATE_WEIGHTS = np.uint64(0x0000FFFF0000FFFF)


@stage
def in_slice(b: Block, neuron: Int) -> bool:
    return np.int32(b.first) <= neuron < np.int32(b.stop)


@counted_as("synapses")
def summed_inputs(b: Block, first: np.uint32, step: Int) -> tuple[Int, Int, Int, Int]:
    """The drives of the quad that begins at `first`, from the rows of the inputs that spiked."""
    count, width = b.state.status[spike_count_word(step)], row_length(len(b.thetas)) // QUAD
    evens, odds, k = np.uint64(0), np.uint64(0), np.uint32(0)
    while k < count:
        for ahead in range(_LOADS_IN_FLIGHT):
            # Past the end, load the last row again and drop it: a branch would serialise loads.
            at = np.uint32(k + ahead)
            row = b.state.spikes[min(at, np.uint32(count - 1))]
            word = b.quads[multiply_add(row, width, first // np.uint32(QUAD))]
            mask = _ALTERNATE_WEIGHTS if at < count else np.uint64(0)
            evens, odds = evens + (word & mask), odds + ((word >> np.uint64(16)) & mask)
        k = np.uint32(k + _LOADS_IN_FLIGHT)
    high = np.uint64(32)
    return np.int32(evens), np.int32(odds), np.int32(evens >> high), np.int32(odds >> high)


@stage
def _step_neuron(b: Block, n: np.uint32, drive: np.int32, last_winner: np.int32) -> np.int64:
    """Integrate. At or above threshold, reset and return a ballot."""
    s, own_ballot = b.state, np.int64(0)
    inhibited = last_winner != NO_WINNER and last_winner != np.int32(n)
    deaf_steps = s.refractory[n]
    v = integrate(b.c, s.potentials[n], drive, deaf_steps == 0, inhibited)
    threshold = firing_threshold(b.c, b.thetas[n])
    if v >= threshold:
        own_ballot = ballot(v, threshold, n, s.spike_counts[n] if b.learning else np.uint16(0))
        v, s.refractory[n] = b.c.reset, b.c.refractory
    elif deaf_steps:
        s.refractory[n] = deaf_steps - 1
    s.potentials[n] = v
    return own_ballot


@stage
def clear_for_next_step(b: Block, step: Int) -> None:
    if cuda.threadIdx.x == 0:
        b.state.status[spike_count_word(step + 1)] = 0
        if b.first == 0:
            b.state.ballots[ballot_slot(step + 1)] = 0


@counted_as("neurons")
def step_quad(
    b: Block, work: Work, item: np.uint32, step: Int, first: np.uint32, drives: Any
) -> None:
    s = b.state
    last_winner, best = winner_of(s.ballots[ballot_slot(step - 1)]), np.int64(0)
    for k in range(QUAD):
        n = np.uint32(first + k)
        if n < b.stop:
            best = max(best, _step_neuron(b, n, drives[k], last_winner))
            if is_recorded(b, work.record.potentials):
                work.record.potentials[recorded_row(b, item), step, n] = s.potentials[n]
    if best:  # One for the quad: in shared memory this is a compare-and-swap loop.
        cuda.atomic.max(s.ballots, ballot_slot(step), best)


@counted_as("neurons")
def step_neurons(b: Block, work: Work, item: np.uint32, step: Int) -> None:
    clear_for_next_step(b, step)
    n = first_neuron(b)
    while n < b.stop:
        step_quad(b, work, item, step, n, summed_inputs(b, n, step))
        n = next_quad(n)


@stage
def _enlist(b: Block, neuron: Int) -> None:
    listed = b.state.status[LEARNER_COUNT]
    for k in range(b.first, b.first + listed):
        if b.state.learners[k] == neuron:
            return
    b.state.learners[b.first + listed] = neuron
    b.state.status[LEARNER_COUNT] = listed + 1


@counted_as("learning")
def adapt(b: Block, work: Work, item: np.uint32, step: Int) -> None:
    """In learning, once `step` has its winner: thetas, post traces and the list of learners."""
    s = b.state
    best = s.ballots[ballot_slot(step)]
    winner = winner_of(best)
    if cuda.threadIdx.x == 0:
        leader = next_leader(s.status[LEADER], best)
        s.status[LEADER] = leader
        learner, _ = learner_of(b.c, step, winner, leader)
        if in_slice(b, learner):
            _enlist(b, learner)
        if is_recorded(b, work.record.winners) and b.first == 0:
            work.record.winners[recorded_row(b, item), step] = winner
    n = first_neuron(b)
    while n < b.stop:
        fired = np.int32(n) == winner
        if fired:
            b.thetas[n] = raised_theta(b.c, b.thetas[n])
            s.spike_counts[n] += 1
        if b.c.rule == STDP1 and (fired or s.post_traces[n]):
            s.post_traces[n] = next_trace(b.c, s.post_traces[n], fired)
            if is_recorded(b, work.record.post_traces):
                work.record.post_traces[recorded_row(b, item), step, n] = s.post_traces[n]
        n = next_neuron(n)
