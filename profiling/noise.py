"""Medians and spreads of timings, when to stop repeating, and when two of them differ."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

MIN_REPEATS = 5
# Fewer samples than this have no spread worth the name.
MIN_COMPARABLE = 3
_STEADY_ERROR = 0.005


@dataclass(frozen=True)
class Summary:
    samples: int
    median: float
    spread: float  # The interquartile range over the median.

    @property
    def error(self) -> float:
        """Half a 95% interval for the median, as a share of it: a box plot's notch."""
        return 1.57 * self.spread / math.sqrt(self.samples)


def summarise(values: Sequence[float]) -> Summary:
    low, median, high = np.percentile(values, (25, 50, 75)).tolist()
    return Summary(len(values), median, (high - low) / median if median else 0.0)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def repeat_until_steady(
    measure: Callable[[], float], seconds: float, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Sample until the median is known to 0.5% or `seconds` are up, but MIN_REPEATS at least."""
    start, values, next_check = clock(), [], 2 * MIN_REPEATS
    while True:
        values.append(measure())
        spent = clock() - start
        if spent >= seconds and len(values) >= MIN_REPEATS:
            return values
        # Not in the first quarter, because a burst of samples says nothing of slow drift.
        if spent >= seconds / 4 and len(values) >= next_check:
            if summarise(values).error <= _STEADY_ERROR:
                return values
            next_check = len(values) * 5 // 4


def count_lasting(work: Callable[[int], object], seconds: float, most: int = 2**30) -> int:
    """The count at which `work(count)` takes about `seconds`, or `most`."""
    work(1)  # Compiles.
    count = 1
    while count < most:
        # Twice, so that one stall, or memory touched for the first time, does not end the search.
        if (spent := timed(partial(work, count))) >= seconds / 2:
            spent = timed(partial(work, count))
        if spent >= seconds / 2:
            break
        count = min(most, int(count * min(16, seconds / max(spent, 1e-9))))
    return count


def best_rate(work: Callable[[int], object], seconds: float = 0.02) -> float:
    """The most that `work` counts off in a second: noise only ever lowers a ceiling."""
    count = count_lasting(work, seconds)
    return count / min(timed(partial(work, count)) for _ in range(MIN_REPEATS))


def noise_between(before: Summary, after: Summary) -> float:
    """Spreads, not errors of medians: separate runs drift apart by more than those allow."""
    return math.hypot(before.spread, after.spread)


def verdict(before: Summary, after: Summary, tolerance: float) -> str:
    """`faster` or `slower` if the times' ratio passes both the tolerance and the noise."""
    if min(before.samples, after.samples) < MIN_COMPARABLE:
        return "too few samples"
    limit = 1 + max(tolerance, noise_between(before, after))
    if after.median > before.median * limit:
        return "slower"
    return "faster" if before.median > after.median * limit else "within noise"
