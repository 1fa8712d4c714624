"""What lets one Python function give the same bits on the CPU, on a GPU and in the simulator.

Numba widens silently (`float32 * 0.9` is float64, `uint32 ^ uint32` is 64-bit), so the rules
use typed constants and cast every integer result.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numba.extending import overload, register_jitable
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Float: TypeAlias = np.float32
Int: TypeAlias = Any  # A Python or NumPy integer of any width.
Function = TypeVar("Function", bound=Callable[..., Any])

ZERO = np.float32(0)
ONE = np.float32(1)

# Marks a function that every target compiles for itself and that plain Python can still call.
rule = register_jitable


def primitive(function: Function) -> Function:
    """Like `rule`, but for the CPU alone: `cuda/compiler.py` names the GPU's instruction."""
    options = {"error_model": "numpy"}  # A check for zero would stop a loop from vectorising.
    overload(function, target="cpu", strict=False, jit_options=options)(lambda *_: function)
    return function


@primitive
def mul(a: Float, b: Float) -> Float:
    """A product that is rounded before it is added to anything.

    A GPU would contract `a * b + c` into one fused multiply-add, which rounds once where the
    CPU rounds twice.
    """
    return a * b


@primitive
def divide(a: Float, b: Float) -> Float:
    return a / b


@primitive
def nearest_integer(x: Float) -> np.int32:
    """Round half to even."""
    return np.int32(np.rint(x))


@primitive
def root(x: Float) -> Float:
    """NaN below 0."""
    return np.sqrt(x)


def round_up(value: int, multiple: int) -> int:
    """For sizes that the host works out. Kernels do not call it."""
    return -(-value // multiple) * multiple
