"""Learning within an image, on copies: the network does not change until the image is accepted.

Only the few neurons that are potentiated have weights that change. Each such learner gets a copy
of its weights for the lit pixels, from which its drive is summed again in every step.
"""

import numpy as np

from ..arithmetic import ZERO, Float
from ..constants import STDP1
from ..neuron import NO_WINNER, firing_threshold, learner_of, raised_theta
from ..plasticity import depressed, next_trace, potentiated, potentiation_rate, quantised
from .inputs import spiked_in
from .memory import Floats, Ints, after
from .neurons import ALWAYS_NEEDED, place_of
from .simd import BLOCK, blend
from .stages import stage, vector_stage
from .workspace import DEPRESSED, LEARNER_COUNT, LIT_COUNT, POTENTIATED, Net, Settings, Workspace


@vector_stage
def _drive(own: Floats, spiked: Ints, slot_blocks: int) -> np.int32:
    drive = np.int32(0)
    for slot in range(slot_blocks * BLOCK):
        drive = np.int32(drive + (quantised(own[slot]) & spiked[slot]))
    return drive


@stage
def replace_drives(space: Workspace) -> None:
    """The synapses do not show what the learners have learned from this image."""
    for k in range(space.outcome[LEARNER_COUNT]):
        space.drives[place_of(space.learners[k], space)] = space.learner_drives[k]


@stage
def adapt(c: Settings, thetas: Floats, winner: int, space: Workspace) -> None:
    """Raise the winner's threshold. It may learn, and outgrow the ceilings, so it never sleeps."""
    theta = space.raised_thetas[winner] if space.spike_counts[winner] else thetas[winner]
    space.raised_thetas[winner] = theta = raised_theta(c, theta)
    space.thresholds[place_of(winner, space)] = firing_threshold(c, theta)
    space.spike_counts[winner] += 1
    space.needed_until[winner // BLOCK] = ALWAYS_NEEDED


@vector_stage
def _update_pre_traces(c: Settings, spiked: Ints, slot_blocks: int, space: Workspace) -> None:
    for slot in range(slot_blocks * BLOCK):
        space.pre_traces[slot] = next_trace(c, space.pre_traces[slot], spiked[slot] < 0)


@stage
def _enlist(net: Net, neuron: int, slot_blocks: int, space: Workspace) -> int:
    """Return the neuron's number among the learners."""
    count = space.outcome[LEARNER_COUNT]
    for k in range(count):
        if space.learners[k] == neuron:
            return k
    space.learners[count], space.post_traces[count] = neuron, ZERO
    space.outcome[LEARNER_COUNT] = count + 1
    own = after(space.learned, count * slot_blocks * BLOCK)
    weights = after(net.weights, neuron * net.weights_stride)
    for slot in range(space.outcome[LIT_COUNT]):
        own[slot] = weights[space.lit[slot]]
    return count


@vector_stage
def _depress(
    c: Settings, own: Floats, trace: Float, spiked: Ints, coming: Ints, slot_blocks: int
) -> np.int32:
    """Return the next step's drive too, as the weights are at hand."""
    drive = np.int32(0)
    for slot in range(slot_blocks * BLOCK):
        own[slot] = w = blend(spiked[slot], depressed(c, own[slot], trace), own[slot])
        drive = np.int32(drive + (quantised(w) & coming[slot]))
    return drive


@vector_stage
def _potentiate(own: Floats, rate: Float, slot_blocks: int, space: Workspace) -> None:
    for slot in range(slot_blocks * BLOCK):
        own[slot] = potentiated(own[slot], rate, space.pre_traces[slot])


@stage
def learn(
    c: Settings,
    net: Net,
    presentation: int,
    step: int,
    winner_name: np.int32,
    leader: int,
    spikes: int,
    slot_blocks: int,
    space: Workspace,
) -> None:
    """One step of the traces and of the learners' weights, and their drives for the next."""
    spiked, coming = spiked_in(step, space), spiked_in(step + 1, space)
    _update_pre_traces(c, spiked, slot_blocks, space)
    learner, boost = learner_of(c, step, winner_name, leader)
    number = NO_WINNER
    if learner != NO_WINNER:
        number = _enlist(net, net.numbers[learner], slot_blocks, space)
    for k in range(space.outcome[LEARNER_COUNT]):
        own = after(space.learned, k * slot_blocks * BLOCK)
        if c.rule == STDP1:
            # The learners are the neurons that have fired, so only they have a trace.
            space.post_traces[k] = next_trace(c, space.post_traces[k], k == number)
        depresses = c.rule == STDP1 and c.depression != 0
        if depresses:
            trace = space.post_traces[k]
            space.learner_drives[k] = _depress(c, own, trace, spiked, coming, slot_blocks)
            space.pending[DEPRESSED] += spikes
        if k == number:
            _potentiate(own, potentiation_rate(c, presentation, boost), slot_blocks, space)
            space.pending[POTENTIATED] += space.outcome[LIT_COUNT]
        if k == number or not depresses:
            space.learner_drives[k] = _drive(own, coming, slot_blocks)
