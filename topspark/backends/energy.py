"""The energy that a piece of work takes on a back end, or the reason why it is not known."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from topspark.backends.protocol import Backend
from topspark.errors import TopSparkError
from topspark.profiling import PowerMeter, Reading

STATED = "stated-watts"
NO_SENSOR = "none: NVML meters only GPUs; state this device's power with --watts"


@dataclass
class Energy:
    joules: float | None = None
    source: str = "not measured"  # `nvml`, `stated-watts`, or why there is no figure.


def source_of(reading: Reading) -> str:
    return "nvml" if reading.joules else f"none: {reading.method}"


def require_watts(watts: float | None) -> None:
    if watts is not None and not 0 < watts < math.inf:
        raise TopSparkError(f"--watts must be a positive number, not {watts}.")


def _without_sensor(backend: Backend, seconds: float, watts: float | None) -> Energy | None:
    """None where the card's sensor has the answer."""
    require_watts(watts)
    if backend.why_untimed:
        return Energy(None, f"none: {backend.why_untimed}")
    if watts is not None:
        return Energy(watts * seconds, STATED)
    return None if backend.card else Energy(None, NO_SENSOR)


@contextmanager
def metered(backend: Backend, watts: float | None = None) -> Iterator[Energy]:
    """Meter the block. The figure is filled in when it ends."""
    if energy := _without_sensor(backend, 1, watts):
        start = time.perf_counter()
        yield energy
        if energy.joules:
            energy.joules *= time.perf_counter() - start
        return
    assert backend.card
    with PowerMeter(backend.card) as meter:
        energy, start = Energy(), time.perf_counter()
        yield energy
        reading = meter.between(start, time.perf_counter())
    energy.joules, energy.source = reading.joules, source_of(reading)


def energy_per_call(
    backend: Backend, work: Callable[[], object], seconds: float, watts: float | None = None
) -> Energy:
    """The energy of one call of `work`, which took `seconds` and may be repeated to meter it."""
    if energy := _without_sensor(backend, seconds, watts):
        return energy
    assert backend.card
    with PowerMeter(backend.card) as meter:
        reading = meter.measure(work)
    return Energy(reading.joules_per_call, source_of(reading))
