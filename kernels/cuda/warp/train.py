"""Training's serial half: a block takes one network through a batch whose sums are formed."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from ...arithmetic import ONE, Array, Int
from ...constants import STDP1, unpack
from ...formulas import LearningRule
from ...hashing import multiply_add
from ...neuron import (
    NO_WINNER,
    decayed_theta,
    firing_threshold,
    learner_of,
    next_leader,
    raised_theta,
    winner_of,
)
from ...plasticity import next_trace, potentiation_rate
from ..compiler import counted_as, kernel, stage
from ..layout import Networks, Work, first_owned, next_owned, row_length, updates_of
from . import learning
from .ahead import Batch
from .learning import COUNT_WORDS, WINDOW, Learning, Window, reloaded
from .neurons import (
    LONG_AGO,
    Neurons,
    clear_ballots,
    elect,
    integrate_all,
    load_thresholds,
    put_at_rest,
    record_step,
)
from .primitives import block_any, held, load_four, pinned, pinned_shared, prefetch

STEPS_PREFETCHED = 2  # `Batch.charges` has so many moments to spare.


class Scratch(NamedTuple):
    """A row for each network. `Learning` explains all but the last."""

    decays: Array
    learners: Array
    learned_until: Array
    changed: Array
    changed_in: Array
    spike_counts: Array  # uint16, by neuron, in this image. Only stdp2 needs them.


@counted_as("synapses")
def _load_charges(m: Learning, at: np.uint32, length: np.uint32, charges: Array) -> None:
    prefetch(m.charges, multiply_add(STEPS_PREFETCHED, length, at))
    for j in range(0, len(charges), 4):
        charges[j], charges[j + 1], charges[j + 2], charges[j + 3] = load_four(m.charges, at, j)


@counted_as("learning")
def _adapt(m: Learning, own: Neurons, thetas: Array, spike_counts: Array, winner: Int) -> None:
    place, n = np.uint32(winner - own.first), np.uint32(winner)
    if place < np.uint32(m.owned):
        c = reloaded(m)
        thetas[n] = theta = raised_theta(c, thetas[n])
        threshold = firing_threshold(c, theta)
        for k in range(len(own.thresholds)):
            own.thresholds[k] = threshold if k == place else own.thresholds[k]
        if m.c.rule != STDP1:
            spike_counts[n] += 1


@counted_as("normalise")
def _decay_thetas(m: Learning, own: Neurons, thetas: Array, spike_counts: Array) -> None:
    c, first = reloaded(m), held(own.first)
    for k in range(len(own.thresholds)):
        n = np.uint32(first + k)
        if n < np.uint32(len(thetas)):
            thetas[n] = theta = decayed_theta(c, thetas[n])
            own.thresholds[k] = firing_threshold(c, theta)
    if m.c.rule != STDP1:
        n = first_owned()
        while n < np.uint32(len(spike_counts)):
            spike_counts[n], n = 0, next_owned(n)


@stage
def _record_traces(m: Learning, window: Window, work: Work, row: Int, step: Int) -> None:
    cuda.syncthreads()
    i, later = first_owned(), learning.steps_after(window, step)
    while i < np.uint32(m.weights.shape[1]):
        so_far = np.uint32(m.masks[i] & ~later)
        work.record.pre_traces[row, step, i] = learning.pre_trace(m, window, i, step, so_far)
        i = next_owned(i)
    n = first_owned()
    while n < np.uint32(len(m.weights)):
        if m.learned_until[n] and m.c.rule == STDP1:
            work.record.post_traces[row, step, n] = m.decays[step + 1 - m.learned_until[n]]
        n = next_owned(n)


@stage
def _learn_batch(
    first_item: Int, work: Work, batch: Batch, m: Learning, own: Neurons,
    thetas: Array, spike_counts: Array, charges: Array, ballots: Array,
) -> None:  # fmt: skip
    c, length, record = m.c, held(row_length(len(thetas))), work.record
    recording = len(record.winners) > 0 and cuda.blockIdx.y < work.groups
    counting = c.rule != STDP1
    image, election = np.uint32(0), np.uint32(0)
    while image < batch.images and np.uint32(first_item + image) < np.uint32(work.orders.shape[1]):
        item = np.uint32(first_item + image)
        presentation = np.uint32(work.first_presentation + item)
        put_at_rest(c, own)
        step, last_spike, winner = np.int32(0), np.int32(LONG_AGO), np.int32(NO_WINNER)
        leader, listed = np.uint32(0), np.uint32(0)
        while step < c.timesteps:
            moment, steps = multiply_add(image, batch.steps, step), min(WINDOW, c.timesteps - step)
            rate = potentiation_rate(reloaded(m), presentation, 1)
            window = Window(moment, step, np.int32(steps), rate)
            active = learning.open_window(m, window)
            learning.sum_for_learners(m, window, active, listed)
            at, last_step = multiply_add(moment, length, own.first), np.int32(step + steps)
            while step < last_step:
                crossed = False
                if own.first < length:
                    _load_charges(m, at, length, charges)
                    crossed = integrate_all(c, own, charges, step, last_spike, winner)
                fired = block_any(crossed)
                if fired:
                    best = elect(c, own, crossed, step, counting, spike_counts, ballots, election)
                    winner = winner_of(best)
                    election, last_spike = np.uint32(election + 1), step
                    if counting:
                        leader = np.uint32(next_leader(leader, best))
                    _adapt(m, own, thetas, spike_counts, winner)
                if fired or counting:
                    learner, boost = learner_of(c, step, winner, leader)
                    if learner != NO_WINNER:
                        n, rate = np.uint32(learner), window.rate
                        if boost > 1:
                            rate = potentiation_rate(reloaded(m), presentation, boost)
                        listed = learning.potentiate(m, window, active, step, n, rate, listed)
                if recording:
                    row = multiply_add(item, work.groups, cuda.blockIdx.y)
                    record_step(own, record, row, step, last_spike, winner)
                    if len(record.pre_traces):
                        _record_traces(m, window, work, row, step)
                step, at = np.int32(step + 1), np.uint32(at + length)
            learning.close_window(m, window, active, listed, step == c.timesteps)
        image = np.uint32(image + 1)
        learning.finish_learners(m, listed, np.uint32(first_item + 1))
        _decay_thetas(m, own, thetas, spike_counts)


@cache
def train_kernel(owned: int, threads: int, slots: int, rule: LearningRule) -> Any:
    """Each of at most so many `threads` has `owned` neurons. There is room for `slots` inputs."""
    updates = updates_of(rule)

    def train(first_item: Int, networks: Networks, work: Work, batch: Batch, far: Scratch) -> None:
        k = np.uint32(cuda.blockIdx.y)
        c = unpack(networks.floats[k], networks.integers[k])
        m = Learning(
            c, (networks.floats, networks.integers), updates(),
            networks.weights[k], networks.synapses[k], networks.grades[k], owned,
            pinned(batch.charges[k]), batch.spikes[k], batch.spike_totals[k],
            pinned(far.decays[k]), far.learners[k], far.learned_until[k],
            far.changed[k], far.changed_in[k],
            pinned_shared(cuda.shared.array(COUNT_WORDS, np.uint32)),
            pinned_shared(cuda.shared.array(slots, np.uint32)),
            pinned_shared(cuda.shared.array(slots, np.uint16)),
            pinned_shared(cuda.shared.array(slots, np.uint16)),
        )  # fmt: skip
        own = Neurons(
            np.uint32(owned * cuda.threadIdx.x),
            cuda.local.array(owned, np.float32),
            cuda.local.array(owned, np.float32),
            cuda.local.array(owned, np.int32),
        )
        charges, ballots = (
            cuda.local.array(owned, np.float32),
            cuda.shared.array(2, np.int64),
        )
        if first_item == 0 and cuda.threadIdx.x == 0:
            trace = ONE
            for step in range(c.timesteps):
                m.decays[step], trace = trace, next_trace(c, trace, False)
        learning.clear(m)
        load_thresholds(c, own, networks.thetas[k])
        clear_ballots(ballots)
        counts = far.spike_counts[k]
        _learn_batch(first_item, work, batch, m, own, networks.thetas[k], counts, charges, ballots)

    return kernel("train_warp", (owned, threads, slots, rule), threads)(train)
