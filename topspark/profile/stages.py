"""The CPU kernel's time by stage, checked against a run with the stage clock off."""

import time
from dataclasses import dataclass
from typing import cast

import numpy as np
from numba import njit

from topspark.backends.cpu import CpuBackend, CpuEngine
from topspark.kernels.cpu.simd import clock_ticks
from topspark.profile.work import SETTLING_IMAGES
from topspark.profile.workload import LoadedWorkload, Workload
from topspark.profiling.noise import Summary, count_lasting, repeat_until_steady, summarise, timed

ALLOWED_DIFFERENCE = 0.15
# Short, so that most passes fall between the system's interruptions, and medians add up.
_PASS_SECONDS = 0.001


@dataclass(frozen=True)
class Stages:
    """Seconds per image, on one thread."""

    per_image: dict[str, Summary]
    total: float
    unprofiled: float
    difference: float  # The total over the unprofiled time, less 1.
    adds_up: bool


def time_stages(workload: Workload, seconds: float) -> Stages | None:
    """None on a CPU whose cycle counter cannot be read."""
    if not (tick_rate := ticks_per_second()):
        return None
    plain = LoadedWorkload(workload, CpuBackend(threads=1))
    staged = LoadedWorkload(workload, CpuBackend(threads=1, time_stages=True))
    engine = cast(CpuEngine, staged.engine)
    plain(SETTLING_IMAGES)
    staged(SETTLING_IMAGES)
    images = count_lasting(LoadedWorkload(workload, CpuBackend(threads=1)), _PASS_SECONDS)
    totals = [engine.stage_ticks()]

    def one_of_each() -> float:  # In turns, so that a busy spell falls on both alike.
        staged(images)
        totals.append(engine.stage_ticks())
        return timed(plain, images)

    unprofiled = summarise(repeat_until_steady(one_of_each, seconds)).median / images
    per_image = {
        stage: summarise((np.diff([t[stage] for t in totals]) / tick_rate / images).tolist())
        for stage, ticks in totals[-1].items()
        if ticks
    }
    total = sum(summary.median for summary in per_image.values())
    difference = total / unprofiled - 1
    return Stages(per_image, total, unprofiled, difference, abs(difference) <= ALLOWED_DIFFERENCE)


@njit
def _ticks() -> int:
    return clock_ticks()


def ticks_per_second() -> float:
    """Found apart from any run, so that the stages are not made to add up."""
    _ticks()  # Compiles.

    def rate() -> float:
        start, first = time.perf_counter(), _ticks()
        while time.perf_counter() - start < 0.005:  # Busy: some counters stop in sleep.
            pass
        return (_ticks() - first) / (time.perf_counter() - start)

    return summarise(repeat_until_steady(rate, 0)).median
