"""Inference: a block takes an image, and one warp is enough for 512 neurons."""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from ...arithmetic import Array
from ...buffers import SPIKES, STEPS
from ...constants import Constants, unpack
from ...hashing import multiply_add
from ...neuron import NO_WINNER, winner_of
from ...readout import leading_class, settled
from ..compiler import counted_as, kernel, stage
from ..layout import Networks, Work, first_owned, next_owned
from .inputs import (
    KEY_FROM_IMAGE,
    Inputs,
    list_lit,
    list_spikes,
    own_columns,
    shared_inputs,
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
from .primitives import block_any, pinned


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
def _show_images(
    networks: Networks, work: Work, s: Inputs, own: Neurons, charges: Array, ballots: Array
) -> None:
    item = np.uint32(cuda.blockIdx.y)
    group = np.uint32(item % work.groups)
    c: Constants = unpack(networks.floats[group], networks.integers[group])
    _, neurons, inputs = networks.weights.shape
    words, no_counts = networks.words[group], s.lit[:0]
    width, column = own_columns(neurons, own.first, len(charges))
    load_thresholds(c, own, networks.thetas[group])
    clear_ballots(ballots)
    election, recording = np.uint32(0), len(work.record.winners) > 0
    while item < np.uint32(len(work.images)):
        row = pinned(work.images[item])
        lit_count = list_lit(c, s, row, inputs, KEY_FROM_IMAGE, 0)
        list_spikes(c, s, row, lit_count, np.int32(0))
        put_at_rest(c, own)
        step, last_step, first_election = np.int32(0), c.timesteps, election
        last_spike, winner = np.int32(LONG_AGO), np.int32(NO_WINNER)
        cuda.syncthreads()
        while step < last_step:
            sum_rows(s, step, words, width, column, charges)
            crossed = integrate_all(c, own, charges, step, last_spike, winner)
            next_step = np.int32(step + 1)
            if next_step < last_step:  # Now, so that one barrier serves both.
                list_spikes(c, s, row, lit_count, next_step)
            if block_any(crossed):
                winner = winner_of(elect(c, own, crossed, step, no_counts, ballots, election))
                election, last_spike = np.uint32(election + 1), step
                if _read_out(work, item, multiply_add(group, neurons, winner)):
                    last_step = next_step
            if recording:
                record_step(own, work.record, item, step, last_spike, winner)
            step = next_step
        if cuda.threadIdx.x == 0:
            answers = work.tally.answers[item]
            answers[SPIKES], answers[STEPS] = np.uint32(election - first_election), last_step
        item = np.uint32(item + cuda.gridDim.y)


@cache
def infer_kernel(owned: int, slots: int) -> Any:
    """Each thread has `owned` neurons. There is room for `slots` inputs."""
    inputs = shared_inputs(slots)

    def infer(networks: Networks, work: Work) -> None:
        own = Neurons(
            np.uint32(owned * cuda.threadIdx.x),
            cuda.local.array(owned, np.float32),
            cuda.local.array(owned, np.float32),
            cuda.local.array(owned, np.int32),
        )
        charges, ballots = (
            cuda.local.array(owned, np.float32),
            cuda.shared.array(2, np.int64),
        )
        _show_images(networks, work, inputs(), own, charges, ballots)

    return kernel("infer_warp", (owned, slots))(infer)
