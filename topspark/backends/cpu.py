"""The `cpu` back end: Numba kernels on plain threads, over images or over networks."""

import itertools
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from topspark.backends.protocol import NO_TRACE, Backend, Responses, Trace
from topspark.data.arrays import Array, to_host
from topspark.kernels.buffers import PREDICTION, SPIKES, STEPS
from topspark.kernels.cpu.guesses import NO_GUESS
from topspark.kernels.cpu.memory import aligned_zeros
from topspark.kernels.cpu.ordering import regrouped
from topspark.kernels.cpu.tasks import GUESS, LOAD, SHOW, run
from topspark.kernels.cpu.workspace import (
    EFFORTS,
    EVENTS,
    STAGES,
    Net,
    Request,
    Workspace,
    new_net,
    new_request,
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
# Guesses pay where most neurons take no part in checking one, and in a call that lasts.
_HELPED_NEURONS, _HELPED_IMAGE_UPDATES, _HELPED_CALL_UPDATES = 256, 40_000, 10_000_000
_MOST_HELPERS = 3
_HELPED_STEPS = 2**20  # In one call of the kernel. Each takes 8 bytes.
_SHORTEST_NAP, _LONGEST_NAP = 0.0005, 0.016
# Regrouping takes as long as a thousand images, so it never delays a call on a few.
_REGROUP_IMAGES, _REGROUP_CALL_IMAGES = 4096, 64

_UNUSED = np.zeros(0, np.int64)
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
        self._helpers_spaces: list[Workspace] = []
        self._voting: tuple[Readout | None, Request] = (None, _WATCH)
        self._neurons, self._inputs = networks[0].weights.shape
        self._nets = [
            self._with_synapses(new_net(*packed_constants(p), weights, thetas))
            for p, weights, thetas, _ in networks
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
            self._learn(thread, self._nets[k], request, images, orders[k], first_presentation)

        with self._backend.timer.span("cpu_train"):
            self._regroup_if_due(orders.shape[1])
            self._learned += orders.shape[1]
            if trace is NO_TRACE and (helpers := self.helpers_for(orders.shape[1])):
                size = _HELPED_STEPS // self._parameters[0].timesteps
                for start in range(0, orders.shape[1], size):
                    order = orders[0, start : start + size]
                    self._learn_with_help(helpers, images, order, first_presentation + start)
            else:
                self._backend.share_out(len(self._nets), train_one)

    def label(self, images: Array, labels: Array, classes: int) -> Array:
        shape, labels = (self._neurons, classes), _plain(labels, np.int32)
        requests: dict[int, Request] = {}  # Totals for each thread, so that none needs atomics.

        def request_of(thread: int) -> Request:
            if thread not in requests:
                totals = np.zeros(shape, np.int64)
                requests[thread] = new_request(label_classes=classes, labels=labels, totals=totals)
            return requests[thread]

        with self._backend.timer.span("cpu_label"):
            self._show(images, request_of)
        return sum((request.totals for request in requests.values()), np.zeros(shape, np.int64))

    def infer(self, images: Array, readout: Readout | None, trace: Trace = NO_TRACE) -> Responses:
        if trace is not NO_TRACE:
            request = new_request(**_voting(readout), **_recording(trace))
        else:
            if readout is not self._voting[0]:
                self._voting = readout, new_request(**_voting(readout))
            request = self._voting[1]
        with self._backend.timer.span("cpu_infer"):
            answers = self._show(images, lambda _: request)
        return Responses(answers[:, PREDICTION], answers[:, SPIKES], answers[:, STEPS])

    def retune(self, parameters: Parameters, thetas: Array) -> None:
        net = self._nets[0]
        net.floats[:], net.integers[:] = packed_constants(parameters)
        net.thetas[: net.neurons], self._parameters[0] = thetas[net.names], parameters

    def networks(self) -> list[Network]:
        return [self._network(k) for k in range(len(self._nets))]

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
        tables = net.table, _WATCH.table, self._space(0).table
        run.call(LOAD, *tables, _UNUSED, _UNUSED, _UNUSED, 0, 0, 0, 0)
        return net

    def _regroup_if_due(self, images: int) -> None:
        """Once enough images have come to repay it, and again whenever learning has doubled."""
        if (
            images >= _REGROUP_CALL_IMAGES
            and self._learned + self._inferred >= _REGROUP_IMAGES
            and self._learned >= 2 * self._regrouped_at + _REGROUP_IMAGES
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
        images = self._images(images)
        count = len(images)
        answers = np.empty((count, 3), np.int32)

        def show_some(thread: int, start: int, stop: int) -> None:
            tables = self._nets[0].table, request_of(thread).table, self._space(thread).table
            run.call(SHOW, *tables, images, _UNUSED, answers, start, stop, 0, 0)

        if count == 1:
            show_some(0, 0, 1)
            return answers
        self._inferred += count
        self._regroup_if_due(count)
        updates = max(self._neurons, 256) * self._parameters[0].timesteps
        size = self._backend.batch_size or max(1, _TASK_UPDATES // updates)
        self._backend.share_out(
            -(-count // size),
            lambda thread, k: show_some(thread, k * size, min((k + 1) * size, count)),
        )
        return answers

    def _learn(
        self, thread: int, net: Net, request: Request, images: Array, order: Array, first: int
    ) -> None:
        tables = net.table, request.table, self._space(thread).table
        run.call(SHOW, *tables, images, order, _UNUSED, 0, len(order), first, 0)

    def helpers_for(self, images: int) -> int:
        p = self._parameters[0]
        updates = p.neurons * p.timesteps
        pays = (
            len(self._nets) == 1
            and p.neurons >= _HELPED_NEURONS
            and updates >= _HELPED_IMAGE_UPDATES
            and updates * images >= _HELPED_CALL_UPDATES
        )
        return min(self._backend.threads - 1, _MOST_HELPERS) if pays else 0

    def _learn_with_help(self, helpers: int, images: Array, order: Array, first: int) -> None:
        """This thread never waits for a helper, so a late one gets a request that is long over."""
        net, shape = self._nets[0], (len(order), self._parameters[0].timesteps)
        request = new_request(
            learns=1,
            history=np.empty(shape, np.int32),
            helpers=helpers,
            progress=aligned_zeros(np.int64, 1),
            guesses=np.empty(shape, np.int32),
            guessed_at=np.full(len(order), NO_GUESS, np.int64),
        )
        thetas = net.thetas.copy()

        def guess_ahead(helper: int) -> None:
            try:
                space = self._helpers_spaces.pop()
            except IndexError:
                space = new_workspace(self._neurons, self._inputs, 0, timed=False)
            space.settled_thetas[: len(thetas)] = thetas
            given = (net.table, request.table, space.table, images, order, _UNUSED)
            seen, nap = 0, _SHORTEST_NAP
            while (seen := run.call(GUESS, *given, seen, len(order), first, helper)) < len(order):
                time.sleep(nap)  # The learning thread has no core, so let it have this one.
                nap = min(2 * nap, _LONGEST_NAP)
            self._helpers_spaces.append(space)

        try:
            for helper in range(helpers):
                self._backend.submit(guess_ahead, helper)
            self._learn(0, net, request, images, order, first)
        finally:
            request.progress[0] = len(order)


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
