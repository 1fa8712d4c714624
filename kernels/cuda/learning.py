"""The stages that change weights. Every change goes to the 16-bit copy at once."""

import numpy as np
from numba import cuda

from ..arithmetic import ONE, ZERO, Float, Int
from ..neuron import decayed_theta, learner_of, next_leader, winner_of
from ..plasticity import (
    is_coarse,
    next_trace,
    norm_factor,
    norm_term,
    normalised,
    potentiation_rate,
)
from .compiler import counted_as, stage
from .inputs import spikes_now
from .layout import (
    LEADER,
    LEARNER_COUNT,
    LIT_COUNT,
    NORM_HIGH,
    NORM_LOW,
    Block,
    Work,
    ballot_slot,
    first_neuron,
    first_owned,
    image_of,
    next_neuron,
    next_owned,
    synapse_index,
)
from .neurons import in_slice
from .synapses import LOW_BITS, copy_to_synapses, grades_of, synapse


@stage
def _store(b: Block, n: Int, i: Int, w: Float) -> None:
    b.weights[n, i] = w
    b.synapses[synapse_index(len(b.thetas), n, i)] = synapse(b.c, w, grades_of(b.c, b.grades, n))


@stage
def _on_pre(b: Block, i: Int, winner: np.int32, rate: Float) -> None:
    """As a rule, only the neurons that have fired are changed: the learners, and the winner."""
    s, every = b.state, b.updates.every_neuron
    k, end = b.first, b.stop if every else np.uint32(b.first + s.status[LEARNER_COUNT])
    while k < end:
        n = k if every else np.uint32(s.learners[k])
        if np.int32(n) != winner:
            post = next_trace(b.c, s.post_traces[n], False)
            _store(b, n, i, b.updates.on_pre(b.c, b.weights[n, i], ONE, post, rate))
        k = np.uint32(k + 1)
    if in_slice(b, winner):
        n = np.uint32(winner)
        _store(b, n, i, b.updates.on_pre(b.c, b.weights[n, i], ONE, ONE, rate))


@stage
def _on_post(b: Block, n: np.uint32, i: Int, pre: Float, rate: Float) -> None:
    _store(b, n, i, b.updates.on_post(b.c, b.weights[n, i], pre, ONE, rate))


@counted_as("learning")
def learn(b: Block, work: Work, item: np.uint32, step: Int) -> None:
    """Apply STDP for `step`, once it has its winner and before `adapt` has run for it.

    A slot's owner makes every change to that input's weights, so depression comes before
    potentiation with no barrier between them.
    """
    s = b.state
    best = s.ballots[ballot_slot(step)]
    winner = winner_of(best)
    learner, boost = learner_of(b.c, step, winner, next_leader(s.status[LEADER], best))
    potentiating = in_slice(b, learner)
    traced = potentiating or s.status[LEARNER_COUNT] > 0 or b.updates.every_neuron
    depressing = traced and b.c.learns_on_pre != 0
    if not (potentiating or depressing):
        return
    # Only stdp2 boosts the rate, and it learns nothing on an input's spike.
    rate = potentiation_rate(b.c, np.uint32(work.first_presentation + item), boost)
    slot, lit_count, row = first_owned(), s.status[LIT_COUNT], work.images[image_of(b, work, item)]
    while slot < lit_count:
        if depressing and spikes_now(b.c, row, s.phases[slot], s.limits[slot], step):
            _on_pre(b, s.lit[slot], winner, rate)
        if potentiating:
            _on_post(b, np.uint32(learner), s.lit[slot], s.pre_traces[slot], rate)
        slot = next_owned(slot)
    i = first_owned()
    while b.updates.every_input and potentiating and i < b.weights.shape[1]:
        if not row[i]:
            _on_post(b, np.uint32(learner), i, ZERO, rate)
        i = next_owned(i)


@stage
def _normalise(b: Block, n: Int) -> None:
    status, own = b.state.status, b.weights[n]
    part, i = np.int64(0), first_owned()
    while i < np.uint32(len(own)):
        part, i = part + norm_term(b.c, own[i]), next_owned(i)
    cuda.atomic.add(status, NORM_LOW, np.uint32(part & (2**LOW_BITS - 1)))
    cuda.atomic.add(status, NORM_HIGH, np.uint32(part >> LOW_BITS))
    cuda.syncthreads()
    total = (np.int64(status[NORM_HIGH]) << LOW_BITS) + np.int64(status[NORM_LOW])
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        status[NORM_LOW], status[NORM_HIGH] = 0, 0
    factor, i = norm_factor(b.c, total), first_owned()
    while i < np.uint32(len(own)):
        own[i], i = normalised(own[i], factor), next_owned(i)
    cuda.syncthreads()


@counted_as("normalise")
def finish_learning(b: Block) -> None:
    """Scale each learner back to its norm, and let the thetas decay."""
    for k in range(b.first, b.first + b.state.status[LEARNER_COUNT]):
        if b.c.normalising:
            _normalise(b, b.state.learners[k])
        copy_to_synapses(b.c, b.weights, b.grades, b.synapses, b.state.learners[k])
    if b.updates.every_neuron and is_coarse(b.c):  # Then any neuron's grades may have moved.
        for other in range(b.first, b.stop):
            copy_to_synapses(b.c, b.weights, b.grades, b.synapses, other)
    n = first_neuron(b)
    while n < b.stop:
        b.thetas[n] = decayed_theta(b.c, b.thetas[n])
        n = next_neuron(n)
