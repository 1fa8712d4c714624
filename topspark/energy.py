"""The energy that a piece of work takes on a back end, or the reason why it is not known."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from topspark.backends.protocol import Backend
from topspark.profiling import PowerMeter, Reading

STATED = "stated-watts"
NO_SENSOR = "none: NVML meters only GPUs; state this device's power with --watts"


@dataclass
class Energy:
    joules: float | None = None
    source: str = "not measured"  # `nvml`, `stated-watts`, or why there is no figure.


def card_of(backend: Backend) -> str | None:
    """The PCI bus id or UUID of the back end's GPU. None for a CPU and for the simulator."""
    device: Any = getattr(backend, "device", None)
    if hasattr(device, "card"):
        return device.card.pci_bus_id
    if getattr(device, "type", None) == "cuda":
        import torch

        return f"GPU-{torch.cuda.get_device_properties(device).uuid}"
    return None


def source_of(reading: Reading) -> str:
    return "nvml" if reading.joules else f"none: {reading.method}"


@contextmanager
def metered(backend: Backend, watts: float | None = None) -> Iterator[Energy]:
    """Meter the block. The figure is filled in when it ends."""
    energy = Energy(None, NO_SENSOR)
    if watts is None and (card := card_of(backend)):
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
    if not (card := card_of(backend)):
        return Energy(None, NO_SENSOR)
    with PowerMeter(card) as meter:
        reading = meter.measure(work)
    return Energy(reading.joules_per_call, source_of(reading))
