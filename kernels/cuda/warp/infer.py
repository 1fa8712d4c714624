"""Inference: a block takes an image, and one warp is enough for 512 neurons."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from ...arithmetic import Array
from ...buffers import SPIKES, STEPS
from ...constants import Constants, unpack
from ...hashing import multiply_add
from ...neuron import LAST_INDEX, NO_WINNER, winner_of
from ...readout import leading_class, settled
from ..compiler import MAX_THREADS, counted_as, kernel, stage
from ..layout import Networks, Work, first_owned, next_owned
from .inputs import (
    KEY_FROM_IMAGE,
    SURVIVORS,
    Inputs,
    list_lit,
    list_spikes,
    own_columns,
    shared_inputs,
    spike_list,
    sum_column,
    sum_rows,
)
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
from .primitives import block_any, held, pinned
from .sleep import (
    REPLAY_COST,
    Bounds,
    is_worth_sleeping,
    list_survivors,
    take_stand_in,
    take_survivor,
)


class Viewer(NamedTuple):
    """What a block keeps from one image to the next."""

    c: Constants
    networks: Networks
    work: Work
    bounds: Bounds
    group: np.uint32
    # In shared memory.
    s: Inputs
    ballots: Array
    survivors: Array  # uint16


class Image(NamedTuple):
    item: np.uint32
    row: Array
    lit_count: np.uint32
    read_from: np.int32  # In a replay, the spikes before this step have been read out.


class Progress(NamedTuple):
    step: np.int32
    last_step: np.int32
    last_spike: np.int32
    winner: np.int32
    spikes: np.uint32


@counted_as("read-out")
def _read_out(work: Work, item: np.uint32, neuron: np.uint32) -> bool:
    """Count a spike or let it vote, and say whether that settles the answer."""
    tally, scores = work.tally, work.scores[item]
    if len(tally.labels) and cuda.threadIdx.x == 0:
        cuda.atomic.add(tally.totals, (neuron, np.uint32(tally.labels[item])), 1)
    label = first_owned()
    while label < np.uint32(len(scores)):
        cuda.atomic.add(scores, label, tally.votes[neuron, label])
        label = next_owned(label)
    if work.exit_lead == np.inf:
        return False
    cuda.syncthreads()
    done = cuda.threadIdx.x == 0 and settled(
        leading_class(scores, tally.divisors)[1], work.exit_lead
    )
    return block_any(done)


@stage
def _integrate(v: Viewer, own: Neurons, charges: Array, p: Progress) -> bool:
    return integrate_all(v.c, own, charges, p.step, p.last_spike, p.winner)


@stage
def _has_spike(v: Viewer, image: Image, crossed: bool, p: Progress) -> bool:
    """List the next step's inputs too, so that one barrier serves both."""
    if np.int32(p.step + 1) < p.last_step:
        list_spikes(v.c, v.s, image.row, image.lit_count, np.int32(p.step + 1))
    return block_any(crossed)


@stage
def _fire(v: Viewer, image: Image, own: Neurons, crossed: bool, p: Progress) -> Progress:
    winner = winner_of(elect(v.c, own, crossed, p.step, False, v.s.lit[:0], v.ballots, p.spikes))
    neuron, last_step = multiply_add(v.group, v.networks.thetas.shape[1], winner), p.last_step
    if p.step >= image.read_from and _read_out(v.work, image.item, neuron):
        last_step = np.int32(p.step + 1)
    return Progress(p.step, last_step, p.step, winner, np.uint32(p.spikes + 1))


@stage
def _end_step(v: Viewer, image: Image, own: Neurons, p: Progress) -> Progress:
    if len(v.work.record.winners):
        record_step(own, v.work.record, image.item, p.step, p.last_spike, p.winner)
    return Progress(np.int32(p.step + 1), p.last_step, p.last_spike, p.winner, p.spikes)


