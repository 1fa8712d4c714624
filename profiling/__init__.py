"""Instruments for any Numba or CuPy kernel. docs/own-kernel.md shows them in use."""

from .meter import PowerMeter
from .noise import Summary, verdict
from .readings import Reading
from .spans import Timing, time_kernel

__all__ = ["PowerMeter", "Reading", "Summary", "Timing", "time_kernel", "verdict"]
