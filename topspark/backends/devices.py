"""What the cuda back end runs on: a GPU through CuPy, or Numba's simulator through NumPy."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from topspark.kernels.cuda.compiler import SIMULATED, cuda
from topspark.profiling.timer import EventTimer, NoTimer, Timer


class Launch(NamedTuple):
    """A kernel with its grid and arguments. `leading` is an example of those given at each call."""

    kernel: Any
    grid: tuple[int, int]
    threads: int
    arguments: tuple[Any, ...]
    leading: tuple[Any, ...] = ()

    @property
    def name(self) -> str:
        return self.kernel.__name__


def mapped_arrays(convert: Callable[[Any], Any], value: Any) -> Any:
    """`value` with every array in it converted, through any depth of tuples."""
    if isinstance(value, tuple):
        items = [mapped_arrays(convert, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return convert(value) if getattr(value, "ndim", 0) else value


@contextmanager
def _brisk_simulator(shared_array: Callable[[int, Any], Any]) -> Iterator[None]:
    """The simulator polls its threads, so each barrier waits out Python's switch interval."""
    from numba.cuda.simulator.kernelapi import FakeCUDAShared

    def one_array_per_line(self: Any, length: int, dtype: Any) -> Any:
        # The original looks and then stores, so two threads can get an array each.
        line = sys._getframe(1).f_lineno
        return self._allocations.setdefault(line, shared_array(length, dtype))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with (
            mock.patch.object(FakeCUDAShared, "array", one_array_per_line),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "overflow encountered in scalar add")  # Keys wrap.
            yield
    finally:
        sys.setswitchinterval(interval)


class Device:
    """The simulator. It starts a thread of Python for each CUDA thread, so sizes must be tiny."""

    xp: Any = np
    multiprocessors = 1
    warp = 1
    max_threads = 2

    def __init__(self) -> None:
        self._captured: list[Callable[[], None]] | None = None

    def new_timer(self) -> Timer:
        return NoTimer()

    def free_bytes(self) -> int:
        return 2**30

    def shared_array(self, length: int, dtype: Any) -> Any:
        return np.empty(length, dtype)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Copies and launches go inside this block, and have ended when it does."""
        with _brisk_simulator(self.shared_array):
            yield

    def bind(self, launch: Launch) -> Callable[..., None]:
        """Compile, and return a function of the leading arguments that launches the kernel."""

        def run(*leading: Any) -> None:
            if self._captured is not None:
                self._captured.append(partial(run, *leading))
            else:
                launch.kernel[launch.grid, launch.threads](*leading, *launch.arguments)

        return run

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        """Record launches without running them, and return a function that replays them."""
        self._captured = captured = []
        try:
            launches()
        finally:
            self._captured = None

        def replay() -> None:
            for launch in captured:
                launch()

        return replay


class Gpu(Device):
    """CuPy's current device, with a stream of our own: the default one cannot be captured."""

    warp = 32
    max_threads = 512

    def __init__(self) -> None:
        import cupy

        self.xp = cupy
        self.card = cupy.cuda.Device()
        self.multiprocessors = self.card.attributes["MultiProcessorCount"]
        self.stream = cupy.cuda.Stream(non_blocking=True)
        with cuda.gpus[self.card.id]:
            self._numba_stream = cuda.external_stream(self.stream.ptr)
        # One network is one block by design, which Numba would warn of at each launch.
        cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0

    def new_timer(self) -> Timer:
        return EventTimer()

    def free_bytes(self) -> int:
        return self.card.mem_info[0] + self.xp.get_default_memory_pool().free_bytes()

    @contextmanager
    def working(self) -> Iterator[None]:
        with self.card, cuda.gpus[self.card.id]:
            # The caller's arrays may still be being written, on the caller's stream.
            self.stream.wait_event(self.xp.cuda.get_current_stream().record())
            with self.stream:
                try:
                    yield
                finally:
                    self.stream.synchronize()

    def bind(self, launch: Launch) -> Callable[..., None]:
        arguments = mapped_arrays(partial(cuda.as_cuda_array, sync=False), launch.arguments)
        kernel = launch.kernel
        if launch.leading:
            # Launched every step, so skip the typing of its arguments. This forgoes the disk cache.
            kernel = kernel.specialize(*launch.leading, *arguments)
        else:
            kernel.compile(tuple(kernel.typeof_pyval(argument) for argument in arguments))
        configured = kernel[launch.grid, launch.threads, self._numba_stream]
        return lambda *leading: configured(*leading, *arguments)

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        self.stream.begin_capture()
        try:
            launches()
        finally:
            graph = self.stream.end_capture()
        return lambda: graph.launch(self.stream)


def default_device() -> Device:
    return Device() if SIMULATED else Gpu()
