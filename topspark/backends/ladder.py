"""The host side of each CUDA variant: its grid, its scratch memory and its order of launches."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from topspark.backends import warp
from topspark.backends.launch import Launch
from topspark.backends.passes import Pass
from topspark.kernels.cuda import persistent, stepwise
from topspark.kernels.cuda.layout import BALLOT_RING, QUAD, STATUS_WORDS, State
from topspark.profiling.timer import NoTimer, Timer


def run_warp(run: Pass) -> None:
    """Where a network is too large for a block's registers, `persistent` takes over."""
    if not warp.fits(run):
        run_persistent(run)
    elif run.learning:
        warp.train(run)
    else:
        warp.infer(run)


def run_persistent(run: Pass) -> None:
    _, neurons, inputs = run.networks.weights.shape
    on_chip = persistent.placement(run.learning, neurons, inputs, run.tuning.shared_bytes)
    # A thread for each quad; training also wants one for each lit input, to shorten its chain.
    threads = run.threads(max(-(-neurons // QUAD), 256 if run.learning else 64))
    lanes = run.lanes(_lane_bytes(run, 1))
    kernel = persistent.persistent_kernel(run.learning, on_chip, run.rule)
    run.launch(Launch(kernel, (1, lanes), threads, (run.networks, run.work, _rows(run, 1, lanes))))
    run.combine_groups()


def run_stepwise(run: Pass, *, fused: bool, graph: bool) -> None:
    quads = -(-run.networks.thetas.shape[1] // QUAD)
    threads = run.threads(128)
    slices = -(-quads // threads)
    lanes = run.lanes(_lane_bytes(run, slices))
    drives = run.device.xp.empty((lanes, QUAD * quads), np.int32)
    arguments = (stepwise.Arguments(run.networks, run.work, _rows(run, slices, lanes), drives),)

    def bound(kernel: Any) -> tuple[str, Callable[..., None]]:
        launch = Launch(kernel, (slices, lanes), threads, arguments, (np.int32(0),))
        return launch.name, run.device.bind(launch)

    kernels = stepwise.stepwise_kernels(run.learning, run.rule)
    begin = bound(kernels["begin"])
    each_step = [
        bound(kernel) for kernel in stepwise.kernels_of_a_step(run.learning, run.rule, fused)
    ]
    end = bound(kernels["end"])

    def one_round(timer: Timer) -> None:
        steps = ((step, kernel) for step in range(run.timesteps) for kernel in each_step)
        for step, (name, start) in ((0, begin), *steps, (0, end)):
            with timer.span(name):
                start(np.int32(step))

    rounds = run.items if run.learning else -(-run.items // lanes)
    if not (graph and rounds):
        for _ in range(rounds):
            one_round(run.timer)
    else:
        replay = run.device.capture(partial(one_round, NoTimer()))
        for _ in range(rounds):
            with run.timer.span("train_graph" if run.learning else "infer_graph"):
                replay()
    run.combine_groups()


RUNGS: dict[str, Callable[[Pass], None]] = {
    "unfused": partial(run_stepwise, fused=False, graph=False),
    "fused": partial(run_stepwise, fused=True, graph=False),
    "graph": partial(run_stepwise, fused=True, graph=True),
    "persistent": run_persistent,
    "warp": run_warp,
}


def _lane_bytes(run: Pass, slices: int) -> int:
    _, neurons, inputs = run.networks.weights.shape
    return slices * (12 * inputs + 4 * len(run.work.tally.divisors)) + 10 * neurons


def _rows(run: Pass, slices: int, lanes: int) -> State:
    _, neurons, inputs = run.networks.weights.shape
    blocks, xp = slices * lanes, run.device.xp
    traced_inputs, traced_neurons = (inputs, neurons) if run.learning else (1, 1)
    return State(
        status=xp.zeros((blocks, STATUS_WORDS), np.uint32),
        scores=xp.empty((blocks, len(run.work.tally.divisors)), np.int32),
        lit=xp.empty((blocks, inputs), np.uint16),
        phases=xp.empty((blocks, inputs), np.uint32),
        limits=xp.empty((blocks, inputs), np.int32),
        pre_traces=xp.empty((blocks, traced_inputs), np.float32),
        spikes=xp.empty((blocks, inputs), np.uint16),
        potentials=xp.empty((lanes, neurons), np.float32),
        refractory=xp.empty((lanes, neurons), np.uint16),
        post_traces=xp.empty((lanes, traced_neurons), np.float32),
        spike_counts=xp.empty((lanes, traced_neurons), np.uint16),
        learners=xp.empty((lanes, traced_neurons), np.uint16),
        ballots=xp.empty((lanes, BALLOT_RING), np.int64),
    )
