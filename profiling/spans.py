"""Timers that keep every call, for profiles. They cost more than those of timer.py."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from .gate import StreamGate
from .noise import Summary, repeat_until_steady, summarise
from .timer import HostTimer

_EMPTY_SPANS = 21
_SHORTEST_SECONDS = 1e-9  # Far below what events resolve. Ratios of times stay finite.


class Span(NamedTuple):
    name: str
    start: float  # On time.perf_counter, as power samples are.
    seconds: float
    launch_seconds: float | None = None  # The host's time to queue the kernel.
    held: bool = True  # If not, `seconds` may include some of the launch.


class SpanTimer(HostTimer):
    """Wall-clock spans, for kernels that have finished when their call returns."""

    overhead_seconds = 0.0  # What a span measures with nothing in it. It is taken off each.

    def __init__(self) -> None:
        super().__init__()
        self.spans: list[Span] = []

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._keep(Span(name, start, time.perf_counter() - start))

    def reset(self) -> None:
        super().reset()
        self.spans = []

    def _keep(self, span: Span) -> None:
        self.spans.append(span)
        self.add(span.name, span.seconds)


class DeviceSpanTimer(SpanTimer):
    """Device time on CuPy's current stream, apart from the time that the launch takes.

    A gate holds the stream until both events and the launch are queued, so the events have only
    the kernel between them, and their own few microseconds. Each span waits for its kernel.
    """

    def __init__(self) -> None:
        import cupy

        super().__init__()
        self._cuda = cupy.cuda
        self._gate = StreamGate()
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        for _ in range(_EMPTY_SPANS):
            with self.span("empty"):
                pass
        self.overhead_seconds = summarise([s.seconds for s in self.spans if s.held] or [0]).median
        self.reset()

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        with nvtx_range(name):
            self._gate.close()
            try:
                self._start.record()
                began = time.perf_counter()
                yield
                queued = time.perf_counter()
                self._stop.record()
            finally:
                self._gate.open()
            self._stop.synchronize()
        ended = time.perf_counter()
        seconds = self._cuda.get_elapsed_time(self._start, self._stop) / 1000
        seconds = max(seconds - self.overhead_seconds, _SHORTEST_SECONDS)
        self._keep(Span(name, ended - seconds, seconds, queued - began, self._gate.held()))


class NvtxMarker(HostTimer):
    """Names launches for Nsight, and adds no kernel, event or wait of its own."""

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        with nvtx_range(name):
            yield
        self.add(name, 0.0)


@contextmanager
def nvtx_range(name: str) -> Iterator[None]:
    import cupy

    cupy.cuda.nvtx.RangePush(name)
    try:
        yield
    finally:
        cupy.cuda.nvtx.RangePop()


@dataclass(frozen=True)
class Timing:
    seconds: Summary  # On the device.
    launch_seconds: Summary | None  # None on the CPU.
    unheld: int  # Calls that outlasted the gate, such as those that wait for the stream.
    overhead_seconds: float = 0.0  # The events' own time, already taken off `seconds`.


def timing_of(spans: list[Span], overhead_seconds: float = 0.0) -> Timing:
    launches = [span.launch_seconds for span in spans if span.launch_seconds is not None]
    return Timing(
        summarise([span.seconds for span in spans]),
        summarise(launches) if launches else None,
        sum(not span.held for span in spans),
        overhead_seconds,
    )


def time_kernel(
    launch: Callable[[], object],
    *,
    gpu: bool = True,
    stream: Any = None,
    cold: bool = False,
    seconds: float = 1.0,
) -> Timing:
    """Warm up, then repeat `launch` until its median is steady or `seconds` are up.

    `stream` is the CuPy stream that it launches on, if that is not the current one. `cold`
    overwrites the GPU's L2 cache before each call.
    """
    with stream or nullcontext():
        timer = DeviceSpanTimer() if gpu else SpanTimer()
        flush = _cache_flusher() if gpu and cold else lambda: None

        def once() -> float:
            flush()
            with timer.span("kernel"):
                launch()
            return timer.spans[-1].seconds

        launch()  # Compiles and loads, which may wait for the stream: so not behind the gate.
        once()
        timer.reset()
        repeat_until_steady(once, seconds)
    return timing_of(timer.spans, timer.overhead_seconds)


def _cache_flusher() -> Callable[[], None]:
    import cupy

    filler = cupy.empty(2 * cupy.cuda.Device().attributes["L2CacheSize"], "uint8")
    return lambda: filler.fill(0)
