"""What the cuda back end runs on: a GPU through CuPy, or Numba's simulator through NumPy."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

from topspark.backends.launch import Launch, kernel_parameters
from topspark.kernels.cuda.compiler import SIMULATED, cuda
from topspark.profiling.timer import EventTimer, NoTimer, Timer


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

    backend_name = "cuda"
    why_untimed: str | None = "the CUDA simulator's times and energy mean nothing"
    bus_id: str | None = None
    card_name: str | None = None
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
        captured: list[Callable[[], None]] = []
        self._captured = captured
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

    why_untimed = None
    warp = 32
    max_threads = 512

    def __init__(self) -> None:
        import cupy
        from cuda import core

        self.xp = cupy
        self.card = cupy.cuda.Device()
        self.multiprocessors = self.card.attributes["MultiProcessorCount"]
        self.bus_id = self.card.pci_bus_id
        self.card_name = cupy.cuda.runtime.getDeviceProperties(self.card.id)["name"].decode()
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self._core = core
        with cuda.gpus[self.card.id]:
            self._launch_stream = core.Stream.from_handle(self.stream.ptr)
        self._functions: dict[Any, Any] = {}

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
        if launch.kernel not in self._functions:
            compiled = launch.kernel.compile(launch.types())
            compiled.bind()  # Loads it now, and not inside the first timed launch.
            self._functions[launch.kernel] = compiled.library.get_cufunc().kernel
        config = self._core.LaunchConfig(grid=launch.grid, block=launch.threads)
        start = partial(
            self._core.launch, self._launch_stream, config, self._functions[launch.kernel]
        )
        parameters = kernel_parameters(launch.arguments)

        def run(*leading: Any, _keeps_arrays_alive: Launch = launch) -> None:
            start(*kernel_parameters(leading), *parameters)

        return run

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        self.stream.begin_capture()
        try:
            launches()
        finally:
            graph = self.stream.end_capture()
        return lambda: graph.launch(self.stream)


def default_device() -> Device:
    return Device() if SIMULATED else Gpu()
