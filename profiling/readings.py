"""From power samples to the energy of a window of time, or to the reason why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

# The energy counter moves every 20 to 100 ms, so a shorter window holds too few of its steps.
MIN_WINDOW_SECONDS = 1.0
_MIN_COUNTER_STEPS = 4
_AVERAGING_SECONDS = 1.0
_LONGEST_GAP_SECONDS = 0.5
_TOLERATED_DISAGREEMENT = 0.1


class Sample(NamedTuple):
    time: float  # On time.perf_counter.
    joules: float | None  # The card's running total.
    watts: float | None
    instant: bool = True  # If not, `watts` may be the mean of the last second.
    sm_mhz: int | None = None
    memory_mhz: int | None = None
    throttles: list[str] | None = None
    processes: int | None = None


@dataclass(frozen=True)
class Reading:
    """The whole card over one window. What is not known is None."""

    seconds: float
    method: str  # How `joules` was found, or why it was not.
    joules: float | None = None
    calls: int = 1
    counter_joules: float | None = None
    integrated_joules: float | None = None
    sm_mhz: float | None = None
    memory_mhz: float | None = None
    throttles: tuple[str, ...] | None = None
    other_processes: int | None = None

    @property
    def watts(self) -> float | None:
        return self.joules and self.joules / self.seconds

    @property
    def joules_per_call(self) -> float | None:
        return self.joules and self.joules / self.calls

    @property
    def warnings(self) -> list[str]:
        found = []
        if self.counter_joules and self.integrated_joules:
            difference = self.integrated_joules / self.counter_joules - 1
            if abs(difference) > _TOLERATED_DISAGREEMENT:
                found.append(f"Integrated power differs from the counter by {difference:+.0%}.")
        if self.throttles:
            found.append(f"The card was throttled: {', '.join(self.throttles)}.")
        if self.other_processes:
            found.append(f"Other processes on the card: {self.other_processes}. They count too.")
        return found


def reading_between(samples: Sequence[Sample], start: float, stop: float) -> Reading:
    seconds, inside = stop - start, [s for s in samples if start <= s.time <= stop]
    if seconds < MIN_WINDOW_SECONDS:
        return Reading(seconds, f"{seconds:.2f} s is too short for NVML, which needs a second")
    if not inside or max(inside[0].time - start, stop - inside[-1].time) > _LONGEST_GAP_SECONDS:
        return Reading(seconds, "the power samples do not cover the window")

    instant = all(s.instant for s in inside)
    # A one-second average still holds what came before the window.
    settled = inside if instant else [s for s in inside if s.time >= start + _AVERAGING_SECONDS]
    counter, integrated = (
        watts and watts * seconds for watts in (_counter_watts(inside), _mean_watts(settled))
    )
    if counter:
        method = "energy counter"
    elif integrated:
        method = f"integrated {'instant' if instant else 'averaged'} power"
    else:
        method = "the card gave neither a moving energy counter nor enough power readings"
    reading = Reading(seconds, method, counter or integrated, 1, counter, integrated)
    return _with_status(reading, inside)


def _counter_watts(samples: Sequence[Sample]) -> float | None:
    """Between the first and last moves of the counter: only just after a move is it up to date."""
    totals = [(s.time, s.joules) for s in samples if s.joules is not None]
    moves = [new for old, new in pairwise(totals) if new[1] != old[1]]
    if len(moves) < _MIN_COUNTER_STEPS or any(new[1] < old[1] for old, new in pairwise(totals)):
        return None
    (began, first), (ended, last) = moves[0], moves[-1]
    if ended - began < (samples[-1].time - samples[0].time) / 2:  # It stuck.
        return None
    return (last - first) / (ended - began)


def _mean_watts(samples: Sequence[Sample]) -> float | None:
    points = np.array([(s.time, s.watts) for s in samples if s.watts is not None])
    if len(points) < 2:
        return None
    times, watts = points.T
    span, gaps = times[-1] - times[0], np.diff([samples[0].time, *times, samples[-1].time])
    if span < MIN_WINDOW_SECONDS / 2 or gaps.max() > _LONGEST_GAP_SECONDS:
        return None
    return float(np.trapezoid(watts, times) / span)


def _with_status(reading: Reading, samples: Sequence[Sample]) -> Reading:
    sm = [s.sm_mhz for s in samples if s.sm_mhz is not None]
    memory = [s.memory_mhz for s in samples if s.memory_mhz is not None]
    throttles = [s.throttles for s in samples if s.throttles is not None]
    processes = [s.processes for s in samples if s.processes is not None]
    return replace(
        reading,
        sm_mhz=float(np.median(sm)) if sm else None,
        memory_mhz=float(np.median(memory)) if memory else None,
        throttles=tuple(sorted(set().union(*throttles))) if throttles else None,
        # Counted, because in a container NVML's process ids are not ours. One of them is us,
        # so an empty list is one that is hidden from us.
        other_processes=max(processes) - 1 if any(processes) else None,
    )
