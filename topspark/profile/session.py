"""Profiles one workload on one back end after another, with one power timeline over them all."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from topspark.backends.protocol import Backend
from topspark.limits import require_memory
from topspark.profile.kernel_times import (
    KernelProfile,
    Transfers,
    count_kernels,
    time_kernels,
    time_transfers,
)
from topspark.profile.power import EnergyProfile, metered_energy, stated_energy
from topspark.profile.roofline import Roofline, busy_threads, roofline
from topspark.profile.stages import ALLOWED_DIFFERENCE, Stages, time_stages
from topspark.profile.work import Work, count_work
from topspark.profile.workload import Loaded, Workload
from topspark.profiling import PowerMeter, Reading
from topspark.profiling.meter import WINDOW_SECONDS
from topspark.profiling.noise import Summary, timed
from topspark.profiling.readings import Sample
from topspark.profiling.spans import NvtxMarker, Span
from topspark.progress import Progress, no_progress

SIMULATED = "none: the CUDA simulator's times and energy mean nothing"
# Images in a pass at N=400 and T=30, to train and to infer. Fixed, so that profiles compare.
_PASS_IMAGES = {
    "cpu": (1000, 4000),
    "torch": (2, 256),
    "unfused": (4, 10_000),
    "fused": (16, 10_000),
    "graph": (200, 10_000),
    "persistent": (2000, 100_000),
}


@dataclass
class Run:
    """One back end or variant. docs/profiling.md explains each field."""

    name: str
    images: int
    kernels: list[KernelProfile]
    energy: EnergyProfile
    threads: int | None = None
    compile_seconds: float | None = None
    wall_per_image: Summary | None = None
    transfers: Transfers | None = None
    stages: Stages | None = None
    rooflines: list[Roofline] = field(default_factory=list)

    def warnings(self) -> list[str]:
        found = list(self.energy.busy.warnings if self.energy.busy else ())
        if self.stages and not self.stages.adds_up:
            found.append(
                f"The stages miss the unprofiled time by more than {ALLOWED_DIFFERENCE:.0%}. "
                "The machine is busy, or the network so small that reading the clock counts."
            )
        if unheld := sum(kernel.unheld_calls for kernel in self.kernels):
            found.append(f"{unheld:,} calls outlasted the gate, so their times include the launch.")
        return [f"{self.name}: {warning}" for warning in found]


@dataclass
class Profile:
    workload: Workload
    work: Work
    runs: list[Run] = field(default_factory=list)
    tracks: dict[str, list[Span]] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    sensor: dict[str, Any] = field(default_factory=dict)


def compile_for(workload: Workload, backend: Backend) -> float:
    """Seconds to compile, or to read the disk cache. Ask before anything else has run."""
    return timed(lambda: Loaded(workload, backend)(0))


def pass_images(workload: Workload, backend: Backend) -> int:
    if backend.why_untimed:
        return 1
    p, cuda = workload.model.parameters, backend.name == "cuda"
    counts = _PASS_IMAGES.get(backend.variant if cuda else backend.name, _PASS_IMAGES["graph"])
    usual = counts[workload.mode == "infer"]
    larger = max(1, p.timesteps / 30) * max(1, workload.model.weights.size / (400 * 784))
    return max(1, int(usual / larger))


def profile(
    workload: Workload,
    backends: Sequence[Backend],
    *,
    images: int | None = None,
    seconds: float = 2.0,
    watts: float | None = None,
    progress: Progress = no_progress,
) -> Profile:
    """`seconds` bounds each measurement, though every one takes at least five passes."""
    require_memory(2 * (images or 0) * workload.images.shape[1], "A pass", "Use fewer --images.")
    result = Profile(workload, count_work(workload))
    card = next(filter(None, (b.card for b in backends)), None) if watts is None else None
    window = max(seconds, WINDOW_SECONDS)

    def metered(name: str, measure: Callable[[], Reading]) -> Reading:
        reading = measure()
        span = Span(name, time.perf_counter() - reading.seconds, reading.seconds)
        result.tracks.setdefault("metered windows", []).append(span)
        return reading

    with PowerMeter(card) if card else nullcontext() as meter:
        idle = meter and metered("idle", partial(meter.idle, window))
        for done, backend in enumerate(backends):
            progress("profile", done, len(backends))
            count = images or pass_images(workload, backend)
            one_pass = partial(Loaded(workload, backend), count)
            run = _timed_run(result, backend, one_pass, count, seconds)
            if watts is not None and run.wall_per_image:
                run.energy = stated_energy(watts, run.wall_per_image.median, run.kernels)
            elif meter and idle and backend.card:
                busy = metered(run.name, partial(meter.measure, one_pass, window))
                run.energy = metered_energy(busy, idle, count, run.kernels)
            result.runs.append(run)
        progress("profile", len(backends), len(backends))
    if meter:
        result.samples, result.sensor = meter.samples(), meter.description
    return result


def _timed_run(
    result: Profile, backend: Backend, one_pass: Callable[[], None], images: int, seconds: float
) -> Run:
    name, workload, work = backend.title, result.workload, result.work
    if backend.why_untimed:
        return Run(name, images, count_kernels(backend, one_pass), EnergyProfile(SIMULATED))
    wall, kernels, result.tracks[name] = time_kernels(backend, one_pass, images, seconds)
    run = Run(name, images, kernels, EnergyProfile(), wall_per_image=wall)
    kernel_seconds = sum(kernel.per_image.median for kernel in kernels if kernel.per_image)
    inner: Any = backend
    if backend.name == "cuda":
        shown = np.resize(workload.images, (images, workload.images.shape[1]))
        answers = images * (workload.mode == "infer")
        run.transfers = time_transfers(inner.device, shown, answers, seconds / 4)
        run.rooflines.append(roofline(name, workload, work, kernel_seconds, None))
    elif backend.name == "cpu":
        run.threads = busy_threads(workload, inner.threads)
        run.rooflines.append(roofline(name, workload, work, kernel_seconds, run.threads))
        run.stages = time_stages(workload, seconds)
        if run.stages and (synapses := run.stages.per_image.get("synapses")):
            subject = "cpu synapses stage, 1 thread"
            run.rooflines.append(
                roofline(subject, workload, work, synapses.median, 1, learning=False)
            )
    return run


def launch_once(workload: Workload, backend: Backend, images: int | None) -> dict[str, int]:
    """One pass between cudaProfilerStart and Stop, in NVTX ranges. Returns each kernel's calls."""
    import cupy

    loaded = Loaded(workload, backend)
    loaded(0)
    backend.timer = NvtxMarker()
    cupy.cuda.runtime.profilerStart()
    try:
        loaded(images or pass_images(workload, backend))
    finally:
        cupy.cuda.runtime.profilerStop()
    return {kernel.name: kernel.calls for kernel in backend.timer.totals()}
