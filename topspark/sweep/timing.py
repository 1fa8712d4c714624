"""A trained model's time and energy per image. The caller sees to it that the device is idle."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from topspark import backends, kernels
from topspark.backends.energy import energy_per_call
from topspark.backends.protocol import Backend
from topspark.data import Split
from topspark.model import Model
from topspark.profile.machine import cpu_name
from topspark.profiling.noise import sustained_rate
from topspark.simulator import Simulator
from topspark.sweep.plan import Run
from topspark.sweep.store import CostPerImage
from topspark.sweep.work import SAMPLE_IMAGES, WorkerSetup

WINDOW_SECONDS = 0.04
_WINDOWS = 3
_CODE = ", code "


def hardware(setup: WorkerSetup) -> str:
    """Timings compare only if this is equal, so it names the kernels' source too."""
    backend = _opened(setup)
    return f"{_device_name(backend)}, {backend.title}{_CODE}{_source_hash()}"


def same_device(hardware: str, other: str) -> bool:
    return hardware.partition(_CODE)[0] == other.partition(_CODE)[0]


def measure_cost(
    setup: WorkerSetup, run: Run, model: Model, watts: float | None
) -> dict[str, CostPerImage]:
    """By the hardware that it was measured on."""
    simulator = Simulator(model, _opened(setup))
    if simulator.backend.why_untimed:
        return {}
    sample = setup.data[run.data].validation[:SAMPLE_IMAGES]
    simulator.prepare(sample, presentations=1, inferences=1)

    @cache
    def repeated(copies: int) -> Split:  # Whole copies, so that all settings meet the same images.
        return Split(sample.images[np.tile(np.arange(len(sample)), copies)], None)

    # Inference first, as learning changes the simulator's copy of the model.
    phases: dict[str, Callable[[int], object]] = {
        "infer": lambda copies: simulator.respond(repeated(copies), early_exit=run.early_exit),
        "train": lambda copies: simulator.learn(repeated(copies)),
    }
    seconds, joules = {}, {}
    for phase, work in phases.items():
        rate = sustained_rate(work, WINDOW_SECONDS, _WINDOWS).median
        copies = max(1, math.ceil(rate * WINDOW_SECONDS / 4))  # As in the timed calls.
        energy = energy_per_call(simulator.backend, partial(work, copies), copies / rate, watts)
        seconds[phase] = 1 / (rate * len(sample))
        joules[phase] = energy.joules and energy.joules / (copies * len(sample))
    return {hardware(setup): CostPerImage(seconds, joules, energy.source)}


def _opened(setup: WorkerSetup) -> Backend:
    """By name, since the checks that `auto` adds on a GPU take time."""
    return replace(setup.compute, backend=setup.compute.open().name).open()


def _device_name(backend: Backend) -> str:
    return backend.card_name or f"one core of {cpu_name()}"


@cache
def _source_hash() -> str:
    folders = (Path(package.__path__[0]) for package in (kernels, backends))
    files = (file for folder in folders for file in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:6]
