"""Checking a guess: another thread's whole run of an image, which it left in a draft workspace.

The guess was made from the network as it stood a few images ago. Only the winners of those
images have changed since, in any way that the guess did not foresee. A neuron that does not win
has no effect on any other. So if no changed neuron wins in the guess, and none would have beaten
a guessed winner, the guess is exact, with all that was learned in it. As a rule none of them even
crosses, which is quick to prove. If not, they are copied into a small network, the `jury`, and run
against the guessed winners.
"""

import numpy as np

from ..neuron import NO_WINNER, firing_threshold, integrate
from ..plasticity import least, most
from .hints import prefetch
from .inputs import encode, load_image, spiking_rows_in
from .memory import Bytes, Ints, after, nth, published
from .network import Net
from .neurons import NEVER, form_drives, integrate_any, reset_crossers, wake_all
from .request import Request
from .settings import Settings
from .simd import BLOCK, OFFSET_UNIT
from .stages import shared_stage, stage
from .stretches import stretches_pay
from .weights import column_of
from .workspace import JURY_SEATS, LEARNER_COUNT, LIT_COUNT, OUTPUT_SPIKES, Workspace

NO_GUESS = -1
# More than a helper ever works ahead, and a multiple of any number of helpers.
DRAFTS = 12


@stage
def draft_for(request: Request, image: int) -> Workspace:
    return nth(request.drafts, image % DRAFTS)


@stage
def fired_in(c: Settings, request: Request, image: int) -> Ints:
    return after(request.history, image * (c.timesteps + 1))


@stage
def _summon(c: Settings, request: Request, image: int, guessed_at: int, space: Workspace) -> int:
    """List the changed neurons as the jury's `names`. Return how many, or -1 to drop the guess."""
    jury, changed, count, usable = request.jury, space.spike_counts, 0, True
    for earlier in range(guessed_at, image):
        fired = fired_in(c, request, earlier)
        while usable and fired[0] != NO_WINNER:
            neuron, fired = fired[0], after(fired, 1)
            usable = count < JURY_SEATS
            if usable and not changed[neuron]:
                jury.names[count], changed[neuron] = neuron, 1
                count += 1
    draft = draft_for(request, image)
    for k in range(draft.pending[OUTPUT_SPIKES]):
        if changed[draft.fired[k]]:
            usable = False
    for seat in range(count):
        changed[jury.names[seat]] = 0
    return count if usable else -1


@stage
def _stay_silent(
    c: Settings, net: Net, jury: Net, count: int, winners: Ints, pixels: Bytes, width: int,
    slot_blocks: int, space: Workspace,
) -> bool:  # fmt: skip
    """Whether a stand-in proves that none of the changed neurons crosses, as in `image.py`.

    Only until the first guessed spike are they run themselves, so few of their weights are read.
    """
    lowest, stand_in, asleep = NEVER, np.float32(-NEVER), False
    for seat in range(count):
        space.potentials[seat] = c.rest
        space.thresholds[seat] = threshold = firing_threshold(c, net.thetas[jury.names[seat]])
        lowest = least(lowest, threshold)
    for step in range(c.timesteps):
        spikes, ceiling = encode(c, net, pixels, width, step, slot_blocks, space)
        if asleep:
            stand_in = integrate(c, stand_in, ceiling, True, winners[step - 1] != NO_WINNER)
            if not stand_in < lowest:
                return False
            continue
        rows = spiking_rows_in(step, space)
        for seat in range(count):
            column, drive = after(net.synapses, column_of(jury.names[seat])), np.int32(0)
            for k in range(spikes):
                drive = np.int32(drive + np.int32(column[rows[k] * OFFSET_UNIT]))
            space.potentials[seat] = v = integrate(c, space.potentials[seat], drive, True, False)
            if not v < space.thresholds[seat]:
                return False
            stand_in = most(stand_in, v)
        asleep = winners[step] != NO_WINNER
    return True


@stage
def _seat(net: Net, jury: Net, count: int, space: Workspace) -> None:
    """Copy their thetas, and their synapses from the lit inputs."""
    for seat in range(count):
        jury.thetas[seat] = net.thetas[jury.names[seat]]
        source = after(net.synapses, column_of(jury.names[seat]))
        target = after(jury.synapses, column_of(seat))
        for slot in range(space.outcome[LIT_COUNT]):
            i = space.lit[slot]
            target[i * jury.synapses_stride] = source[i * net.synapses_stride]
    for seat in range(count, JURY_SEATS):
        jury.thetas[seat] = NEVER


@shared_stage
def guess_holds(
    c: Settings,
    net: Net,
    request: Request,
    image: int,
    pixels: Bytes,
    width: int,
    key: int,
    space: Workspace,
) -> bool:
    guessed_at = published(after(request.guessed_at, image))
    count = -1 if guessed_at == NO_GUESS else _summon(c, request, image, guessed_at, space)
    if count <= 0:
        return count == 0
    jury, draft, blocks = request.jury, draft_for(request, image), (count + BLOCK - 1) // BLOCK
    for k in range(draft.outcome[LEARNER_COUNT]):  # If the guess holds, their weights come next.
        prefetch(after(net.weights, draft.learners[k] * net.weights_stride), net.inputs)
    if not stretches_pay(c, net):  # Or else inhibited neurons recover.
        slot_blocks = load_image(c, net, pixels, key, space)
        if _stay_silent(c, net, jury, count, draft.winners, pixels, width, slot_blocks, space):
            return True
    slot_blocks = load_image(c, jury, pixels, key, space)
    _seat(net, jury, count, space)
    wake_all(c, jury, jury.thetas, space)
    winner_place = -1
    for step in range(c.timesteps):
        spikes = encode(c, jury, pixels, width, step, slot_blocks, space)[0]
        form_drives(jury, spiking_rows_in(step, space), spikes, blocks, space)
        margin = integrate_any(c, step, winner_place, blocks, space)
        if margin >= 0:
            if margin >= draft.margins[step]:
                return False
            reset_crossers(c, np.int32(step + c.refractory), margin, blocks, space)
        winner_place = -1 if draft.winners[step] == NO_WINNER else JURY_SEATS
    return True
