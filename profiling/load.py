"""A fixed loop, timed beside the work, which shows whether the machine's load moved the times."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from . import cpu_ceilings, gpu_ceilings
from .noise import Summary, summarise, timed

UNRELIABLE = "unreliable"
MOST_CHANGE = 0.1
_MOST_WAITING = 0.25
# Some milliseconds, so that the loop meets the scheduler as the work does. With another number,
# profiles no longer compare with saved ones.
_PASSES = 10_000


@dataclass(frozen=True)
class Load:
    reference: dict[str, Summary]  # The loop's seconds, on the `cpu` and any `gpu`.
    change: float  # Their largest spread.
    waiting: float  # The share of the time in which the loop's threads had no core.
    reliable: bool

    def matches(self, other: "Load") -> bool:
        """Whether figures measured under the two may be set against each other."""
        shifts = (shift_between(own, other.reference[k]) for k, own in self.reference.items())
        return self.reliable and other.reliable and max(shifts) <= MOST_CHANGE


class LoadGauge:
    """Call `sample` in turns with the work, and then `load`, which starts afresh."""

    def __init__(self, threads: int, *, gpu: bool) -> None:
        self._loops: dict[str, Callable[[int], object]] = {
            "cpu": cpu_ceilings.integer_loop(threads)
        }
        if gpu:
            self._loops["gpu"] = gpu_ceilings.integer_loop()
        for loop in self._loops.values():
            loop(_PASSES)  # Compiles, and starts the threads.
        self._threads, self._running = threads, list[float]()
        self._times: dict[str, list[float]] = {}

    def sample(self, times: int = 1) -> None:
        for name, loop in [*self._loops.items()] * times:
            start = time.process_time()
            self._times.setdefault(name, []).append(seconds := timed(loop, _PASSES))
            if name == "cpu":
                self._running.append((time.process_time() - start) / self._threads / seconds)

    def load(self) -> Load:
        reference = {name: summarise(times) for name, times in self._times.items()}
        change = max(summary.spread for summary in reference.values())
        waiting = max(0, 1 - summarise(self._running).median)
        self._times, self._running = {}, []
        return Load(reference, change, waiting, change <= MOST_CHANGE and waiting <= _MOST_WAITING)


def shift_between(one: Summary, other: Summary) -> float:
    return max(one.median, other.median) / min(one.median, other.median) - 1
