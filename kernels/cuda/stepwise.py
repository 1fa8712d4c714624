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
from .compiler import kernel, stage
from .inputs import begin_image, encode
from .layout import (
    QUAD,
    ROUND,
    STOP_STEP,
    Block,
    Networks,
    State,
    Work,
    first_neuron,
    item_count,
    item_of,
    state_in_global_memory,
    this_block,
)
from .neurons import adapt, clear_for_next_step, step_quad, summed_inputs
from .steps import act_on_winner, end_image, whole_step


class Launch(NamedTuple):
    """What every kernel here takes, after the step's number."""

    networks: Networks
    work: Work
    rows: State
    drives: Array  # int32 (lanes, padded neurons), for `unfused` alone


@stage
def _locate(learning: bool, launch: Launch) -> tuple[Block, np.uint32, bool]:
    """Return the block, its item, and whether there is one: the last round may be part full."""
    first = cuda.blockIdx.x * cuda.blockDim.x * QUAD
    stop = min(first + cuda.blockDim.x * QUAD, launch.networks.thetas.shape[1])
    b = this_block(learning, launch.networks, state_in_global_memory(launch.rows), first, stop)
    # The round is counted on the device, because a graph freezes the arguments of its launches.
    item = item_of(b, b.state.status[ROUND])
    return b, item, item < item_count(b, launch.work)


@stage
def _locate_running(learning: bool, launch: Launch, step: Int) -> tuple[Block, np.uint32, bool]:
    """As `_locate`, but false past the image's end: an early exit, or a network's shorter T."""
    b, item, present = _locate(learning, launch)
    running = present and step < b.state.status[STOP_STEP]
    cuda.syncthreads()  # Thread 0 may go on to move the stop.
    return b, item, running


@cache
def stepwise_kernels(learning: bool) -> dict[str, Any]:
    mode = "train" if learning else "infer"

    def begin(step: Int, launch: Launch) -> None:
        b, item, present = _locate(learning, launch)
        if present:
            begin_image(b, launch.work, item)

    def step(step: Int, launch: Launch) -> None:
        b, item, running = _locate_running(learning, launch, step)
        if running:
            whole_step(b, launch.work, item, step)

    def end(step: Int, launch: Launch) -> None:
        b, item, present = _locate(learning, launch)
        ran_to_the_end = present and b.state.status[STOP_STEP] == b.c.timesteps
        cuda.syncthreads()  # Thread 0 goes on to move the round.
        if ran_to_the_end:
            end_image(b, launch.work, item)
        if cuda.threadIdx.x == 0:
            b.state.status[ROUND] += 1

    def winner(step: Int, launch: Launch) -> None:
        b, item, running = _locate_running(learning, launch, step)
        if running and step > 0:
            act_on_winner(b, launch.work, item, step - 1)

    def thetas(step: Int, launch: Launch) -> None:
        b, item, running = _locate_running(learning, launch, step)
        if running and step > 0:
            adapt(b, launch.work, item, step - 1)

    def inputs(step: Int, launch: Launch) -> None:
        b, item, running = _locate_running(learning, launch, step)
        if running:
            encode(b, launch.work, item, step)

    def synapses(step: Int, launch: Launch) -> None:
        b, _, running = _locate_running(learning, launch, step)
        n = first_neuron(b)
        if running and n < b.stop:
            for k, drive in enumerate(summed_inputs(b, n, step)):
                launch.drives[cuda.blockIdx.y, n + k] = drive

    def neurons(step: Int, launch: Launch) -> None:
        b, item, running = _locate_running(learning, launch, step)
        n = first_neuron(b)
        if running and n < b.stop:
            clear_for_next_step(b, step)
            step_quad(b, launch.work, item, step, n, launch.drives[cuda.blockIdx.y, n:])

    functions = {"begin": begin, "step": step, "end": end}
    functions |= {"learn": winner, "adapt": thetas} if learning else {"read_out": winner}
    functions |= {"encode": inputs, "synapses": synapses, "neurons": neurons}
    return {name: kernel(f"{mode}_{name}")(function) for name, function in functions.items()}


def kernels_of_a_step(learning: bool, fused: bool) -> list[Any]:
    kernels = stepwise_kernels(learning)
    if fused:
        return [kernels["step"]]
    return [kernels[name] for name in kernels if name not in ("begin", "step", "end")]
