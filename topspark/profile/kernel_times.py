"""Each kernel's time over repeated passes of a workload, and the time of its transfers."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from topspark.backends.protocol import Backend
from topspark.data.arrays import Array, to_host
from topspark.profiling.load import LoadGauge
from topspark.profiling.noise import Summary, repeat_until_steady, summarise, timed
from topspark.profiling.spans import SpanTimer, timing_of
from topspark.profiling.timer import NoTimer


@dataclass
class KernelProfile:
    """Times are in seconds, and None from a back end whose times mean nothing."""

    name: str
    calls: int  # In one pass.
    per_call: Summary | None = None
    per_image: Summary | None = None  # A sample for each pass.
    share: float | None = None
    launch: Summary | None = None
    unheld_calls: int = 0
    joules_per_image: float | None = None


@dataclass(frozen=True)
class Transfers:
    """For one pass, in seconds. The wall time includes them."""

    upload_bytes: int
    upload: Summary
    download_bytes: int
    download: Summary


def time_kernels(
    backend: Backend, one_pass: Callable[[], None], images: int, seconds: float, gauge: LoadGauge
) -> tuple[Summary, list[KernelProfile], SpanTimer]:
    """Return the wall time per image of untimed passes, and the kernels and spans of timed ones."""
    timer = backend.span_timer()
    backend.timer = NoTimer()
    if backend.own_kernels:
        one_pass()  # Warms up.
    passes: list[dict[str, float]] = []

    def measure() -> float:
        first, totals = len(timer.spans), defaultdict[str, float](float)
        gauge.sample()
        backend.timer = timer
        spanned = timed(one_pass)
        for span in timer.spans[first:]:
            totals[span.name] += span.seconds / images
        passes.append(totals)
        backend.timer = NoTimer()
        # PyTorch's one span is the whole pass, which is too slow to repeat for nothing.
        return (timed(one_pass) if backend.own_kernels else spanned) / images

    # In turns, so that a busy spell falls on both kinds of pass alike.
    wall = summarise(repeat_until_steady(measure, seconds, least=1))
    per_image = {name: summarise([totals[name] for totals in passes]) for name in passes[0]}
    whole = sum(summary.median for summary in per_image.values())
    kernels = []
    for name, summary in per_image.items():
        timing = timing_of([span for span in timer.spans if span.name == name])
        calls, share = timing.seconds.samples // len(passes), summary.median / whole
        kernels.append(
            KernelProfile(
                name, calls, timing.seconds, summary, share, timing.launch_seconds, timing.unheld
            )
        )
    return wall, kernels, timer


def count_calls(backend: Backend, one_pass: Callable[[], None]) -> list[KernelProfile]:
    backend.timer = timer = SpanTimer()
    one_pass()
    return [KernelProfile(*count) for count in Counter(s.name for s in timer.spans).items()]


def time_transfers(device: Any, images: Array, answers: int, seconds: float) -> Transfers:
    """Copy what a pass copies, in the same way: images up, and so many answers down."""
    results = device.xp.zeros((answers, 3), np.int32)

    def steady(copy: Callable[[], object]) -> Summary:
        def copy_and_wait() -> None:
            copy()
            device.stream.synchronize()

        with device.working():
            copy_and_wait()
            return summarise(repeat_until_steady(lambda: timed(copy_and_wait), seconds / 2))

    upload, download = steady(lambda: device.xp.asarray(images)), steady(lambda: to_host(results))
    return Transfers(images.nbytes, upload, results.nbytes, download)
