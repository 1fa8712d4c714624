"""The stages that change weights. Every change goes to the 16-bit copy at once."""

import numpy as np
from numba import cuda

from ..arithmetic import ONE, Float, Int
from ..constants import STDP1
from ..encoding import input_spikes
from ..neuron import decayed_theta, learner_of, next_leader, winner_of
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
from .compiler import counted_as, kernel, stage
from .layout import (
    LEADER,
    LEARNER_COUNT,
    LIT_COUNT,
    NORM_HIGH,
    NORM_LOW,
    Block,
    Networks,
    Work,
    ballot_slot,
    first_neuron,
    first_owned,
    next_neuron,
    next_owned,
    synapse_index,
)
from .neurons import in_slice

# A norm needs 46 bits. Shared memory adds only 32 natively, so it is summed in two parts.
_LOW_BITS = 20


@stage
def _store(b: Block, n: Int, i: Int, w: Float) -> None:
    b.weights[n, i] = w
    b.synapses[synapse_index(len(b.thetas), n, i)] = quantised(w)


@stage
def _depress(b: Block, i: Int, winner: np.int32) -> None:
    s = b.state
    k, end = b.first, np.uint32(b.first + s.status[LEARNER_COUNT])
    while k < end:
        n = s.learners[k]
        if n != winner:
            trace = next_trace(b.c, s.post_traces[n], False)
            _store(b, n, i, depressed(b.c, b.weights[n, i], trace))
        k = np.uint32(k + 1)
    if in_slice(b, winner):
        _store(b, np.uint32(winner), i, depressed(b.c, b.weights[np.uint32(winner), i], ONE))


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
    traced = potentiating or s.status[LEARNER_COUNT] > 0
    depressing = traced and b.c.depression > np.float32(0) and b.c.rule == STDP1
    if not (potentiating or depressing):
        return
    rate = potentiation_rate(b.c, np.uint32(work.first_presentation + item), boost)
    slot, lit_count = first_owned(), s.status[LIT_COUNT]
    while slot < lit_count:
        i = s.lit[slot]
        if depressing and input_spikes(b.c, s.phases[slot], s.limits[slot], step):
            _depress(b, i, winner)
        if potentiating:
            n = np.uint32(learner)
            _store(b, n, i, potentiated(b.weights[n, i], rate, s.pre_traces[slot]))
        slot = next_owned(slot)


@stage
def _normalise(b: Block, n: Int) -> None:
    status, own = b.state.status, b.weights[n]
    part, i = np.int64(0), first_owned()
    while i < np.uint32(len(own)):
        part, i = part + norm_term(b.c, own[i]), next_owned(i)
    cuda.atomic.add(status, NORM_LOW, np.uint32(part & (2**_LOW_BITS - 1)))
    cuda.atomic.add(status, NORM_HIGH, np.uint32(part >> _LOW_BITS))
    cuda.syncthreads()
    total = (np.int64(status[NORM_HIGH]) << _LOW_BITS) + np.int64(status[NORM_LOW])
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        status[NORM_LOW], status[NORM_HIGH] = 0, 0
    factor, i = norm_factor(b.c, total), first_owned()
    while i < np.uint32(len(own)):
        _store(b, n, i, normalised(own[i], factor))
        i = next_owned(i)
    cuda.syncthreads()


@counted_as("normalise")
def finish_learning(b: Block) -> None:
    """Scale each learner back to its norm, and let the thetas decay."""
    for k in range(b.first, b.first + b.state.status[LEARNER_COUNT]):
        _normalise(b, b.state.learners[k])
    n = first_neuron(b)
    while n < b.stop:
        b.thetas[n] = decayed_theta(b.c, b.thetas[n])
        n = next_neuron(n)


@kernel("quantise")
def quantise(networks: Networks) -> None:
    """Make the 16-bit copies when networks are loaded. The grid is (neurons, networks)."""
    k, n = np.uint32(cuda.blockIdx.y), np.uint32(cuda.blockIdx.x)
    own, i = networks.weights[k, n], first_owned()
    while i < np.uint32(len(own)):
        networks.synapses[k, synapse_index(cuda.gridDim.x, n, i)] = quantised(own[i])
        i = next_owned(i)
