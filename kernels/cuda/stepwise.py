"""The lower rungs, which keep all state in global memory and return to the host every step.

`unfused` launches each stage by itself. `fused` launches one kernel a step, which saves the
launches and the round trip of the synaptic sums through memory. `graph` replays fused launches.
A thread has one quad of neurons, so N may span any number of blocks.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from ..arithmetic import Array, Int
from ..formulas import LearningRule
from .compiler import kernel, stage
from .inputs import begin_image, encode
from .layout import (
    QUAD,
    ROUND,
    STOP_STEP,
    Block,
    Networks,
    State,
    Updates,
    Work,
    first_neuron,
    item_count,
    item_of,
    state_in_global_memory,
    this_block,
    updates_of,
)
from .neurons import adapt, clear_for_next_step, step_quad, summed_inputs
from .steps import act_on_winner, end_image, whole_step


class Arguments(NamedTuple):
    """What every kernel here takes, after the step's number."""

    networks: Networks
    work: Work
    rows: State
    drives: Array  # int32 (lanes, padded neurons), for `unfused` alone


@stage
def _locate(learning: bool, updates: Updates, given: Arguments) -> tuple[Block, np.uint32, bool]:
    """Return the block, its item, and whether there is one: the last round may be part full."""
    first = cuda.blockIdx.x * cuda.blockDim.x * QUAD
    stop = min(first + cuda.blockDim.x * QUAD, given.networks.thetas.shape[1])
    b = this_block(
        learning,
        updates,
        given.networks,
        given.work,
        state_in_global_memory(given.rows),
        first,
        stop,
    )
    # The round is counted on the device, because a graph freezes the arguments of its launches.
    item = item_of(b, b.state.status[ROUND])
    return b, item, item < item_count(b, given.work)


@stage
def _locate_running(
    learning: bool, updates: Updates, given: Arguments, step: Int
) -> tuple[Block, np.uint32, bool]:
    """As `_locate`, but false past the image's end: an early exit, or a network's shorter T."""
    b, item, present = _locate(learning, updates, given)
    running = present and step < b.state.status[STOP_STEP]
    cuda.syncthreads()  # Thread 0 may go on to move the stop.
    return b, item, running


@cache
def stepwise_kernels(learning: bool, rule: LearningRule) -> dict[str, Any]:
    mode, updates = "train" if learning else "infer", updates_of(rule)

    def begin(step: Int, given: Arguments) -> None:
        b, item, present = _locate(learning, updates(), given)
        if present:
            begin_image(b, given.work, item)

    def step(step: Int, given: Arguments) -> None:
        b, item, running = _locate_running(learning, updates(), given, step)
        if running:
            whole_step(b, given.work, item, step)

    def end(step: Int, given: Arguments) -> None:
        b, item, present = _locate(learning, updates(), given)
        ran_to_the_end = present and b.state.status[STOP_STEP] == b.c.timesteps
        cuda.syncthreads()  # Thread 0 goes on to move the round.
        if ran_to_the_end:
            end_image(b, given.work, item)
        if cuda.threadIdx.x == 0:
            b.state.status[ROUND] += 1

    def winner(step: Int, given: Arguments) -> None:
        b, item, running = _locate_running(learning, updates(), given, step)
        if running and step > 0:
            act_on_winner(b, given.work, item, step - 1)

    def thetas(step: Int, given: Arguments) -> None:
        b, item, running = _locate_running(learning, updates(), given, step)
        if running and step > 0:
            adapt(b, given.work, item, step - 1)

    def inputs(step: Int, given: Arguments) -> None:
        b, item, running = _locate_running(learning, updates(), given, step)
        if running:
            encode(b, given.work, item, step)

    def synapses(step: Int, given: Arguments) -> None:
        b, _, running = _locate_running(learning, updates(), given, step)
        n = first_neuron(b)
        if running and n < b.stop:
            for k, drive in enumerate(summed_inputs(b, n, step)):
                given.drives[cuda.blockIdx.y, n + k] = drive

    def neurons(step: Int, given: Arguments) -> None:
        b, item, running = _locate_running(learning, updates(), given, step)
        n = first_neuron(b)
        if running and n < b.stop:
            clear_for_next_step(b, step)
            step_quad(b, given.work, item, step, n, given.drives[cuda.blockIdx.y, n:])

    functions = {"begin": begin, "step": step, "end": end}
    functions |= {"learn": winner, "adapt": thetas} if learning else {"read_out": winner}
    functions |= {"encode": inputs, "synapses": synapses, "neurons": neurons}
    return {name: kernel(f"{mode}_{name}", rule)(function) for name, function in functions.items()}


def kernels_of_a_step(learning: bool, rule: LearningRule, fused: bool) -> list[Any]:
    kernels = stepwise_kernels(learning, rule)
    if fused:
        return [kernels["step"]]
    return [kernels[name] for name in kernels if name not in ("begin", "step", "end")]
