"""The kernel, and the loops over images that it can run. They share one compiled `show`."""

from functools import cache

import numpy as np

from ..buffers import PREDICTION, SPIKES
from ..buffers import STEPS as STEPS_TAKEN
from ..neuron import NO_WINNER
from ..readout import leading_class
from .forms import Form
from .guesses import DRAFTS, NO_GUESS, draft_for, fired_in, guess_holds
from .hints import prefetch
from .image import show, votes_of
from .inputs import KEY_FROM_IMAGE
from .memory import Bytes, Ints, Longs, after, as_array, nth, publish, published
from .network import Net
from .request import Request
from .settings import Settings
from .stages import Kernel, shared_stage, stage
from .weights import decay_thetas, settle_thetas, store_all, store_learners
from .workspace import (
    EVENT_COUNT,
    GUESSES_USED,
    NEURONS,
    NORMALISE,
    OUTPUT_SPIKES,
    SCORES_AT_ONCE,
    STEPS,
    Workspace,
    charge,
    start_clock,
)

LOAD, LEARN, INFER, GUESS = range(4)
UNUSED = np.zeros(0, np.int64)  # For an array that a task does not read.
# How many images ahead of the learning thread a guess begins: far enough to be ready in time,
# and near enough that few neurons change meanwhile.
_LEAST_LEAD, _MOST_LEAD = 3, DRAFTS - 2
# Looks at the progress, for each step of each block, before a helper gives up its core.
_PATIENCE = 20


@stage
def _copy(source: Ints, target: Ints, count: int) -> None:
    for k in range(count):
        target[k] = source[k]


@stage
def _tally(
    net: Net, request: Request, image: int, scores: Longs, answer: Ints, space: Workspace
) -> None:
    """Add a group's spikes to what the groups before it made of the image."""
    for k in range(space.pending[OUTPUT_SPIKES]):
        name = net.names[space.fired[k]]
        if request.label_classes:
            row = (net.group * net.neurons + name) * request.label_classes
            request.totals[row + request.labels[image]] += 1
        votes = votes_of(net, request, name)
        for label in range(request.classes):
            scores[label] += votes[label]
    answer[SPIKES] += space.pending[OUTPUT_SPIKES]
    answer[STEPS_TAKEN] += space.pending[STEPS]


@shared_stage
def _show_images(
    c: Settings,
    net: Net,
    request: Request,
    images: Bytes,
    width: int,
    order: Longs,
    answers: Ints,
    start: int,
    stop: int,
    first_presentation: int,
    space: Workspace,
) -> None:
    for image in range(start, stop):
        row, next_row, key = image, image + 1, KEY_FROM_IMAGE
        if request.learns:
            row, next_row = order[image], order[image + (image + 1 < stop)]
            key = first_presentation + image
        prefetch(after(images, next_row * width), net.inputs)
        pixels, shown = after(images, row * width), space
        if request.helpers and guess_holds(c, net, request, image, pixels, width, key, space):
            shown = draft_for(request, image)
            space.counts[GUESSES_USED] += 1
            charge(space, NEURONS)
        else:
            show(c, net, net.thetas, request, image, pixels, width, key, space)
        for k in range(EVENT_COUNT):
            space.counts[k] += shown.pending[k]
        if request.records_winners:
            for step in range(shown.pending[STEPS]):
                winner = shown.winners[step]
                name = winner if winner == NO_WINNER else net.names[winner]
                request.winners[(image * net.groups + net.group) * c.timesteps + step] = name
        if request.learns:
            store_learners(c, net, key, shown, space)
            settle_thetas(c, net, net.thetas, shown.fired)
            if request.helpers:
                _copy(shown.fired, fired_in(c, request, image), shown.pending[OUTPUT_SPIKES] + 1)
                publish(request.progress, image + 1)
            charge(space, NORMALISE)
            continue
        scores = after(space.summed_scores, (image - start) * request.classes)
        _tally(net, request, image, scores, after(answers, 3 * image), space)
        charge(space, NEURONS)


@stage
def _infer(
    settings: Settings,
    nets: Net,
    request: Request,
    images: Bytes,
    width: int,
    order: Longs,
    answers: Ints,
    start: int,
    stop: int,
    space: Workspace,
) -> None:
    """Each group takes a run of images in turn, so that its weights stay in the cache."""
    classes = request.classes
    while start < stop:
        end = start + 1 + SCORES_AT_ONCE // (classes + 1)
        end = end if end < stop else stop
        for k in range((end - start) * classes):
            space.summed_scores[k] = 0
        for k in range(3 * start, 3 * end):
            answers[k] = 0
        for group in range(nets.groups):
            c, net = nth(settings, group), nth(nets, group)
            _show_images(c, net, request, images, width, order, answers, start, end, 0, space)
        for image in range(start, end):
            answer = after(answers, 3 * image)
            scores = as_array(after(space.summed_scores, (image - start) * classes), classes)
            answer[PREDICTION] = leading_class(scores, as_array(request.divisors, classes))[0]
            answer[STEPS_TAKEN] = (answer[STEPS_TAKEN] + nets.groups - 1) // nets.groups
        charge(space, NEURONS)
        start = end


@stage
def _guess_ahead(
    c: Settings,
    net: Net,
    request: Request,
    images: Bytes,
    width: int,
    order: Longs,
    helper: int,
    found: int,
    seen: int,
    stop: int,
    first_presentation: int,
    space: Workspace,
) -> int:
    """Guess at this helper's share of the images, until they end or the learning thread stalls.

    `found` is the progress at the call. `settled_thetas` are those after `seen` images.
    Return the new `seen`, or `stop` at the end.
    """
    image, waited = helper, 0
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
            settle_thetas(c, net, thetas, fired_in(c, request, learned))
        for _ in range(progress, image):
            decay_thetas(c, net, thetas, space.guessed_thetas)
            thetas = space.guessed_thetas
        pixels, key = after(images, order[image] * width), first_presentation + image
        show(c, net, thetas, request, image, pixels, width, key, draft_for(request, image))
        publish(after(request.guessed_at, image), progress)
        seen, waited = progress, 0
    return seen


def _run(
    c: Settings,
    net: Net,
    request: Request,
    space: Workspace,
    task: int,
    images: Bytes,
    width: int,
    order: Longs,
    answers: Ints,
    start: int,
    stop: int,
    first_presentation: int,
    helper: int,
    found: int,
) -> int:
    """Learning takes `images[order[start:stop]]` and one group.

    Inference takes `images[start:stop]` and all groups: `c` and `net` each begin a `Series`.
    """
    if task == GUESS:
        space = draft_for(request, helper)
        return _guess_ahead(
            c,
            net,
            request,
            images,
            width,
            order,
            helper,
            found,
            start,
            stop,
            first_presentation,
            space,
        )
    start_clock(space)
    if task == LEARN:
        _show_images(
            c, net, request, images, width, order, answers, start, stop, first_presentation, space
        )
    elif task == INFER:
        _infer(c, net, request, images, width, order, answers, start, stop, space)
    else:
        store_all(c, net, space)
    return stop


@cache
def kernel_for(form: Form) -> Kernel:
    return Kernel(_run, form)
