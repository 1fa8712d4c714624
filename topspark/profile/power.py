"""Joules per image and per kernel: metered, from a stated power, or absent with the reason."""

from dataclasses import dataclass

from topspark.backends.energy import NO_SENSOR, STATED, source_of
from topspark.profile.kernel_times import KernelProfile
from topspark.profiling import Reading


@dataclass(frozen=True)
class EnergyProfile:
    source: str = NO_SENSOR
    joules_per_image: float | None = None
    above_idle_joules_per_image: float | None = None
    watts: float | None = None
    idle_watts: float | None = None
    kernel_method: str | None = None
    busy: Reading | None = None
    idle: Reading | None = None


def stated_energy(watts: float, seconds: float, kernels: list[KernelProfile]) -> EnergyProfile:
    """`seconds` is the wall time per image. Fills in the kernels' joules."""
    for kernel in kernels:
        kernel.joules_per_image = watts * kernel.per_image.median if kernel.per_image else None
    return EnergyProfile(STATED, watts * seconds, None, watts, None, "stated watts x its time")


def metered_energy(
    busy: Reading, idle: Reading, images: int, kernels: list[KernelProfile]
) -> EnergyProfile:
    """`images` is the number in each call of the busy window. Fills in the kernels' joules.

    No sensor resolves a kernel of microseconds, and one that changes state cannot be replayed
    alone, so the window's energy is divided among them.
    """
    if not (busy.joules_per_call and busy.watts):
        return EnergyProfile(source_of(busy), idle_watts=idle.watts, busy=busy, idle=idle)
    total, above, method = busy.joules_per_call / images, None, None
    if idle.watts:
        above = total * (1 - idle.watts / busy.watts)
        method = "idle power x its time, plus its time's share of the energy above idle"
        for kernel in kernels:
            assert kernel.per_image
            assert kernel.share is not None
            kernel.joules_per_image = idle.watts * kernel.per_image.median + above * kernel.share
    return EnergyProfile("nvml", total, above, busy.watts, idle.watts, method, busy, idle)
