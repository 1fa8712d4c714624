"""Global memory, and arrays in it with the part of CuPy's interface that our host code uses."""

import itertools
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np

from topspark.emulator import memory
from topspark.errors import KernelFault
from topspark.kernels.arithmetic import Array

_JUNK = 0xA5


class Allocation:
    """The bytes and stamps behind one row of the table, which is cleared when they are freed."""

    def __init__(self, start: int, size: int, cell_bytes: int, *, initialised: bool) -> None:
        self.start, self.cell_bytes, self.initialised = start, cell_bytes, initialised
        self.bytes = np.zeros(size, np.uint8) if initialised else np.full(size, _JUNK, np.uint8)
        self.stamps = np.zeros((size // cell_bytes, 2), np.int64)

    def row(self) -> tuple[int, ...]:
        hosted = (self.bytes.ctypes.data, self.stamps.ctypes.data)
        cell_shift = self.cell_bytes.bit_length() - 1
        return self.start, len(self.bytes), *hosted, cell_shift, self.initialised


class EmulatedArray:
    """A contiguous view of an allocation."""

    def __init__(self, allocation: Allocation, values: Array) -> None:
        assert values.flags.c_contiguous
        self._allocation, self._values = allocation, values
        self._offset = values.ctypes.data - allocation.bytes.ctypes.data if values.size else 0
        # An empty CuPy array has a null pointer too.
        self.data = SimpleNamespace(ptr=allocation.start + self._offset if values.size else 0)
        self.shape, self.strides, self.flags = values.shape, values.strides, values.flags
        self.dtype, self.itemsize, self.nbytes = values.dtype, values.itemsize, values.nbytes
        self.ndim, self.size = values.ndim, values.size

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: int | slice) -> "EmulatedArray":
        return EmulatedArray(self._allocation, self._values[index])

    def view(self, dtype: Any) -> "EmulatedArray":
        return EmulatedArray(self._allocation, self._values.view(dtype))

    def reshape(self, *shape: int) -> "EmulatedArray":
        return EmulatedArray(self._allocation, self._values.reshape(*shape))

    def set(self, values: Array) -> None:
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        self._values[...] = values
        if not self._allocation.initialised:
            self._write_stamps()[:] = memory.WRITTEN_BY_HOST

    def get(self) -> Array:
        if not (self._allocation.initialised or self._write_stamps().all()):
            raise KernelFault(f"The host read a {self.shape} array that is not all written.")
        return self._values.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.get(), dtype)

    def _write_stamps(self) -> Array:
        cell = self._allocation.cell_bytes
        return self._allocation.stamps[self._offset // cell :][: self.nbytes // cell, 0]


class Memory:
    """One emulated card's memory. It makes arrays as the `cupy` module does."""

    def __init__(self) -> None:
        self.table = np.zeros(memory.SHARED_ROWS + memory.GLOBAL_ROWS, memory.ALLOCATION)
        self.clock = np.ones(memory.CLOCK_ENTRIES, np.int64)
        self._numbers = itertools.count(1)

    def empty(self, shape: Any, dtype: Any) -> EmulatedArray:
        return self._allocate(shape, np.dtype(dtype), initialised=False)

    def zeros(self, shape: Any, dtype: Any) -> EmulatedArray:
        return self._allocate(shape, np.dtype(dtype), initialised=True)

    def asarray(self, values: Any, dtype: Any = None, order: str = "C") -> EmulatedArray:
        if isinstance(values, EmulatedArray) and dtype in (None, values.dtype):
            return values
        values = np.asarray(values, dtype)
        array = self.zeros(values.shape, values.dtype)
        array.set(values)
        return array

    def _allocate(self, shape: Any, dtype: np.dtype, *, initialised: bool) -> EmulatedArray:
        # Numbers never repeat, so the address of a freed array stays out of bounds.
        for number in itertools.islice(self._numbers, memory.GLOBAL_ROWS):
            if not self.table[row := memory.SHARED_ROWS + number % memory.GLOBAL_ROWS]["start"]:
                break
        else:
            raise MemoryError(f"The emulator holds at most {memory.GLOBAL_ROWS} arrays.")
        start, size = number << memory.GLOBAL_SHIFT, int(np.prod(shape)) * dtype.itemsize
        allocation = Allocation(start, size, dtype.itemsize, initialised=initialised)
        self.table[row] = allocation.row()
        weakref.finalize(allocation, self.table.__setitem__, row, 0)
        return EmulatedArray(allocation, allocation.bytes.view(dtype).reshape(shape))
