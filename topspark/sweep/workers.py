"""Where runs are computed: the protocol, and this machine's cores or GPU."""

import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from topspark.backends.availability import usable_cores
from topspark.backends.compute import Compute
from topspark.sweep.validation import SweepData
from topspark.sweep.work import Batch, Finished, WorkerSetup, perform

T = TypeVar("T")


class Workers(Protocol):
    def devices(self) -> int:
        """How many workers share the runs."""

    def perform(
        self, batches: Sequence[Batch], keep: Collection[str], done: Callable[[Finished], None]
    ) -> None:
        """Compute the batches, roughly in order, and call `done` as each run ends."""

    def alone(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call `function(setup, *arguments)` on one thread, while nothing else of ours runs."""


class _Stopped(BaseException):
    """Not an Exception, so that it is not stored as a run's failure."""


class LocalWorkers:
    """Plain threads, since the kernels release the GIL. They share one copy of the data."""

    def __init__(self, data: dict[str, SweepData], compute: Compute) -> None:
        self._setup = WorkerSetup(data, replace(compute, threads=1))
        self._cores = compute.threads or usable_cores()

    def devices(self) -> int:
        return 1

    def perform(
        self, batches: Sequence[Batch], keep: Collection[str], done: Callable[[Finished], None]
    ) -> None:
        backend = self._setup.compute.open()
        threads = max(1, min(self._cores, len(batches)))
        if not (backend.threads and backend.own_kernels):  # A GPU, or PyTorch's own threads.
            threads = 1
        compute = replace(self._setup.compute, threads=self._cores // threads)
        stopping, one_at_a_time = threading.Event(), threading.Lock()

        def stop_if_told(stage: str, images: int, total: int) -> None:
            if stopping.is_set():
                raise _Stopped

        def serve(batch: Batch) -> None:
            for finished in perform(
                WorkerSetup(self._setup.data, compute), batch, keep, stop_if_told
            ):
                with one_at_a_time:
                    done(finished)

        pool = ThreadPoolExecutor(threads)
        try:
            for task in as_completed([pool.submit(serve, batch) for batch in batches]):
                task.result()
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)

    def alone(self, function: Callable[..., T], *arguments: Any) -> T:
        return function(self._setup, *arguments)
