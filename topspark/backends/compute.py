"""Where a job runs: the user's options, and the choice that `auto` makes."""

import ctypes
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import psutil

from topspark.backends.protocol import Backend, Engine
from topspark.data.arrays import Array
from topspark.errors import TopSparkError, import_extra
from topspark.model import Network
from topspark.names import BACKENDS, VARIANTS

# Starting CUDA takes seconds, so a job that the CPU ends sooner than this stays there.
_CUDA_START_SECONDS = 3.0
_TRIAL_SECONDS = 0.05


class Job(NamedTuple):
    """What `auto` needs to know of the work ahead."""

    network: Network
    images: Array
    presentations: int = 0
    inferences: int = 0


@dataclass(frozen=True)
class Compute:
    """How to run. No field changes a result."""

    backend: str = "auto"
    variant: str | None = None
    threads: int | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise TopSparkError(f"backend must be one of {', '.join(BACKENDS)}.")
        if self.variant not in (None, *VARIANTS):
            raise TopSparkError(f"variant must be one of {', '.join(VARIANTS)}.")
        if self.variant and self.backend not in ("auto", "cuda"):
            raise TopSparkError("Only the cuda back end has variants. Drop --variant or --backend.")
        if any(count is not None and count < 1 for count in (self.threads, self.batch_size)):
            raise TopSparkError("threads and batch_size must be at least 1.")

    def open(self, job: Job | None = None) -> Backend:
        """With no job to weigh, `auto` takes a GPU if there is one."""
        if self.backend != "auto":
            return self._open(self.backend)
        if self.variant:
            return self._open("cuda")
        if simulating() or why_no_cuda():
            return self._open("cpu")
        if job is None or not isinstance(job.images, np.ndarray):
            return self._open("cuda")
        cpu = self._open("cpu")
        cpu_seconds = expected_seconds(cpu, job)
        if cpu_seconds < _CUDA_START_SECONDS:
            return cpu
        cuda = self._open("cuda")
        return cuda if expected_seconds(cuda, job) < cpu_seconds else cpu

    def _open(self, name: str) -> Backend:
        threads = self.threads or usable_cores()
        if name == "cpu":
            from topspark.backends.cpu import CpuBackend

            return CpuBackend(threads, self.batch_size)
        if name == "torch":
            import_extra("torch", "torch", "The torch back end")
            from topspark.backends.pytorch import TorchBackend

            return TorchBackend(threads, self.batch_size)
        if reason := why_no_cuda():
            raise TopSparkError(reason)
        from topspark.backends.cuda import CudaBackend

        return CudaBackend(self.variant or VARIANTS[-1], self.batch_size)


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return psutil.cpu_count() or 1


def simulating() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"


@cache
def why_no_cuda() -> str | None:
    """What stops the cuda back end here, and what to install. Imports no CUDA package."""
    reasons = []
    if not (find_spec("numba_cuda") and find_spec("cupy")):
        reasons.append("the cuda extra (in the checkout: pip install '.[cuda]')")
    if not simulating() and not _driver_has_a_gpu():
        reasons.append("an NVIDIA GPU with a driver for CUDA 13 (release 580 or later)")
    if not reasons:
        return None
    return f"The cuda back end needs {' and '.join(reasons)}. Or use --backend cpu."


def missing_backends() -> dict[str, str]:
    """Those that cannot run here, with what each needs."""
    reasons = {"cuda": why_no_cuda()}
    if not find_spec("torch"):
        reasons["torch"] = "The torch back end needs its extra: pip install '.[torch]'."
    return {name: reason for name, reason in reasons.items() if reason}


def _driver_has_a_gpu() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value >= 13_000 and driver.cuInit(0) == 0  # cuInit fails with no device.


def expected_seconds(backend: Backend, job: Job) -> float:
    """Time a slice of the job on a copy of the network, and scale up."""
    engine: Engine = backend.load([job.network])

    def train(count: int) -> None:
        engine.train(job.images, np.arange(count)[None] % len(job.images), 0)

    def infer(count: int) -> None:
        engine.infer(job.images[np.arange(count) % len(job.images)], None)

    seconds = _scaled_trial(train, job.presentations) + _scaled_trial(infer, job.inferences)
    backend.timer.reset()
    return seconds


def _scaled_trial(work: Callable[[int], None], total: int) -> float:
    if not total:
        return 0.0
    work(1)  # Compiles.
    count = 1
    while True:
        count = min(4 * count, total)
        start = time.perf_counter()
        work(count)
        seconds = time.perf_counter() - start
        if seconds > _TRIAL_SECONDS or count == total:
            return seconds * total / count
