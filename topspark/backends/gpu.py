"""A real card. CuPy holds its memory and streams, and the driver loads and launches our code.

That code is ptxas's assembly of the very PTX that the emulator checks.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from topspark.backends.devices import Device
from topspark.backends.launch import Launch, kernel_parameters
from topspark.backends.offline import compile_cubin
from topspark.errors import TopSparkError
from topspark.profiling.timer import EventTimer, Timer

_FORKED = (
    "CUDA cannot be used after a fork. Start processes with multiprocessing's `spawn` method, "
    "or use the cpu back end."
)


class Gpu(Device):
    """CuPy's current device, with streams of our own: the default one cannot be captured."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._functions: dict[Any, Any] = {}
        with _explained():
            import cupy
            from cuda.bindings import driver

            self.xp, self._driver = cupy, driver
            self.card = cupy.cuda.Device()
            self.bus_id = self.card.pci_bus_id
            self.card_name = cupy.cuda.runtime.getDeviceProperties(self.card.id)["name"].decode()
            self.capability = divmod(int(self.card.compute_capability), 10)
            self.multiprocessors = self.card.attributes["MultiProcessorCount"]
            self.stream = cupy.cuda.Stream(non_blocking=True)
            self._uploads = cupy.cuda.Stream(non_blocking=True)

    def new_timer(self) -> Timer:
        return EventTimer()

    def free_bytes(self) -> int:
        return self.card.mem_info[0] + self.xp.get_default_memory_pool().free_bytes()

    @contextmanager
    def working(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise TopSparkError(_FORKED)
        with _explained(), self.card:
            # The caller's arrays may still be being written, on the caller's stream. This call
            # also makes the card's context current, in a thread that has not used it yet.
            self.stream.wait_event(self.xp.cuda.get_current_stream().record())
            with self.stream:
                try:
                    yield
                finally:
                    self.wait()

    def wait(self) -> None:
        self.stream.synchronize()

    def upload_ahead(self, values: Any) -> Any:
        if not isinstance(values, np.ndarray):
            return super().upload_ahead(values)
        with self._uploads:  # CuPy copies through its pool of pinned memory, and does not wait.
            uploaded = super().upload_ahead(values)
        self.stream.wait_event(self._uploads.record())
        return uploaded

    def starter(self, launch: Launch) -> Callable[..., None]:
        function, stream = self._function(launch), self._driver.CUstream(self.stream.ptr)
        # The driver takes a list of pointers, and has copied the values when it returns.
        packed = kernel_parameters((*launch.leading, *launch.arguments))
        values = np.array([int.from_bytes(value, "little") for value in packed], np.uint64)
        pointers = values.ctypes.data + 8 * np.arange(len(values), dtype=np.int64)
        sizes = (*launch.grid, 1, launch.threads, 1, 1)

        def start(*leading: Any) -> None:
            for k, value in enumerate(kernel_parameters(leading)):
                values[k] = int.from_bytes(value, "little")
            # Naming `launch` here keeps its arrays alive.
            self._call(
                "cuLaunchKernel", launch.name, function, *sizes, 0, stream, pointers.ctypes.data, 0
            )

        return start

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        self.stream.begin_capture()
        try:
            launches()
        finally:
            graph = self.stream.end_capture()
        return lambda: graph.launch(self.stream)

    def as_loaded(self, launch: Launch) -> dict[str, Any]:
        """The driver's own figures for a kernel."""
        kinds, name = self._driver.CUfunction_attribute, launch.name
        wanted = {
            "registers": kinds.CU_FUNC_ATTRIBUTE_NUM_REGS,
            "shared_bytes": kinds.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
            "local_bytes": kinds.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
        }
        with self.working():
            function = self._function(launch)
            found = {
                k: self._call("cuFuncGetAttribute", name, v, function) for k, v in wanted.items()
            }
            blocks = self._call(
                "cuOccupancyMaxActiveBlocksPerMultiprocessor", name, function, launch.threads, 0
            )
        most = self.card.attributes["MaxThreadsPerMultiProcessor"]
        return found | {"occupancy": blocks * launch.threads / most}

    def _function(self, launch: Launch) -> Any:
        if launch.kernel not in self._functions:
            name, cubin = launch.name, compile_cubin(launch, self.capability)
            module = self._call("cuModuleLoadData", name, cubin)
            found = self._call("cuModuleGetFunction", name, module, name.encode())
            self._functions[launch.kernel] = found
        return self._functions[launch.kernel]

    def _call(self, routine: str, kernel: str, *arguments: Any) -> Any:
        status, *results = getattr(self._driver, routine)(*arguments)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise RuntimeError(f"{routine} gave {status.name} for {kernel}")
        return results[0] if results else None


@contextmanager
def _explained() -> Iterator[None]:
    """CuPy, the driver and the compilers raise these for a busy, full or unsupported card."""
    try:
        yield
    except (RuntimeError, MemoryError, ImportError, OSError) as error:
        cause = " ".join(str(error).split())[:200]
        if "InitializationError" in cause:
            raise TopSparkError(_FORKED) from error
        raise TopSparkError(f"The GPU failed ({cause}). Use --backend cpu.") from error
