"""The `cpu` back end: Numba kernels on plain threads, over images or over networks."""

import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from topspark.backends import cpu_helpers
from topspark.backends.protocol import NO_TRACE, Backend, Responses, Trace
from topspark.data.arrays import Array, to_host
from topspark.kernels.buffers import PREDICTION, SPIKES, STEPS
from topspark.kernels.cpu.ordering import regrouped
from topspark.kernels.cpu.tasks import LOAD, SHOW, UNUSED, run
from topspark.kernels.cpu.workspace import (
    EFFORTS,
    EVENTS,
    STAGES,
    Net,
    Request,
    Settings,
    Workspace,
    new_net,
    new_request,
    new_settings,
    new_workspace,
)
from topspark.limits import MAX_CLASSES
from topspark.model import Network
from topspark.model.packing import packed_constants
from topspark.model.parameters import Parameters
from topspark.model.readout import Readout
from topspark.profiling.timer import HostTimer, Timer

# Neuron updates per task: about a millisecond, which hides the cost of handing one out.
_TASK_UPDATES = 10_000_000
# Regrouping takes as long as a thousand images, so it never delays a call on a few.
_REGROUP_IMAGES, _REGROUP_CALL_IMAGES = 4096, 64

_LEARN, _WATCH = new_request(learns=1), new_request()


class CpuBackend(Backend):
    name = "cpu"
    variant = "tiled"

    def __init__(
        self, threads: int, batch_size: int | None = None, *, time_stages: bool = False
    ) -> None:
        self.threads: int = threads
        self.networks_at_once = threads
        self.batch_size = batch_size
        self.time_stages = time_stages
        self.timer: Timer = HostTimer()
        self._pools: dict[int, ThreadPoolExecutor] = {}  # By process: a fork leaves threads behind.

    def load(self, networks: Sequence[Network]) -> "CpuEngine":
        return CpuEngine(self, networks)

    def submit(self, work: Callable[..., None], *arguments: Any) -> Future[None]:
        process = os.getpid()
        if process not in self._pools:
            self._pools.setdefault(process, ThreadPoolExecutor(self.threads))
        return self._pools[process].submit(work, *arguments)

    def share_out(self, tasks: int, work: Callable[[int, int], None]) -> None:
        """Call `work(thread, task)` for every task. A thread takes the next when it is free."""
        queue, stopping = itertools.count(), False

        def serve(thread: int) -> None:
            while not stopping and (task := next(queue)) < tasks:
                work(thread, task)

        others = [self.submit(serve, thread) for thread in range(1, min(self.threads, tasks))]
        try:
            serve(0)
        finally:
            stopping = True  # After Ctrl-C too, no thread may go on using the engine.
            for other in others:
                if not other.cancel():
                    other.result()


