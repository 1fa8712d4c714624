"""The energy that a piece of work takes on a back end, or the reason why it is not known."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from topspark.backends.protocol import Backend
from topspark.profiling import PowerMeter, Reading

STATED = "stated-watts"
NO_SENSOR = "none: NVML meters only GPUs; state this device's power with --watts"


@dataclass
class Energy:
    joules: float | None = None
    source: str = "not measured"  # `nvml`, `stated-watts`, or why there is no figure.


def source_of(reading: Reading) -> str:
    return "nvml" if reading.joules else f"none: {reading.method}"


@contextmanager
def metered(backend: Backend, watts: float | None = None) -> Iterator[Energy]:
    """Meter the block. The figure is filled in when it ends."""
    energy = Energy(None, NO_SENSOR)
    if watts is None and (card := backend.card):
        with PowerMeter(card) as meter:
            start = time.perf_counter()
            yield energy
            reading = meter.between(start, time.perf_counter())
        energy.joules, energy.source = reading.joules, source_of(reading)
        return
    start = time.perf_counter()
    yield energy
    if watts is not None:
        energy.joules, energy.source = watts * (time.perf_counter() - start), STATED


def energy_per_call(
    backend: Backend, work: Callable[[], object], seconds: float, watts: float | None = None
) -> Energy:
    """The energy of one call of `work`, which took `seconds` and may be repeated to meter it."""
    if watts is not None:
        return Energy(watts * seconds, STATED)
    if not (card := backend.card):
        return Energy(None, NO_SENSOR)
    with PowerMeter(card) as meter:
        reading = meter.measure(work)
    return Energy(reading.joules_per_call, source_of(reading))
