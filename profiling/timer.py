"""Time spent in named kernels."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class KernelTime:
    name: str
    calls: int
    seconds: float


class Timer(Protocol):
    def span(self, name: str) -> AbstractContextManager[None]:
        """Time the kernel that is launched inside the block."""

    def totals(self) -> list[KernelTime]: ...

    def reset(self) -> None: ...


class _HostSpan:
    """A generator would take twice as long, which shows in a call on one image."""

    __slots__ = ("_name", "_start", "_timer")

    def __init__(self, timer: "HostTimer", name: str) -> None:
        self._timer, self._name = timer, name

    def __enter__(self) -> None:
        self._start = time.perf_counter()

    def __exit__(self, failure: object, error: object, traceback: object) -> None:
        self._timer.add(self._name, time.perf_counter() - self._start)


class HostTimer:
    """Wall-clock time, for kernels that have finished when their call returns."""

    def __init__(self) -> None:
        self._totals: dict[str, tuple[int, float]] = {}

    def span(self, name: str) -> AbstractContextManager[None]:
        return _HostSpan(self, name)

    def add(self, name: str, seconds: float) -> None:
        calls, total = self._totals.get(name, (0, 0.0))
        self._totals[name] = (calls + 1, total + seconds)

    def totals(self) -> list[KernelTime]:
        return [KernelTime(name, *total) for name, total in self._totals.items()]

    def reset(self) -> None:
        self._totals.clear()


class EventTimer(HostTimer):
    """Device time between two CUDA events on CuPy's current stream.

    On an idle stream the first event fires at once, so a short kernel's figure includes the
    time that Python takes to launch it.
    """

    # Reading an event waits for it, so they are read in batches to keep the stream fed.
    _BATCH = 512

    def __init__(self) -> None:
        import cupy

        super().__init__()
        self._cuda = cupy.cuda
        self._events = [(cupy.cuda.Event(), cupy.cuda.Event()) for _ in range(self._BATCH)]
        self._pending: list[str] = []

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        if len(self._pending) == self._BATCH:
            self._collect()
        start, stop = self._events[len(self._pending)]
        start.record()
        yield
        stop.record()
        self._pending.append(name)

    def _collect(self) -> None:
        for name, (start, stop) in zip(self._pending, self._events, strict=False):
            stop.synchronize()
            self.add(name, self._cuda.get_elapsed_time(start, stop) / 1000)
        self._pending.clear()

    def totals(self) -> list[KernelTime]:
        self._collect()
        return super().totals()

    def reset(self) -> None:
        self._collect()
        super().reset()


class NoTimer(HostTimer):
    """Times nothing: for the simulator, whose times mean nothing, and for graph capture."""

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        yield
