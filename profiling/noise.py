"""The one way to time: repeat the work, take the median, and say when two medians differ."""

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


def timed(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def repeat_until_steady(
    measure: Callable[[], float],
    seconds: float,
    least: int = MIN_REPEATS,
    precision: float = _STEADY_ERROR,
) -> list[float]:
    """Take `least` samples, and more until the median is this precise or `seconds` are up."""
    start, values, next_check = time.perf_counter(), [], 2 * MIN_REPEATS
    while True:
        values.append(measure())
        spent = time.perf_counter() - start
        if spent >= seconds and len(values) >= least:
            return values
        # Not in the first quarter, because a burst of samples says nothing of slow drift.
        if spent >= seconds / 4 and len(values) >= next_check:
            if summarise(values).error < precision:
                return values
            next_check = len(values) * 5 // 4


def count_lasting(work: Callable[[int], object], seconds: float, most: int = 2**30) -> int:
    """The count at which `work(count)` takes about `seconds`, or `most`."""
    work(1)  # Compiles.
    count = 1
    while count < most:
        # Twice, so that one stall, or memory touched for the first time, does not end the search.
        if (spent := timed(work, count)) >= seconds / 2:
            spent = timed(work, count)
        if spent >= seconds / 2:
            break
        count = min(most, int(count * min(16, seconds / max(spent, 1e-9))))
    return count


def sustained_rate(
    work: Callable[[int], object], seconds: float, windows: int, most: int = 2**30
) -> Summary:
    """What `work(count)` counts off in a second, over windows that last at least `seconds`."""
    count = count_lasting(work, seconds / 4, most)
    work(count)  # Touches its memory.
    call = partial(timed, work, count)
    times = (repeat_until_steady(call, seconds, least=1, precision=0) for _ in range(windows))
    return summarise([count * len(calls) / sum(calls) for calls in times])


def best_rate(work: Callable[[int], object], seconds: float = 0.02) -> float:
    """For ceilings, which noise only ever lowers: the most that `work` counts off in a second."""
    count = count_lasting(work, seconds)
    return count / min(repeat_until_steady(partial(timed, work, count), 0))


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
