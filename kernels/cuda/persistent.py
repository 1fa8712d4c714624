"""One launch for many images, and one block for each lane.

A block holds all of its lane's neurons, so a block barrier does the work of a launch, and the
image's state stays in shared memory. Inference fills the card with images, and training with
networks.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from ..arithmetic import round_up
from ..formulas import LearningRule
from .compiler import kernel
from .inputs import begin_image
from .layout import (
    BALLOT_RING,
    STATUS_WORDS,
    Networks,
    State,
    Work,
    item_count,
    item_of,
    state_in_global_memory,
    this_block,
    updates_of,
)
from .steps import end_image, whole_step

# What every architecture gives a block without being asked, less the status words and ballots.
SHARED_BYTES = 48 * 1024 - 256


class OnChip(NamedTuple):
    """The length in shared memory of each group of arrays. At 0, it stays in global memory."""

    neurons: int
    slots: int
    pre_traces: int
    learners: int


def placement(learning: bool, neurons: int, inputs: int, room: int = SHARED_BYTES) -> OnChip:
    """Give the room to the groups that are used most, while they fit."""
    groups = ((neurons, 6), (inputs, 12), (inputs * learning, 4), (neurons * learning, 8))
    lengths = []
    for count, item_bytes in groups:
        length = count and max(256, round_up(count, 16))  # Near sizes share a compiled kernel.
        lengths.append(length if length * item_bytes <= room else 0)
        room -= lengths[-1] * item_bytes
    return OnChip(*lengths)


@cache
def persistent_kernel(learning: bool, on_chip: OnChip, rule: LearningRule) -> Any:
    (neurons, slots, pre_traces, learners), updates = on_chip, updates_of(rule)

    def persistent(networks: Networks, work: Work, rows: State) -> None:
        far = state_in_global_memory(rows)
        state = State(
            cuda.shared.array(STATUS_WORDS, np.uint32),
            far.scores,
            cuda.shared.array(slots, np.uint16) if slots else far.lit,
            cuda.shared.array(slots, np.uint32) if slots else far.phases,
            cuda.shared.array(slots, np.int32) if slots else far.limits,
            cuda.shared.array(pre_traces, np.float32) if pre_traces else far.pre_traces,
            cuda.shared.array(slots, np.uint16) if slots else far.spikes,
            cuda.shared.array(neurons, np.float32) if neurons else far.potentials,
            cuda.shared.array(neurons, np.uint16) if neurons else far.refractory,
            cuda.shared.array(learners, np.float32) if learners else far.post_traces,
            cuda.shared.array(learners, np.uint16) if learners else far.spike_counts,
            cuda.shared.array(learners, np.uint16) if learners else far.learners,
            cuda.shared.array(BALLOT_RING, np.int64),
        )
        b = this_block(learning, updates(), networks, work, state, 0, networks.thetas.shape[1])
        round_number = np.uint32(0)
        item = item_of(b, round_number)
        while item < item_count(b, work):
            begin_image(b, work, item)
            step, running = np.int32(0), True
            while running and step < b.c.timesteps:
                running = whole_step(b, work, item, step)
                step = np.int32(step + 1)
                cuda.syncthreads()
            if running:
                end_image(b, work, item)
            cuda.syncthreads()
            round_number = np.uint32(round_number + 1)
            item = item_of(b, round_number)

    # Training is one serial chain and may have all the registers; inference wants many blocks.
    if learning:
        return kernel("train_persistent", (on_chip, rule))(persistent)
    return kernel("infer_persistent", on_chip, blocks_per_multiprocessor=2)(persistent)