class CpuEngine:
    def __init__(self, backend: CpuBackend, networks: Sequence[Network]) -> None:
        self._backend = backend
        self._parameters = [network.parameters for network in networks]
        self._spaces: dict[int, Workspace] = {}
        self._helpers = cpu_helpers.Helpers(backend.threads, backend.submit)
        self._settings = list(map(_settings, self._parameters))
        self._voting: tuple[Readout | None, Request] = (None, _WATCH)
        self._neurons, self._inputs = networks[0].weights.shape
        self._nets = [
            self._with_synapses(new_net(weights, thetas)) for _, weights, thetas, _ in networks
        ]
        self._learned, self._inferred, self._regrouped_at = 0, 0, -_REGROUP_IMAGES

    def train(
        self, images: Array, orders: Array, first_presentation: int, trace: Trace = NO_TRACE
    ) -> None:
        images, orders = self._images(images), _plain(orders, np.int64)
        if orders.size and orders.view(np.uint64).max() >= len(images):
            raise IndexError(f"The order names an image that is not among the {len(images):,}.")
        recording = _LEARN if trace is NO_TRACE else new_request(learns=1, **_recording(trace))

        def train_one(thread: int, k: int) -> None:
            request = recording if k == 0 else _LEARN
            self._learn(thread, k, request, images, orders[k], first_presentation)

        with self._backend.timer.span("cpu_train"):
            self._regroup_if_due(orders.shape[1])
            self._learned += orders.shape[1]
            c, count = self._settings[0], orders.shape[1]
            if trace is not NO_TRACE or not self.helpers_for(count):
                self._backend.share_out(len(self._nets), train_one)
                return
            size = cpu_helpers.STEPS_AT_ONCE // int(c.timesteps)
            for start in range(0, count, size):
                work = images, orders[0, start : start + size], first_presentation + start
                with self._helpers.guessing(c, self._nets[0], *work) as request:
                    self._learn(0, 0, request, *work)

    def label(self, images: Array, labels: Array, classes: int) -> Array:
        shape, labels = (self._neurons, classes), _plain(labels, np.int32)
        requests: dict[int, Request] = {}  # Totals for each thread, so that none needs atomics.

        def request_of(thread: int) -> Request:
            if thread not in requests:
                totals = np.zeros(shape, np.int64)
                requests[thread] = new_request(label_classes=classes, labels=labels, totals=totals)
            return requests[thread]

        with self._backend.timer.span("cpu_label"):
            self._show(self._images(images), request_of)
        return sum((request.totals for request in requests.values()), np.zeros(shape, np.int64))

    def infer(self, images: Array, readout: Readout | None, trace: Trace = NO_TRACE) -> Responses:
        if trace is not NO_TRACE:
            request = new_request(**_voting(readout), **_recording(trace))
        else:
            if readout is not self._voting[0]:
                self._voting = readout, new_request(**_voting(readout))
            request = self._voting[1]
        images = self._images(images)
        with self._backend.timer.span("cpu_infer"):
            if len(images) == 1:  # Sharing it out would take as long as showing it.
                answers = np.empty((1, 3), np.int32)
                self._run(0, 0, request, images, UNUSED, answers, 0, 1, 0)
            else:
                answers = self._show(images, lambda _: request)
        return Responses(answers[:, PREDICTION], answers[:, SPIKES], answers[:, STEPS])

    def retune(self, parameters: Parameters, thetas: Array) -> None:
        net = self._nets[0]
        self._settings[0] = _settings(parameters)
        net.thetas[: net.neurons], self._parameters[0] = thetas[net.names], parameters

    def networks(self) -> list[Network]:
        return [self._network(k) for k in range(len(self._nets))]

    def helpers_for(self, images: int) -> int:
        """The threads that would help with a call that learns from so many images."""
        timesteps = self._parameters[0].timesteps
        return self._helpers.useful(self._neurons, timesteps, images) if len(self._nets) == 1 else 0

    def counted_work(self) -> dict[str, int]:
        """Events since loading. Back ends agree, so these hold for the others too."""
        return dict(zip(EVENTS, self._total("counts"), strict=False))

    def effort(self) -> dict[str, int]:
        """What the kernel did since loading, helpers aside. It skips what cannot change a spike."""
        return dict(zip(EFFORTS, self._total("counts")[len(EVENTS) :], strict=True))

    def stage_ticks(self) -> dict[str, int]:
        """Ticks of `simd.clock_ticks` since loading, over all threads. Needs `time_stages`."""
        return dict(zip(STAGES, self._total("ticks"), strict=False))

    def _images(self, images: Array) -> Array:
        if images.shape[1:] != (self._inputs,):
            raise ValueError(f"The network has {self._inputs} inputs, not {images.shape[1:]}.")
        return _plain(images, np.uint8)

    def _network(self, k: int) -> Network:
        net = self._nets[k]
        weights = np.ascontiguousarray(net.weights[net.numbers, : net.inputs])
        return Network(self._parameters[k], weights, net.thetas[net.numbers])

    def _with_synapses(self, net: Net) -> Net:
        tables = self._settings[0].table, net.table, _WATCH.table, self._space(0).table
        run.call(LOAD, *tables, UNUSED, UNUSED, UNUSED, 0, 0, 0, 0)
        return net

    def _regroup_if_due(self, images: int) -> None:
        """Once enough images have come to repay it, and again whenever learning has quadrupled."""
        if (
            images >= _REGROUP_CALL_IMAGES
            and self._learned + self._inferred >= _REGROUP_IMAGES
            and self._learned >= 4 * self._regrouped_at + _REGROUP_IMAGES
        ):
            self._regrouped_at = self._learned
            for k, net in enumerate(self._nets):  # Each is swapped in whole, in case of Ctrl-C.
                self._nets[k] = self._with_synapses(regrouped(net))

    def _total(self, name: str) -> list[int]:
        return np.sum([getattr(space, name) for space in self._spaces.values()], axis=0).tolist()

    def _space(self, thread: int) -> Workspace:
        if thread not in self._spaces:
            timed = self._backend.time_stages
            self._spaces[thread] = new_workspace(
                self._neurons, self._inputs, MAX_CLASSES, timed=timed
            )
        return self._spaces[thread]

    def _show(self, images: Array, request_of: Callable[[int], Request]) -> Array:
        count = len(images)
        answers = np.empty((count, 3), np.int32)
        self._inferred += count
        self._regroup_if_due(count)
        updates = max(self._neurons, 256) * self._parameters[0].timesteps
        size = self._backend.batch_size or max(1, _TASK_UPDATES // updates)

        def show_some(thread: int, task: int) -> None:
            start, stop = task * size, min((task + 1) * size, count)
            self._run(thread, 0, request_of(thread), images, UNUSED, answers, start, stop, 0)

        self._backend.share_out(-(-count // size), show_some)
        return answers

    def _learn(
        self, thread: int, k: int, request: Request, images: Array, order: Array, first: int
    ) -> None:
        self._run(thread, k, request, images, order, UNUSED, 0, len(order), first)

    def _run(self, thread: int, k: int, request: Request, *work: Any) -> None:
        c, net, space = self._settings[k], self._nets[k], self._space(thread)
        run.call(SHOW, c.table, net.table, request.table, space.table, *work, 0)


@lru_cache(maxsize=256)
def _settings(parameters: Parameters) -> Settings:
    return new_settings(*packed_constants(parameters))


def _voting(readout: Readout | None) -> dict[str, Any]:
    if readout is None:
        return {}
    return {
        "classes": len(readout.divisors),
        "votes": _plain(readout.votes, np.int32),
        "divisors": _plain(readout.divisors, np.float32),
        "exit_lead": np.array([readout.exit_lead], np.float32),
    }


def _recording(trace: Trace) -> dict[str, Any]:
    return trace._asdict() | {
        "records_winners": len(trace.winners),
        "records_potentials": len(trace.potentials),
        "records_traces": len(trace.pre_traces),
    }


def _plain(array: Array, dtype: type) -> Array:
    """The kernel takes an array's address, and trusts its layout."""
    return np.ascontiguousarray(array if type(array) is np.ndarray else to_host(array), dtype)
