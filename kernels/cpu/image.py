"""Showing one image, with as few neurons awake as can be proved to be enough.

A spike inhibits every neuron that is not refractory. So after one, the blocks with no refractory
neuron go to sleep, and one stand-in takes their place. It starts at the highest threshold, and has
each input's largest weight. Rounding is monotonic, so no sleeper's potential can pass the
stand-in's, and none can fire while that is under the lowest threshold. If it gets there, the
image is shown again: with the tighter bounds of `stretches.py`, or with every block awake.

A learner has a sum of its own. Once it alone escapes a spike's inhibition, the stand-in takes the
place of all that are not learners, and no rows are summed for the rest of the image.
"""

import numpy as np

from ..arithmetic import ONE, ZERO
from ..constants import STDP1
from ..neuron import NO_WINNER, integrate, next_leader, winner_of
from ..plasticity import potentiation_rate
from ..readout import cast_votes, settled
from .hints import assume, rarely
from .inputs import encode, encode_unlisted, load_image, spiked_in, spiking_rows_in
from .learning import adapt, learn, replace_drives
from .memory import Bytes, Floats, Ints, after, as_array
from .network import Net
from .neurons import (
    count_refractory,
    elect,
    form_drives,
    integrate_any,
    integrate_calm,
    keep_needed,
    place_of,
    wake_all,
)
from .request import Request
from .settings import Settings
from .simd import BLOCK
from .stages import shared_stage, stage
from .stretches import LONGEST_STRETCH, choose_sleepers, expose, slept_through, stretches_pay
from .workspace import (
    ENCODE,
    EVENT_COUNT,
    IMAGES,
    INPUT_SPIKES,
    LEARNER_COUNT,
    LEARNING,
    LIT,
    LIT_COUNT,
    NEURONS,
    OUTPUT_SPIKES,
    REPLAYS,
    STEPS,
    SYNAPSES,
    Workspace,
    charge,
)

# The ways to show an image, from the quickest to the surest.
_STAND_IN, _STRETCHES, _AWAKE = range(3)
# In `setbacks`, for each way: the images for which it is not tried, and those after a failure.
_PAUSE, _NEXT_PAUSE = 0, _AWAKE + 1
_LONGEST_PAUSE = 63


@stage
def votes_of(net: Net, request: Request, name: int) -> Ints:
    return after(request.votes, (net.group * net.neurons + name) * request.classes)


@shared_stage
def _may_stop(net: Net, request: Request, name: int, space: Workspace) -> bool:
    classes = request.classes
    votes = as_array(votes_of(net, request, name), classes)
    scores, divisors = as_array(space.scores, classes), as_array(request.divisors, classes)
    return settled(cast_votes(scores, votes, divisors)[1], request.exit_lead[0])


@shared_stage
def _record(c: Settings, net: Net, request: Request, row: int, space: Workspace) -> None:
    if request.records_potentials:
        for n in range(net.neurons):
            request.potentials[row * net.neurons + net.names[n]] = space.potentials[n]
    if request.records_traces:
        for slot in range(space.outcome[LIT_COUNT]):
            request.pre_traces[row * net.inputs + space.lit[slot]] = space.pre_traces[slot]
        for k in range(space.outcome[LEARNER_COUNT] * (c.rule == STDP1)):
            name = net.names[space.learners[k]]
            request.post_traces[row * net.neurons + name] = space.post_traces[k]


@stage
def _leave_to_learners(
    c: Settings, request: Request, step: int, awake: int, space: Workspace
) -> bool:
    """If this step's winner learns, and all others will be inhibited, give those no more drive."""
    if not (request.learns and c.rule == STDP1 and count_refractory(step, awake, space) == 1):
        return False
    for n in range(awake * BLOCK):
        space.drives[n] = 0
    return True


