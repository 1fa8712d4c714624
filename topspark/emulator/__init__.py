"""Runs compiled PTX on the CPU, checks every access and barrier, and counts what it ran.

docs/emulator.md says what is checked and what is counted.
"""

from topspark.emulator.arrays import EmulatedArray, Memory
from topspark.emulator.program import COUNTS, Program

__all__ = ["COUNTS", "EmulatedArray", "Memory", "Program"]
