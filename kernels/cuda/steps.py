"""A whole step and a whole ending, made of the stages. Every variant is built from these.

No block knows a step's winner until all blocks have run that step. So the winner of step t - 1
is acted on at the start of step t, and the last one when the image ends.
"""

import numpy as np
from numba import cuda

from ..arithmetic import Int
from ..buffers import PREDICTION, SPIKES, STEPS
from ..hashing import multiply_add
from ..neuron import NO_WINNER, winner_of
from ..readout import cast_votes, settled
from .compiler import counted_as, stage
from .inputs import encode
from .layout import STOP_STEP, Block, Work, ballot_slot, is_recorded
from .learning import finish_learning, learn
from .neurons import adapt, step_neurons


@counted_as("read-out")
def read_out(b: Block, work: Work, item: np.uint32, step: Int) -> None:
    """In inference, count the winner of `step` or let it vote.

    Every slice keeps score, so that all stop at the same step; the first alone reports.
    """
    if cuda.threadIdx.x != 0:
        return
    winner, tally = winner_of(b.state.ballots[ballot_slot(step)]), work.tally
    if winner == NO_WINNER:
        return
    reporting, neuron = b.first == 0, multiply_add(b.group, len(b.thetas), winner)
    if reporting:
        tally.answers[item, SPIKES] += 1
        if is_recorded(b, work.record.winners):
            work.record.winners[item, step] = winner
        if len(tally.labels):
            cuda.atomic.add(tally.totals, (neuron, tally.labels[item]), 1)
    if len(tally.votes):
        prediction, lead = cast_votes(b.state.scores, tally.votes[neuron], tally.divisors)
        if settled(lead, work.exit_lead):
            b.state.status[STOP_STEP] = step + 1
        if reporting:
            tally.answers[item, PREDICTION] = prediction
            tally.answers[item, STEPS] = b.state.status[STOP_STEP]
            for label in range(work.scores.shape[1] if b.groups > 1 else 0):
                work.scores[item, label] = b.state.scores[label]


@stage
def act_on_winner(b: Block, work: Work, item: np.uint32, step: Int) -> None:
    if b.learning:
        learn(b, work, item, step)
    else:
        read_out(b, work, item, step)


@stage
def whole_step(b: Block, work: Work, item: np.uint32, step: Int) -> bool:
    """Run one step, and say whether the image goes on. A barrier or a launch must follow."""
    if step > 0:
        act_on_winner(b, work, item, step - 1)
    encode(b, work, item, step)
    cuda.syncthreads()
    if not b.learning and b.state.status[STOP_STEP] == step:
        return False
    if b.learning and step > 0:
        adapt(b, work, item, step - 1)
    step_neurons(b, work, item, step)
    return True


@stage
def end_image(b: Block, work: Work, item: np.uint32) -> None:
    """Act on the last winner of an image that ran all its steps."""
    last_step = b.c.timesteps - 1
    act_on_winner(b, work, item, last_step)
    if b.learning:
        cuda.syncthreads()
        adapt(b, work, item, last_step)
        cuda.syncthreads()
        finish_learning(b)
