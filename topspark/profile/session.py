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
    count_calls,
    time_kernels,
    time_transfers,
)
from topspark.profile.power import EnergyProfile, metered_energy, stated_energy
from topspark.profile.roofline import Roofline, busy_threads, roofline
from topspark.profile.stages import ALLOWED_DIFFERENCE, Stages, time_stages
from topspark.profile.work import WorkCounts, count_work
from topspark.profile.workload import LoadedWorkload, Workload
from topspark.profiling import PowerMeter, Reading
from topspark.profiling.load import UNRELIABLE, Load, LoadGauge
from topspark.profiling.meter import WINDOW_SECONDS
from topspark.profiling.noise import MIN_REPEATS, Summary, count_lasting
from topspark.profiling.readings import Sample
from topspark.profiling.spans import NvtxMarker, Span
from topspark.progress import Progress, no_progress

OUTSIDE_KERNELS = "host and transfers"
# Images in a pass at N=400 and T=30, to train and to infer. Fixed, so that profiles compare.
_REFERENCE_PASS, _CPU_PASS, _GPU_PASS = (2, 256), (1000, 4000), (2000, 100_000)
_SLOW_VARIANTS_PASS = {"unfused": (4, 10_000), "fused": (16, 10_000), "graph": (200, 10_000)}
# A timed pass and an untimed one for each sample, and one to warm up.
_LEAST_PASSES = 2 * MIN_REPEATS + 1
_CEILING_SAMPLES = 5


@dataclass
class RunProfile:
    """One back end or variant. docs/profiling.md explains each field."""

    name: str
    images: int
    kernels: list[KernelProfile]
    energy: EnergyProfile
    threads: int | None = None
    variant: str | None = None
    compile_seconds: float | None = None
    wall_per_image: Summary | None = None
    transfers: Transfers | None = None
    stages: Stages | None = None
    rooflines: list[Roofline] = field(default_factory=list)
    event_seconds: float | None = None
    load: Load | None = None

    def parts(self) -> dict[str, float]:
        """Seconds per image by stage, or else by kernel."""
        if self.stages:
            return {name: time.median for name, time in self.stages.per_image.items()}
        if not self.wall_per_image:
            return {}
        parts = {k.name: k.per_image.median for k in self.kernels if k.per_image}
        return parts | {OUTSIDE_KERNELS: max(0, self.wall_per_image.median - sum(parts.values()))}

    def warnings(self) -> list[str]:
        found = list(self.energy.busy.warnings if self.energy.busy else ())
        if self.load and not self.load.reliable:
            found.append(
                "These times are unreliable. A fixed loop beside the work changed speed by "
                f"{self.load.change:.0%}, and had no core {self.load.waiting:.0%} of the time."
            )
        if self.stages and not self.stages.adds_up:
            found.append(
                f"The stages miss the unprofiled time by more than {ALLOWED_DIFFERENCE:.0%}. "
                "The machine is busy, or the network so small that reading the clock counts."
            )
        if unheld := sum(kernel.unheld_calls for kernel in self.kernels):
            found.append(f"{unheld:,} calls were slow to launch, and their times include that.")
        return [f"{self.name}: {warning}" for warning in found]


@dataclass
class Profile:
    workload: Workload
    work: WorkCounts
    runs: list[RunProfile] = field(default_factory=list)
    tracks: dict[str, list[Span]] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    sensor: dict[str, Any] = field(default_factory=dict)


def pass_images(workload: Workload, backend: Backend) -> int:
    if backend.why_untimed:
        return 1
    counts = _CPU_PASS if backend.own_kernels else _REFERENCE_PASS
    if backend.device:
        counts = _SLOW_VARIANTS_PASS.get(backend.variant, _GPU_PASS)
    return max(1, int(counts[workload.mode == "infer"] / relative_size(workload)))


def relative_size(workload: Workload) -> float:
    """How many times the work of N=400 and T=30 an image is, and at least once."""
    model = workload.model
    return max(1, model.parameters.timesteps / 30) * max(1, model.weights.size / (400 * 784))


def profile(
    workload: Workload,
    backends: Sequence[Backend],
    *,
    images: int | None = None,
    seconds: float = 2.0,
    watts: float | None = None,
    progress: Progress = no_progress,
) -> Profile:
    """`seconds` bounds each measurement, though every one takes at least one pass."""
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
            loaded = LoadedWorkload(workload, backend)
            count = images or _fitting(loaded, pass_images(workload, backend), seconds)
            one_pass = partial(loaded, count)
            run = _timed_run(result, backend, one_pass, count, seconds)
            run.variant = backend.variant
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


def _fitting(loaded: LoadedWorkload, usual: int, seconds: float) -> int:
    """The usual pass, halved until enough passes fit in the time."""
    most = count_lasting(loaded, seconds / _LEAST_PASSES, usual) if usual > 1 else 1
    while usual > most:
        usual //= 2
    return usual


def _timed_run(
    result: Profile, backend: Backend, one_pass: Callable[[], None], images: int, seconds: float
) -> RunProfile:
    name, workload, work = backend.title, result.workload, result.work
    if backend.why_untimed:
        no_energy = EnergyProfile(f"none: {backend.why_untimed}")
        return RunProfile(name, images, count_calls(backend, one_pass), no_energy)
    threads = backend.threads
    if threads and backend.own_kernels:
        threads = busy_threads(workload, threads)
    gauge = LoadGauge(threads or 1, gpu=bool(backend.device))
    wall, kernels, timer = time_kernels(backend, one_pass, images, seconds, gauge)
    run = RunProfile(name, images, kernels, EnergyProfile(), threads, wall_per_image=wall)
    result.tracks[name], run.load = timer.spans, gauge.load()
    if not backend.own_kernels:
        return run
    if backend.device:
        shown = np.resize(workload.images, (images, workload.images.shape[1]))
        answers = images * (workload.mode == "infer")
        run.transfers = time_transfers(backend.device, shown, answers, seconds / 4)
        run.event_seconds = timer.overhead_seconds
    else:
        run.stages = time_stages(workload, seconds)
    gauge.sample(_CEILING_SAMPLES)
    in_kernels = sum(kernel.per_image.median for kernel in kernels if kernel.per_image)
    run.rooflines.append(roofline(name, workload, work, in_kernels, threads))
    if run.stages and (synapses := run.stages.per_image.get("synapses")):
        subject = "cpu synapses stage, 1 thread"
        run.rooflines.append(roofline(subject, workload, work, synapses.median, 1, learning=False))
    gauge.sample(_CEILING_SAMPLES)
    if not run.load.matches(gauge.load()):
        for level in (level for roof in run.rooflines for level in roof.levels):
            level.note = f"{UNRELIABLE}: the machine was busy, or its load changed"
    return run


def launch_once(workload: Workload, backend: Backend, images: int | None) -> dict[str, int]:
    """One pass between cudaProfilerStart and Stop, in NVTX ranges. Returns each kernel's calls."""
    import cupy

    loaded = LoadedWorkload(workload, backend)
    loaded(0)
    backend.timer = NvtxMarker()
    cupy.cuda.runtime.profilerStart()
    try:
        loaded(images or pass_images(workload, backend))
    finally:
        cupy.cuda.runtime.profilerStop()
    return {kernel.name: kernel.calls for kernel in backend.timer.totals()}
