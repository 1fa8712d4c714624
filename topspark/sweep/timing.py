"""A trained model's time and energy per image. The caller sees to it that the device is idle."""

import math
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

from topspark.backends.energy import energy_per_call
from topspark.backends.protocol import Backend
from topspark.data import Split
from topspark.model import Model
from topspark.profile.machine import machine
from topspark.simulator import Simulator
from topspark.sweep.plan import Run
from topspark.sweep.store import Timing
from topspark.sweep.work import SAMPLE_IMAGES, Bench

WINDOW_SECONDS = 0.04
_WINDOWS = 3


def hardware(bench: Bench) -> str:
    """Timings compare only if this is equal."""
    backend = bench.compute.open()
    return f"{_device_name(backend)}, {backend.name} {backend.variant}"


def timed(bench: Bench, run: Run, model: Model, watts: float | None) -> tuple[str, Timing]:
    simulator = Simulator(model, bench.compute.open())
    sample = bench.data[run.data].validation.first(SAMPLE_IMAGES)
    simulator.prepare(sample, presentations=1, inferences=1)
    # Inference first, as learning changes the simulator's copy of the model.
    phases: dict[str, Callable[[Split], object]] = {
        "infer": partial(simulator.respond, early_exit=run.early_exit),
        "train": simulator.learn,
    }
    seconds, joules = {}, {}
    for phase, work in phases.items():
        window, window_seconds = _fastest_window(work, sample)
        energy = energy_per_call(simulator.backend, partial(work, window), window_seconds, watts)
        seconds[phase] = window_seconds / len(window.images)
        joules[phase] = energy.joules and energy.joules / len(window.images)
    return hardware(bench), Timing(seconds, joules, energy.source)


def _device_name(backend: Backend) -> str:
    found = machine(gpu=backend.card is not None)["hardware"]
    return found["gpu"] or f"one core of {found['cpu']}"


def _fastest_window(work: Callable[[Split], object], sample: Split) -> tuple[Split, float]:
    """Whole copies of the sample fill the window, so that every setting meets the same images."""
    copies = 1
    while True:
        window = Split(np.tile(sample.images, (copies, 1)), None)
        clock = timeit.Timer(partial(work, window))
        if (first := clock.timeit(1)) >= WINDOW_SECONDS:
            return window, min(first, *clock.repeat(_WINDOWS - 1, 1))
        copies = math.ceil(copies * 1.2 * WINDOW_SECONDS / first)
