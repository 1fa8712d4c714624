"""The stages that begin an image and encode it. A thread touches only the slots that it owns."""

import numpy as np
from numba import cuda

from ..arithmetic import ZERO, Array, Float, Int
from ..buffers import PREDICTION, SPIKES, STEPS
from ..constants import GIVEN, Constants
from ..encoding import given_spike, image_gain, input_phase, input_spikes, spike_limit
from ..hashing import pixel_key, presentation_stream
from ..plasticity import next_trace
from ..readout import NO_PREDICTION
from .compiler import counted_as, stage
from .layout import (
    BALLOT_RING,
    IMAGE_KEY,
    LIT_COUNT,
    ROUND,
    SQUARES,
    STOP_STEP,
    Block,
    Work,
    first_neuron,
    first_owned,
    image_of,
    is_recorded,
    next_neuron,
    next_owned,
    recorded_row,
    spike_count_word,
)


@stage
def phase_and_limit(
    c: Constants, row: Array, inputs: Int, i: Int, stream: np.uint32, gain: Float
) -> tuple[np.uint32, np.int32]:
    """All that `spikes_now` needs to know of input `i`."""
    if c.spacing == GIVEN:
        return np.uint32(i), np.int32(inputs)
    return input_phase(stream, i), spike_limit(row[i], gain)


@stage
def spikes_now(c: Constants, row: Array, phase: np.uint32, limit: np.int32, step: Int) -> bool:
    if c.spacing == GIVEN:
        return given_spike(row, limit, phase, step)
    return input_spikes(c, phase, limit, step)


@stage
def _reset(b: Block, work: Work, item: np.uint32) -> None:
    s = b.state
    if cuda.threadIdx.x == 0:
        for word in range(ROUND):
            s.status[word] = b.c.timesteps if word == STOP_STEP else 0
        for label in range(len(s.scores)):
            s.scores[label] = 0
        if b.first == 0:
            for slot in range(BALLOT_RING):
                s.ballots[slot] = 0
            if not b.learning:
                work.tally.answers[item, PREDICTION] = NO_PREDICTION
                work.tally.answers[item, SPIKES] = 0
                work.tally.answers[item, STEPS] = b.c.timesteps
    n = first_neuron(b)
    while n < b.stop:
        s.potentials[n], s.refractory[n] = b.c.rest, 0
        if b.learning:
            s.post_traces[n], s.spike_counts[n] = ZERO, 0
        n = next_neuron(n)


@counted_as("begin")
def begin_image(b: Block, work: Work, item: np.uint32) -> None:
    """Put the neurons at rest, and list the lit pixels with their phases and limits."""
    s = b.state
    _reset(b, work, item)
    cuda.syncthreads()

    pixels, inputs = work.images[image_of(b, work, item)], np.uint32(b.weights.shape[1])
    squares, image_key = np.uint32(0), np.uint32(0)
    i = first_owned()
    while i < inputs:
        byte = np.uint32(pixels[i])
        if byte:
            s.lit[cuda.atomic.add(s.status, LIT_COUNT, 1)] = i
            squares = np.uint32(squares + byte * byte)
            image_key = np.uint32(np.uint64(image_key) + pixel_key(i, byte))
        i = next_owned(i)
    cuda.atomic.add(s.status, SQUARES, squares)
    cuda.atomic.add(s.status, IMAGE_KEY, image_key)
    cuda.syncthreads()

    key = np.uint32(work.first_presentation + item) if b.learning else s.status[IMAGE_KEY]
    stream, gain = presentation_stream(b.c.seed, key), image_gain(b.c, s.status[SQUARES])
    slot, lit_count = first_owned(), s.status[LIT_COUNT]
    while slot < lit_count:
        s.phases[slot], s.limits[slot] = phase_and_limit(
            b.c, pixels, inputs, s.lit[slot], stream, gain
        )
        if b.learning:
            s.pre_traces[slot] = ZERO
        slot = next_owned(slot)


@counted_as("encode")
def encode(b: Block, work: Work, item: np.uint32, step: Int) -> None:
    """List the inputs that spike, in any order, and bring their traces up to this step."""
    s = b.state
    slot, lit_count = first_owned(), s.status[LIT_COUNT]
    while slot < lit_count:
        spiked = spikes_now(
            b.c, work.images[image_of(b, work, item)], s.phases[slot], s.limits[slot], step
        )
        if spiked:
            s.spikes[cuda.atomic.add(s.status, spike_count_word(step), 1)] = s.lit[slot]
        if b.learning:
            s.pre_traces[slot] = next_trace(b.c, s.pre_traces[slot], spiked)
            if is_recorded(b, work.record.pre_traces) and b.first == 0:
                work.record.pre_traces[recorded_row(b, item), step, s.lit[slot]] = s.pre_traces[
                    slot
                ]
        slot = next_owned(slot)
