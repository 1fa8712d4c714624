"""The energy that a piece of work takes on a back end, or the reason why it is not known."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from topspark.backends.protocol import Backend


@dataclass
class Energy:
    joules: float | None = None
    source: str = "not measured"  # `nvml`, `stated-watts`, or why there is no figure.


@contextmanager
def metered(backend: Backend, watts: float | None = None) -> Iterator[Energy]:
    """Meter the block. The figure is filled in when it ends."""
    energy, start = Energy(), time.perf_counter()
    yield energy
    if watts is not None:
        energy.joules, energy.source = watts * (time.perf_counter() - start), "stated-watts"
    else:
        energy.source = "none: NVML meters only GPUs; state this device's power with --watts"


def energy_per_call(
    backend: Backend, work: Callable[[], object], seconds: float, watts: float | None = None
) -> Energy:
    """The energy of one call of `work`, which took `seconds` and may be repeated to meter it."""
    if watts is not None:
        return Energy(watts * seconds, "stated-watts")
    return Energy(None, "none: NVML meters only GPUs; state this device's power with --watts")