@stage
def _attempt(
    c: Settings,
    net: Net,
    thetas: Floats,
    request: Request,
    image: int,
    pixels: Bytes,
    width: int,
    key: int,
    slot_blocks: int,
    way: int,
    space: Workspace,
) -> bool:
    """Return False if a sleeper might have fired."""
    for k in range(EVENT_COUNT):
        space.pending[k] = 0
    for k in range(request.exits_early * request.classes):
        space.scores[k] = 0
    for k in range(request.learns * slot_blocks * BLOCK):
        space.pre_traces[k] = 0
    space.outcome[LEARNER_COUNT] = 0
    lowest, highest = wake_all(c, net, thetas, space)
    awake = net.blocks
    charge(space, NEURONS)

    winner_place, leader, calm_from = -1, 0, 0
    stand_in, asleep, summing = highest, False, True
    sleepers, stretch_start, growth, exposure, loss = 0, 0, ONE, ZERO, ZERO
    rate = potentiation_rate(c, key, 1)
    recording = request.records_potentials | request.records_traces
    step, coming = -1, (0, np.int32(0))
    # A `range`, and a test before each stage's loop for whether it is empty, would cost time.
    while step < c.timesteps:
        assume(0 < slot_blocks <= 2**16)
        assume(0 < awake <= 2**16)
        # A step ahead, so that the length of the loop over its spikes is known in good time.
        spikes, ceiling = coming
        if step + 1 < c.timesteps and summing:
            coming = encode(c, net, pixels, width, step + 1, slot_blocks, space)
        elif step + 1 < c.timesteps:
            coming = encode_unlisted(c, pixels, width, step + 1, slot_blocks, space)
        charge(space, ENCODE)
        if step < 0:
            step = 0
            continue
        if asleep:
            stand_in = integrate(c, stand_in, ceiling, True, winner_place >= 0)
            if not stand_in < lowest:
                return False
        if sleepers:
            growth /= c.decay
            exposure += np.float32(spikes) * growth
            loss = c.inhibition * growth if winner_place >= 0 else loss
            expose(spiked_in(step, space), growth, slot_blocks, space)
        if summing:
            form_drives(net, spiking_rows_in(step, space), spikes, awake, space)
        replace_drives(space)
        charge(space, SYNAPSES)

        if step >= calm_from:
            margin = integrate_calm(c, awake, space)
        else:
            margin = integrate_any(c, step, winner_place, awake, space)
        if sleepers and (
            margin >= 0 or step + 1 == c.timesteps or step == stretch_start + LONGEST_STRETCH
        ):
            charge(space, NEURONS)
            if not slept_through(c, net, sleepers, exposure, loss, growth, slot_blocks, space):
                return False
            stretch_start, growth, exposure, loss = step, ONE, ZERO, ZERO
            charge(space, SYNAPSES)
        winner, name, winner_place, stops = NO_WINNER, np.int32(NO_WINNER), -1, False
        if rarely(margin >= 0):
            if way == _STRETCHES and space.pending[OUTPUT_SPIKES] == 0:
                sleepers, stretch_start = choose_sleepers(c, awake, slot_blocks, space), step
            best = elect(c, net, step, margin, awake, space)
            name = winner_of(best)
            winner, calm_from = net.numbers[name], step + c.refractory + 1
            calm_from += c.refractory == 0  # The next step brings inhibition.
            space.fired[space.pending[OUTPUT_SPIKES]] = winner
            space.pending[OUTPUT_SPIKES] += 1
            if request.learns:
                leader = next_leader(leader, best)
                adapt(c, thetas, winner, space)
            if request.exits_early:
                stops = _may_stop(net, request, name, space)
            if way != _AWAKE and awake > 1:
                before, awake = awake, keep_needed(step, awake, space)
                if awake < before and way == _STAND_IN:
                    stand_in, asleep = highest, True
            if summing and way == _STAND_IN and _leave_to_learners(c, request, step, awake, space):
                stand_in, asleep, summing = highest, True, False
            winner_place = place_of(winner, space)
        space.winners[step], space.margins[step] = winner, margin
        space.pending[STEPS] = step + 1
        space.pending[INPUT_SPIKES] += spikes
        charge(space, NEURONS)

        if request.learns:
            learn(c, net, key, rate, step, name, leader, spikes, slot_blocks, space)
            charge(space, LEARNING)
        if rarely(recording):
            _record(c, net, request, (image * net.groups + net.group) * c.timesteps + step, space)
        step += 1
        if stops:
            break
    return True


@stage
def _way_from(c: Settings, net: Net, way: int, space: Workspace) -> int:
    """This way or the next that is not being paused."""
    while way != _AWAKE:
        if space.setbacks[_PAUSE + way]:
            space.setbacks[_PAUSE + way] -= 1
        elif way == _STAND_IN or stretches_pay(c, net):
            break
        way += 1
    return way


@shared_stage
def show(
    c: Settings,
    net: Net,
    thetas: Floats,
    request: Request,
    image: int,
    pixels: Bytes,
    width: int,
    key: int,
    space: Workspace,
) -> None:
    """Leave what comes of the image in the workspace."""
    slot_blocks = load_image(c, net, pixels, key, space)
    charge(space, ENCODE)
    setbacks, way = space.setbacks, _STAND_IN
    if request.records_potentials or (request.learns and c.all_learn):
        way = _AWAKE
    while True:
        way = _way_from(c, net, way, space)
        sound = _attempt(
            c, net, thetas, request, image, pixels, width, key, slot_blocks, way, space
        )
        for k in range(space.pending[OUTPUT_SPIKES] * request.learns):
            space.spike_counts[space.fired[k]] = 0
        if sound:
            break
        # Where a proof keeps failing, try it less and less.
        setbacks[_PAUSE + way] = pause = setbacks[_NEXT_PAUSE + way]
        setbacks[_NEXT_PAUSE + way] = (2 * pause + 1) & _LONGEST_PAUSE
        space.counts[REPLAYS] += 1
        way += 1
    setbacks[_NEXT_PAUSE + way] = 0
    space.fired[space.pending[OUTPUT_SPIKES]] = NO_WINNER
    space.pending[IMAGES], space.pending[LIT] = net.group == 0, space.outcome[LIT_COUNT]
