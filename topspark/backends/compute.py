"""Where a job runs: the user's options, and the choice that `auto` makes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from topspark.backends.availability import missing_backends, simulating, usable_cores, why_no_cuda
from topspark.backends.guarded import GuardedBackend, fault_note
from topspark.backends.protocol import Backend
from topspark.data.arrays import Array, namespace
from topspark.errors import TopSparkError
from topspark.kernels.cache import Entry, source_folders
from topspark.model import Network
from topspark.names import BACKENDS, CUDA_BACKENDS, VARIANTS
from topspark.profiling.noise import count_lasting, timed

# A job that the CPU ends before CUDA has started stays there.
_COMPILED_START_SECONDS, _COLD_START_SECONDS = 3.0, 20.0
_TRIAL_SECONDS = 0.05
_IDLE = "The GPU stays idle, as the CPU ends this job sooner. --backend cuda times and meters it."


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
        if self.variant and self.backend not in ("auto", *CUDA_BACKENDS):
            raise TopSparkError(
                "Only cuda and emulator have variants. Drop --variant or --backend."
            )
        if any(count is not None and count < 1 for count in (self.threads, self.batch_size)):
            raise TopSparkError("threads and batch_size must be at least 1.")

    def always_cpu(self) -> bool:
        """Whether every job would run on the `cpu` back end."""
        if self.backend != "auto" or self.variant:
            return self.backend == "cpu"
        return simulating() or bool(why_no_cuda())

    def open(self, job: Job | None = None) -> Backend:
        """With no job to weigh, `auto` takes a GPU if there is one."""
        if self.backend != "auto":
            return self._open(self.backend)
        if self.variant:
            return self._open("cuda")
        cpu = self._open("cpu")
        if self.always_cpu():
            return cpu
        try:
            if gpu := self._gpu_if_faster(cpu, job):
                return gpu
            cpu.notes = (_IDLE,)
        except Exception as error:  # Whatever is wrong with the card, the CPU can do the job.
            cpu.notes = (fault_note(error),)
        return cpu

    def _gpu_if_faster(self, cpu: Backend, job: Job | None) -> Backend | None:
        if job is None or namespace(job.images) is not np:
            return GuardedBackend(self._open("cuda"), cpu)
        ran_before = Entry(source_folders("cuda"), "started", job.network.weights.shape)
        start = _COLD_START_SECONDS if ran_before.read() is None else _COMPILED_START_SECONDS
        if (cpu_seconds := expected_seconds(cpu, job)) < start:
            return None
        gpu = self._open("cuda")
        gpu_seconds = expected_seconds(gpu, job)
        ran_before.write(b"")
        return GuardedBackend(gpu, cpu) if gpu_seconds < cpu_seconds else None

    def _open(self, name: str) -> Backend:
        threads = self.threads or usable_cores()
        if name == "cpu":
            from topspark.backends.cpu import CpuBackend

            return CpuBackend(threads, self.batch_size)
        if reason := missing_backends().get(name):
            raise TopSparkError(reason)
        if name == "torch":
            from topspark.backends.pytorch import TorchBackend

            return TorchBackend(threads, self.batch_size)
        from topspark.backends.cuda import CudaBackend

        device = None
        if name == "emulator":
            from topspark.backends.emulated import Emulator

            device = Emulator()
        return CudaBackend(self.variant or VARIANTS[-1], self.batch_size, device)


def expected_seconds(backend: Backend, job: Job) -> float:
    """Time a slice of the job on a copy of the network, and scale up."""
    engine = backend.load([job.network])

    def train(count: int) -> None:
        engine.train(job.images, np.arange(count)[None] % len(job.images), 0)

    def infer(count: int) -> None:
        engine.infer(job.images[np.arange(count) % len(job.images)], None)

    def scaled(work: Callable[[int], None], total: int) -> float:
        count = count_lasting(work, _TRIAL_SECONDS, total)
        return timed(partial(work, count)) * total / count

    parts = ((train, job.presentations), (infer, job.inferences))
    seconds = sum(scaled(work, total) for work, total in parts if total)
    backend.timer.reset()
    return seconds
