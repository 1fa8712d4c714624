"""One kernel launch: its grid, its arguments, and those arguments as the driver takes them."""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Launch(NamedTuple):
    """`leading` is an example of the arguments that are given anew at each call."""

    kernel: Any
    grid: tuple[int, int]
    threads: int
    arguments: tuple[Any, ...]
    leading: tuple[Any, ...] = ()

    @property
    def name(self) -> str:
        return self.kernel.__name__

    def types(self) -> tuple[Any, ...]:
        """The signature, which is the same whether the arrays are on a GPU or stand in for it."""
        examples = mapped_arrays(
            lambda array: np.empty((0,) * array.ndim, array.dtype), (*self.leading, *self.arguments)
        )
        return tuple(self.kernel.typeof_pyval(example) for example in examples)


def mapped_arrays(convert: Callable[[Any], Any], value: Any) -> Any:
    """`value` with every array in it converted, through any depth of tuples."""
    if isinstance(value, tuple):
        items = [mapped_arrays(convert, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return convert(value) if getattr(value, "ndim", 0) else value


def kernel_parameters(value: Any) -> list[bytes]:
    """Flatten CuPy arrays and NumPy scalars by Numba's calling convention.

    Numba does this at every launch, which for our thirty arrays takes a quarter of a millisecond.
    """
    if isinstance(value, tuple):
        return [parameter for item in value for parameter in kernel_parameters(item)]
    if not value.ndim:
        return [value.tobytes()]
    assert value.flags.c_contiguous
    no_owner = (0, 0)
    words = (*no_owner, value.size, value.itemsize, value.data.ptr, *value.shape, *value.strides)
    return [struct.pack("q", word) for word in words]
