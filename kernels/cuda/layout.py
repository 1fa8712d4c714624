"""What the CUDA kernels take, and one block's part of it.

The grid is (slices, lanes). A lane is one network in training and one image in inference. A
slice is a range of that lane's neurons, and has its own copy of everything about the inputs, so
the election of a winner is all that slices share.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from ..arithmetic import Array, Float, Int
from ..buffers import Recording, Tally
from ..constants import Constants, unpack
from ..formulas import LearningRule
from ..hashing import multiply_add
from ..plasticity import weight_update
from .compiler import stage


class Networks(NamedTuple):
    """Each group of neurons is a network here."""

    floats: Array  # float32 (networks, constants)
    integers: Array  # int32 (networks, constants)
    weights: Array  # float32 (networks, neurons, inputs): learning runs along a neuron
    synapses: Array  # uint16 (networks, inputs * padded neurons): a spike reads along an input
    quads: Array  # uint64: the same memory, QUAD neurons to a word
    words: Array  # uint32: the same again, two to a word
    grades: Array  # int32 (networks, neurons, 2): for `plasticity.coarsened`
    thetas: Array  # float32 (networks, neurons)


class Work(NamedTuple):
    images: Array  # uint8 (images, inputs), with a row for each group
    groups: np.uint32  # Image k is for network k % groups, in inference.
    orders: Array  # int32 (networks, presentations), in training
    first_presentation: np.uint32
    exit_lead: Float
    tally: Tally
    scores: Array  # int64 (images, classes), zeroed, where `groups.decide` names the class
    record: Recording


class State(NamedTuple):
    """An image in progress. In global memory, each array has a row per block or per lane."""

    status: Array  # uint32, per block: the words named below
    scores: Array  # int32, per block and class
    # Per block and slot, which is a lit pixel's place in the list of them.
    lit: Array  # uint16
    phases: Array  # uint32
    limits: Array  # int32
    pre_traces: Array  # float32
    spikes: Array  # uint16: the inputs that spike in this step
    # Per lane and neuron.
    potentials: Array  # float32
    refractory: Array  # uint16: steps still to be ignored
    post_traces: Array  # float32
    spike_counts: Array  # uint16
    learners: Array  # uint16: those potentiated in this image, listed from the slice's start
    # Per lane: the best ballot of each step, in a ring, so that one is read while the next is
    # written and a third is cleared.
    ballots: Array  # int64


# Words of `status`. SPIKE_COUNT takes two, for even and odd steps. ROUND outlives an image.
LIT_COUNT, SQUARES, IMAGE_KEY, LEARNER_COUNT, LEADER, NORM_LOW, NORM_HIGH, STOP_STEP = range(8)
SPIKE_COUNT, ROUND, STATUS_WORDS = 8, 10, 11
BALLOT_RING = 4
# The neurons that a thread owns side by side, so that one 64-bit load fetches their weights.
QUAD = 4
# Rows of synapses are padded to a multiple of this, which is a whole sector of memory.
ROW_MULTIPLE = 16


class Updates(NamedTuple):
    """A learning rule, as the compiler needs it: all four are known when a kernel is compiled."""

    on_pre: Any
    on_post: Any
    every_neuron: bool  # `on_pre` may change the weights of a neuron with no trace.
    every_input: bool  # `on_post` may change the weight of an input with none.


@cache
def updates_of(rule: LearningRule) -> Any:
    """A stage that gives the rule's `Updates`."""
    on_pre, on_post = map(weight_update, rule)
    every_neuron, every_input = (formula.needs_no_trace for formula in rule)
    return stage(lambda: Updates(on_pre, on_post, every_neuron, every_input))


class Block(NamedTuple):
    """Everything that a stage needs to know of the block that runs it."""

    learning: bool
    c: Constants
    updates: Updates
    group: np.uint32  # In training, the lane. Only the first network's groups are recorded.
    groups: np.uint32
    weights: Array
    synapses: Array
    quads: Array
    grades: Array
    thetas: Array
    first: np.uint32  # This slice's neurons are first..stop.
    stop: np.uint32
    state: State


@stage
def state_in_global_memory(rows: State) -> State:
    lane = np.uint32(cuda.blockIdx.y)
    block = np.uint32(lane * cuda.gridDim.x + cuda.blockIdx.x)
    return State(
        rows.status[block],
        rows.scores[block],
        rows.lit[block],
        rows.phases[block],
        rows.limits[block],
        rows.pre_traces[block],
        rows.spikes[block],
        rows.potentials[lane],
        rows.refractory[lane],
        rows.post_traces[lane],
        rows.spike_counts[lane],
        rows.learners[lane],
        rows.ballots[lane],
    )


@stage
def this_block(
    learning: bool, updates: Updates, networks: Networks, work: Work, state: State,
    first: Int, stop: Int,
) -> Block:  # fmt: skip
    lane = np.uint32(cuda.blockIdx.y)
    k = lane if learning else np.uint32(lane % work.groups)
    c = unpack(networks.floats[k], networks.integers[k])
    arrays = (networks.weights[k], networks.synapses[k], networks.quads[k], networks.grades[k])
    neurons = (networks.thetas[k], np.uint32(first), np.uint32(stop))
    return Block(learning, c, updates, k, work.groups, *arrays, *neurons, state)


@stage
def row_length(neurons: Int) -> np.uint32:
    return np.uint32((neurons + (ROW_MULTIPLE - 1)) & -ROW_MULTIPLE)


@stage
def synapse_index(neurons: Int, neuron: Int, input_index: Int) -> np.uint32:
    return multiply_add(input_index, row_length(neurons), neuron)


@stage
def item_of(b: Block, round_number: Int) -> np.uint32:
    """This lane's presentation or image in a round. A round gives every lane one."""
    if b.learning:
        return np.uint32(round_number)
    return np.uint32(round_number * cuda.gridDim.y + cuda.blockIdx.y)


@stage
def item_count(b: Block, work: Work) -> np.uint32:
    return np.uint32(work.orders.shape[1] if b.learning else len(work.images))


@stage
def is_recorded(b: Block, array: Array) -> bool:
    return len(array) > 0 and bool(b.group < b.groups)


@stage
def recorded_row(b: Block, item: np.uint32) -> np.uint32:
    return multiply_add(item, b.groups, b.group) if b.learning else item


@stage
def image_of(b: Block, work: Work, item: np.uint32) -> np.uint32:
    return np.uint32(work.orders[cuda.blockIdx.y, item]) if b.learning else item


# A thread owns every blockDim-th slot and quad. The loops over them are `while` loops on
# unsigned 32-bit indices: `range` with a step costs a 64-bit division, and a signed index a test
# for wrapping around.
@stage
def first_owned() -> np.uint32:
    return np.uint32(cuda.threadIdx.x)


@stage
def next_owned(index: np.uint32) -> np.uint32:
    return np.uint32(index + cuda.blockDim.x)


@stage
def first_neuron(b: Block) -> np.uint32:
    return np.uint32(b.first + QUAD * cuda.threadIdx.x)


@stage
def next_quad(neuron: np.uint32) -> np.uint32:
    return np.uint32(neuron + QUAD * cuda.blockDim.x)


@stage
def next_neuron(neuron: np.uint32) -> np.uint32:
    after = np.uint32(neuron + 1)
    return after if after & (QUAD - 1) else next_quad(np.uint32(after - QUAD))


@stage
def ballot_slot(step: Int) -> np.uint32:
    return np.uint32(step & (BALLOT_RING - 1))


@stage
def spike_count_word(step: Int) -> np.uint32:
    return np.uint32(SPIKE_COUNT + (step & 1))
