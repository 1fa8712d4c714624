"""Runs on a Dask cluster, with one single-threaded worker for each GPU or core."""

import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

from topspark.backends.compute import Compute
from topspark.errors import TopSparkError
from topspark.sweep.validation import SweepData
from topspark.sweep.work import Batch, Finished, WorkerSetup, failed, perform

T = TypeVar("T")

CONNECT_SECONDS = 30.0


class _SetupPlugin(WorkerPlugin):
    """The scheduler hands a plugin once to every worker, also to one that joins or restarts.

    Scattered data would be lost for good with the last worker that held it.
    """

    def __init__(self, setup: WorkerSetup) -> None:
        self.held = setup


class ClusterWorkers:
    def __init__(self, client: Any, plugin: str) -> None:
        self._client, self._plugin = client, plugin

    def devices(self) -> int:
        return max(1, len(self._client.nthreads()))

    def perform(
        self, batches: Sequence[Batch], keep: Collection[str], done: Callable[[Finished], None]
    ) -> None:
        tasks = {
            self._submit(_perform_all, batch, keep, priority=-place): batch
            for place, batch in enumerate(batches)
        }
        for task in as_completed(list(tasks), loop=self._client.loop):
            batch = tasks.pop(task)  # Lets the worker free the batch's models.
            try:
                ended = task.result()
            except KilledWorker as error:  # Dask has already tried it on other workers.
                ended = [failed(run, error) for run in batch]
            for finished in ended:
                done(finished)

    def alone(self, function: Callable[..., T], *arguments: Any) -> T:
        # Always the same worker while it lives, so that timings share their hardware.
        first = sorted(self._client.nthreads())[:1] or None
        placing = {"workers": first, "allow_other_workers": bool(first)}
        return self._submit(function, *arguments, **placing).result()

    def _submit(self, function: Callable[..., Any], *arguments: Any, **placing: Any) -> Any:
        return self._client.submit(
            _with_setup, self._plugin, function, *arguments, pure=False, **placing
        )


@contextmanager
def cluster_workers(
    address: str, data: dict[str, SweepData], compute: Compute
) -> Iterator[ClusterWorkers]:
    try:
        client: Any = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TopSparkError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, "
            "and give its address as tcp://HOST:PORT."
        ) from error
    with client:
        name = f"topspark-{uuid.uuid4().hex}"
        setup = WorkerSetup(data, replace(compute, threads=1))
        client.register_plugin(_SetupPlugin(setup), name=name)
        try:
            yield ClusterWorkers(client, name)
        except CancelledError as error:
            raise TopSparkError(
                f"The scheduler at {address} was lost. Finished runs are kept: repeat the command."
            ) from error
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(name)


def _with_setup(plugin: str, function: Callable[..., T], *arguments: Any) -> T:
    holder: Any = get_worker().plugins[plugin]
    return function(holder.held, *arguments)


def _perform_all(setup: WorkerSetup, batch: Batch, keep: Collection[str]) -> list[Finished]:
    return list(perform(setup, batch, keep))
