"""A fixed loop, timed beside the work, which shows whether the machine's load moved the times."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from . import cpu_ceilings, gpu_ceilings
from .noise import Summary, summarise, timed

MOST_CHANGE = 0.1
_MOST_WAITING = 0.25
# Some milliseconds, so that the loop meets the scheduler as the work does. With another number,
# profiles no longer compare with saved ones.
_PASSES = 10_000


@dataclass(frozen=True)
class Load:
    reference: dict[str, Summary]  # The loop's seconds, on the `cpu` and any `gpu`.
    change: float  # How far they moved during the measurement, as a share.
    waiting: float  # The share of the time in which the loop's threads had no core.
    reliable: bool


class LoadGauge:
    """Call `sample` in turns with the work, and `load` at the end."""

    def __init__(self, threads: int, *, gpu: bool) -> None:
        self._loops: dict[str, Callable[[int], object]] = {
            "cpu": cpu_ceilings.integer_loop(threads)
        }
        if gpu:
            self._loops["gpu"] = gpu_ceilings.integer_loop()
        for loop in self._loops.values():
            loop(_PASSES)  # Compiles, and starts the threads.
        self._threads, self._running = threads, list[float]()
        self._times = {name: defaultdict[str, list[float]](list) for name in self._loops}

    def sample(self, phase: str, times: int = 1) -> None:
        """The first phase is the work's, and the others are those of what it is set against."""
        for name, loop in [*self._loops.items()] * times:
            start = time.process_time()
            self._times[name][phase].append(seconds := timed(loop, _PASSES))
            if name == "cpu":
                self._running.append((time.process_time() - start) / self._threads / seconds)

    def load(self) -> Load:
        reference, change = {}, 0.0
        for name, phases in self._times.items():
            reference[name], *others = map(summarise, phases.values())
            shifts = (shift_between(reference[name], other) for other in others)
            change = max(change, reference[name].spread, *shifts)
        waiting = max(0, 1 - summarise(self._running).median)
        return Load(reference, change, waiting, change <= MOST_CHANGE and waiting <= _MOST_WAITING)


def shift_between(one: Summary, other: Summary) -> float:
    return max(one.median, other.median) / min(one.median, other.median) - 1
