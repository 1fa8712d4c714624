"""The kernel, and the loops over images that it can run. They share one compiled `show`."""

import numpy as np

from ..buffers import PREDICTION, SPIKES
from ..buffers import STEPS as STEPS_TAKEN
from ..neuron import NO_WINNER
from .guesses import NO_GUESS, usable_guess
from .image import show
from .inputs import KEY_FROM_IMAGE
from .memory import Bytes, Ints, Longs, after, publish, published
from .stages import Kernel, shared_stage, stage
from .weights import decay_thetas, settle_thetas, store_all, store_learners
from .workspace import (
    EVENT_COUNT,
    NEURONS,
    NORMALISE,
    OUTPUT_SPIKES,
    PREDICTED,
    STEPS,
    Net,
    Request,
    Settings,
    Workspace,
    charge,
    start_clock,
)

LOAD, SHOW, GUESS = range(3)
UNUSED = np.zeros(0, np.int64)  # For an array that a task does not read.
# How many images ahead of the learning thread a guess begins: far enough to be ready in time,
# and near enough that few neurons change meanwhile.
_LEAST_LEAD, _MOST_LEAD = 3, 10
# Looks at the progress, for each step of each block, before a helper gives up its core.
_PATIENCE = 20


@stage
def _copy(source: Ints, target: Ints, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@shared_stage
def _show_images(
    c: Settings,
    net: Net,
    request: Request,
    images: Bytes,
    order: Longs,
    answers: Ints,
    start: int,
    stop: int,
    first_presentation: int,
    space: Workspace,
) -> None:
    for image in range(start, stop):
        row, key, guessed_at = image, KEY_FROM_IMAGE, NO_GUESS
        if request.learns:
            row, key = order[image], first_presentation + image
        if request.helpers:
            guessed_at = usable_guess(c, request, image, space)
        pixels = after(images, row * net.inputs)
        slot_blocks = show(c, net, net.thetas, request, image, pixels, key, guessed_at, space)
        steps = space.pending[STEPS]
        for k in range(EVENT_COUNT):
            space.counts[k] += space.pending[k]
        if request.records_winners:
            for step in range(steps):
                winner = space.winners[step]
                name = winner if winner == NO_WINNER else net.names[winner]
                request.winners[image * c.timesteps + step] = name
        if request.learns:
            store_learners(c, net, key, slot_blocks, space)
            settle_thetas(c, net, net.thetas, space.winners)
            if request.helpers:
                _copy(space.winners, after(request.history, image * c.timesteps), steps)
                publish(request.progress, image + 1)
            charge(space, NORMALISE)
            continue
        if request.label_classes:
            totals = after(request.totals, request.labels[image])
            for step in range(steps):
                if space.winners[step] != NO_WINNER:
                    totals[net.names[space.winners[step]] * request.label_classes] += 1
        answers[3 * image + PREDICTION] = space.outcome[PREDICTED]
        answers[3 * image + SPIKES] = space.pending[OUTPUT_SPIKES]
        answers[3 * image + STEPS_TAKEN] = steps
        charge(space, NEURONS)


@stage
def _guess_ahead(
    c: Settings,
    net: Net,
    request: Request,
    images: Bytes,
    order: Longs,
    helper: int,
    seen: int,
    stop: int,
    first_presentation: int,
    space: Workspace,
) -> int:
    """Guess at this helper's share of the images, until they end or the learning thread stalls.

    `settled_thetas` are those after `seen` images. Return the new `seen`, or `stop` at the end.
    """
    image, waited, found = helper, 0, published(request.progress)
    while waited < _PATIENCE * c.timesteps * net.blocks:
        progress = published(request.progress)
        while image < stop and (
            image < progress + _LEAST_LEAD or request.guessed_at[image] != NO_GUESS
        ):
            image += request.helpers
        if image >= stop:
            return stop
        # Until the progress moves, this thread may be on the core that the other needs.
        if progress == found or image > progress + _MOST_LEAD:
            waited += 1
            continue
        thetas = space.settled_thetas
        for learned in range(seen, progress):
            settle_thetas(c, net, thetas, after(request.history, learned * c.timesteps))
        for _ in range(progress, image):
            decay_thetas(c, net, thetas, space.guessed_thetas)
            thetas = space.guessed_thetas
        pixels, key = after(images, order[image] * net.inputs), first_presentation + image
        show(c, net, thetas, request, image, pixels, key, NO_GUESS, space)
        _copy(space.winners, after(request.guesses, image * c.timesteps), c.timesteps)
        publish(after(request.guessed_at, image), progress)
        seen, waited = progress, 0
    return seen


@Kernel
def run(
    task: int,
    c: Settings,
    net: Net,
    request: Request,
    space: Workspace,
    images: Bytes,
    order: Longs,
    answers: Ints,
    start: int,
    stop: int,
    first_presentation: int,
    helper: int,
) -> int:
    """Learning takes `images[order[start:stop]]`. Inference takes `images[start:stop]`."""
    start_clock(space)
    if task == GUESS:
        return _guess_ahead(
            c, net, request, images, order, helper, start, stop, first_presentation, space
        )
    if task == SHOW:
        _show_images(
            c, net, request, images, order, answers, start, stop, first_presentation, space
        )
    else:
        store_all(net, space)
    return stop