@stage
def _show_to_all(
    v: Viewer, image: Image, own: Neurons, charges: Array, may_sleep: bool
) -> Progress:
    """To the image's end, or to a first spike that leaves a thread for each survivor and more."""
    c, s, words = v.c, v.s, v.networks.words[v.group]
    width, column = own_columns(v.networks.thetas.shape[1], own.first, len(charges))
    p = Progress(np.int32(0), c.timesteps, np.int32(LONG_AGO), np.int32(NO_WINNER), np.uint32(0))
    list_spikes(c, s, image.row, image.lit_count, p.step)
    put_at_rest(c, own)
    clear_ballots(v.ballots)
    cuda.syncthreads()
    while p.step < p.last_step:
        sum_rows(s, p.step, words, width, column, charges)
        crossed = _integrate(v, own, charges, p)
        if _has_spike(v, image, crossed, p):
            if may_sleep:
                list_survivors(s, own, crossed, v.survivors, v.bounds, held(v.group))
            p = _fire(v, image, own, crossed, p)
            if may_sleep and p.step + 1 < p.last_step and s.counts[SURVIVORS] < cuda.blockDim.x:
                return _end_step(v, image, own, p)
            may_sleep = False
        p = _end_step(v, image, own, p)
    return p


@stage
def _show_to_survivors(v: Viewer, image: Image, p: Progress) -> Progress:
    """To the image's end, or to the step in which the stand-in crosses."""
    thread, count, group = held(first_owned()), v.s.counts[SURVIVORS], held(v.group)
    one = Neurons(
        np.uint32(v.survivors[thread] if thread < count else LAST_INDEX),
        cuda.local.array(1, np.float32),
        cuda.local.array(1, np.float32),
        cuda.local.array(1, np.int32),
    )
    charge = cuda.local.array(1, np.float32)
    if thread < count:
        column, stride = take_survivor(v.c, v.networks, group, p.last_spike, one)
    else:
        column, stride = take_stand_in(v.c, v.bounds, group, one)
    column = pinned(column)
    while p.step < p.last_step:
        crossed = False
        if thread <= count:
            start, end = spike_list(v.s, p.step)
            charge[0] = sum_column(v.s.spikes, start, end, column, stride)
            crossed = _integrate(v, one, charge, p)
        if _has_spike(v, image, crossed, p):
            if block_any(crossed and thread == count):
                break
            p = _fire(v, image, one, crossed, p)
        p = _end_step(v, image, one, p)
    return p


@stage
def _show_images(v: Viewer, own: Neurons, charges: Array) -> None:
    c, work, inputs = v.c, v.work, v.networks.weights.shape[2]
    load_thresholds(c, own, v.networks.thetas[v.group])
    may_sleep = is_worth_sleeping(c, v.bounds, v.group) and not len(work.record.potentials)
    item, read_from = np.uint32(cuda.blockIdx.y), np.int32(0)
    while item < np.uint32(len(work.images)):
        row = pinned(work.images[item])
        image = Image(item, row, list_lit(c, v.s, row, inputs, KEY_FROM_IMAGE, 0), read_from)
        p = _show_to_all(v, image, own, charges, may_sleep and read_from == 0)
        if p.step < p.last_step:
            p = _show_to_survivors(v, image, p)
        if p.step < p.last_step:
            read_from = p.step
            if cuda.threadIdx.x == 0:
                cuda.atomic.add(v.bounds.credits, held(v.group), -REPLAY_COST)
        else:
            if cuda.threadIdx.x == 0:
                answers = work.tally.answers[item]
                answers[SPIKES], answers[STEPS] = p.spikes, p.last_step
            item, read_from = np.uint32(item + cuda.gridDim.y), np.int32(0)


@cache
def infer_kernel(owned: int, slots: int) -> Any:
    """Each thread has `owned` neurons. There is room for `slots` inputs."""
    inputs = shared_inputs(slots)

    def infer(networks: Networks, work: Work, bounds: Bounds) -> None:
        group = np.uint32(cuda.blockIdx.y % work.groups)
        c = unpack(networks.floats[group], networks.integers[group])
        ballots = cuda.shared.array(2, np.int64)
        survivors = cuda.shared.array(MAX_THREADS, np.uint16)
        own = Neurons(
            np.uint32(owned * cuda.threadIdx.x),
            cuda.local.array(owned, np.float32),
            cuda.local.array(owned, np.float32),
            cuda.local.array(owned, np.int32),
        )
        viewer = Viewer(c, networks, work, bounds, group, inputs(), ballots, survivors)
        _show_images(viewer, own, cuda.local.array(owned, np.float32))

    return kernel("infer_warp", (owned, slots))(infer)
