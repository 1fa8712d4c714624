"""Numba's simulator, which runs the kernels' Python source, so that pdb can stop in it."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np

from topspark.backends.devices import Device
from topspark.backends.launch import Launch
from topspark.data.arrays import Array


class CudaSimulator(Device):
    """It starts a thread of Python for each CUDA thread, so sizes must be tiny."""

    why_untimed = "the CUDA simulator's times and energy mean nothing"
    xp = np
    multiprocessors = 1
    warp = 1
    max_threads = 2

    @contextmanager
    def working(self) -> Iterator[None]:
        from numba.cuda.simulator.kernelapi import FakeCUDAShared

        # The simulator polls its threads, so each barrier waits out Python's switch interval.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)
        try:
            with (
                mock.patch.object(FakeCUDAShared, "array", _one_array_per_line),
                warnings.catch_warnings(),
            ):
                warnings.filterwarnings("ignore", "overflow encountered in scalar")  # Keys wrap.
                yield
        finally:
            sys.setswitchinterval(interval)

    def write(self, target: Any, values: Array) -> None:
        target[...] = values

    def starter(self, launch: Launch) -> Callable[..., None]:
        configured = launch.kernel[launch.grid, launch.threads]
        return lambda *leading: configured(*leading, *launch.arguments)


def _one_array_per_line(self: Any, shape: Any, dtype: Any, alignment: int | None = None) -> Any:
    # The original looks and then stores, so two threads can get an array each.
    caller = sys._getframe(1)
    return self._allocations.setdefault((caller.f_code, caller.f_lineno), np.empty(shape, dtype))
