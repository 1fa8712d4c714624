"""Learning within an image, on copies: the network does not change until the image is accepted.

As a rule, only the few neurons that are potentiated have weights that change. Each such learner
gets a copy of its weights for the lit pixels, from which its drive is summed again in every step.
"""

import numpy as np

from ..arithmetic import ONE, ZERO, Float
from ..neuron import NO_WINNER, firing_threshold, learner_of, raised_theta
from ..plasticity import coarsened, next_trace, potentiation_rate, quantised, weight_update
from .inputs import spiked_in
from .memory import Floats, Ints, after
from .network import Net
from .neurons import place_of
from .packing import compress
from .settings import Settings
from .simd import BLOCK, blend
from .stages import by_form, stage, vector_stage
from .workspace import DEPRESSED, LEARNER_COUNT, LIT_COUNT, POTENTIATED, Workspace

on_pre = by_form(lambda form: weight_update(form.learning.on_pre))
on_post = by_form(lambda form: weight_update(form.learning.on_post))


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
    space.needed[winner // BLOCK] = True


@vector_stage
def _update_pre_traces(c: Settings, spiked: Ints, slot_blocks: int, space: Workspace) -> None:
    for slot in range(slot_blocks * BLOCK):
        old = space.pre_traces[slot]
        traces = next_trace(c, old, True), next_trace(c, old, False)
        space.pre_traces[slot] = blend(spiked[slot], traces[0], traces[1])


@stage
def _enlist(net: Net, neuron: int, slot_blocks: int, space: Workspace) -> int:
    """Return the neuron's number among the learners."""
    count = space.outcome[LEARNER_COUNT]
    space.learners[count], space.post_traces[count], space.potentiations[count] = neuron, ZERO, 0
    space.outcome[LEARNER_COUNT] = count + 1
    own = after(space.learned, count * slot_blocks * BLOCK)
    weights = after(net.weights, neuron * net.weights_stride)
    compress(space.pixels, weights, net.weights_stride, own)
    return count


@stage
def _number_of(net: Net, neuron: int, slot_blocks: int, space: Workspace) -> int:
    for k in range(space.outcome[LEARNER_COUNT]):
        if space.learners[k] == neuron:
            return k
    return _enlist(net, neuron, slot_blocks, space)


@stage
def _enlist_all(c: Settings, net: Net, slot_blocks: int, space: Workspace) -> None:
    for neuron in range(space.outcome[LEARNER_COUNT], c.all_learn * net.neurons):
        _enlist(net, neuron, slot_blocks, space)


@stage
def _coarse_drives(c: Settings, net: Net, coming: Ints, slot_blocks: int, space: Workspace) -> None:
    if space.outcome[LEARNER_COUNT] == 0:
        return
    spikes = compress(coming, space.counting, slot_blocks * BLOCK, space.chosen)
    for k in range(space.outcome[LEARNER_COUNT]):
        own, drive = after(space.learned, k * slot_blocks * BLOCK), 0
        cut, top = net.cuts[space.learners[k]], net.tops[space.learners[k]]
        for spike in range(spikes):
            drive += coarsened(c, quantised(own[space.chosen[spike]]), cut, top)
        space.learner_drives[k] = drive


_enlist_untraced = by_form(
    lambda form: _enlist_all if form.learning.on_pre.needs_no_trace else None
)
_coarsen_drives = by_form(lambda form: _coarse_drives if form.coarse else None)


@vector_stage
def _depress(
    c: Settings,
    own: Floats,
    trace: Float,
    rate: Float,
    spiked: Ints,
    coming: Ints,
    slot_blocks: int,
) -> np.int32:
    """Return the next step's drive too, as the weights are at hand."""
    drive = np.int32(0)
    for slot in range(slot_blocks * BLOCK):
        own[slot] = w = blend(spiked[slot], on_pre(c, own[slot], ONE, trace, rate), own[slot])
        drive = np.int32(drive + (quantised(w) & coming[slot]))
    return drive


@vector_stage
def _potentiate(c: Settings, own: Floats, rate: Float, slot_blocks: int, space: Workspace) -> None:
    for slot in range(slot_blocks * BLOCK):
        own[slot] = on_post(c, own[slot], space.pre_traces[slot], ONE, rate)


@stage
def _teach(c: Settings, k: int, rate: Float, step: int, slot_blocks: int, space: Workspace) -> None:
    """Potentiate learner `k`."""
    own = after(space.learned, k * slot_blocks * BLOCK)
    _potentiate(c, own, rate, slot_blocks, space)
    space.rates[step] = rate
    space.potentiations[k] += 1
    space.pending[POTENTIATED] += space.outcome[LIT_COUNT]
    space.learner_drives[k] = _drive(own, spiked_in(step + 1, space), slot_blocks)


@stage
def learn(
    c: Settings,
    net: Net,
    presentation: int,
    rate: Float,
    step: int,
    winner_name: np.int32,
    leader: int,
    spikes: int,
    slot_blocks: int,
    space: Workspace,
) -> None:
    """One step of the traces and of the learners' weights, and their drives for the next.

    `rate` is this presentation's, with no boost.
    """
    spiked, coming = spiked_in(step, space), spiked_in(step + 1, space)
    _update_pre_traces(c, spiked, slot_blocks, space)
    learner, boost = learner_of(c, step, winner_name, leader)
    _enlist_untraced(c, net, slot_blocks, space)
    number = NO_WINNER
    if learner != NO_WINNER:
        number = _number_of(net, net.numbers[learner], slot_blocks, space)
    space.taught[step] = number
    k, own, count = 0, space.learned, space.outcome[LEARNER_COUNT]
    while k < count:
        space.post_traces[k] = trace = next_trace(c, space.post_traces[k], k == number)
        if c.learns_on_pre:
            space.learner_drives[k] = _depress(c, own, trace, rate, spiked, coming, slot_blocks)
        elif k != number:
            space.learner_drives[k] = _drive(own, coming, slot_blocks)
        k, own = k + 1, after(own, slot_blocks * BLOCK)
    space.pending[DEPRESSED] += spikes * count * c.learns_on_pre
    if number != NO_WINNER:
        _teach(c, number, potentiation_rate(c, presentation, boost), step, slot_blocks, space)
    _coarsen_drives(c, net, coming, slot_blocks, space)
