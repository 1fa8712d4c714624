"""The `cpu` back end: Numba kernels on plain threads, over images, groups or networks."""

import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from topspark.backends import cpu_helpers
from topspark.backends.binning import takes_recordings
from topspark.backends.protocol import NO_TRACE, Backend, Engine, Responses, Trace
from topspark.data.arrays import Array, to_host
from topspark.kernels.buffers import PREDICTION, SPIKES, STEPS
from topspark.kernels.cpu.memory import Series
from topspark.kernels.cpu.network import Net, new_net
from topspark.kernels.cpu.ordering import regrouped
from topspark.kernels.cpu.request import Request, new_request
from topspark.kernels.cpu.settings import Settings, new_settings
from topspark.kernels.cpu.tasks import INFER, LEARN, LOAD, UNUSED, kernel_for
from topspark.kernels.cpu.workspace import EFFORTS, EVENTS, STAGES, Workspace, new_workspace
from topspark.limits import MAX_CLASSES
from topspark.model import Network
from topspark.model.network import group_parameters, may_fail, require_finite, row_depth
from topspark.model.packing import packed_constants
from topspark.model.parameters import Parameters
from topspark.model.readout import Readout
from topspark.profiling.timer import HostTimer, Timer

# Neuron updates per task: about a millisecond, which hides the cost of handing one out.
_TASK_UPDATES = 10_000_000
# The images that repay fetching a group's weights into the cache.
_GROUP_IMAGES = 256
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

    @takes_recordings
    def load(self, networks: Sequence[Network]) -> "CpuEngine":
        return CpuEngine(self, networks)

    def predict_one(self, engine: Engine, image: Array, readout: Readout) -> int:
        if type(engine) is CpuEngine:
            return engine.predict_one(image, readout)
        return super().predict_one(engine, image, readout)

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
        self._fields, self._groups = networks[0].fields, networks[0].group_count
        self._settings = [_settings(p, self._groups) for p in self._parameters]
        self._voting: tuple[Readout | None, Request] = (None, _WATCH)
        self._answer = np.empty((1, 3), np.int32)
        self._neurons, self._inputs = self._parameters[0].neurons, networks[0].weights.shape[1]
        self._pixels = self._inputs if self._fields is None else int(self._fields.max()) + 1
        self._nets = [self._loaded(k, network) for k, network in enumerate(networks)]
        self._may_fail = may_fail(self._parameters[0])
        self._learned, self._inferred, self._regrouped_at = 0, 0, -_REGROUP_IMAGES

    def train(
        self, images: Array, orders: Array, first_presentation: int, trace: Trace = NO_TRACE
    ) -> None:
        images, orders = self._images(images), _plain(orders, np.int64)
        if orders.size and orders.view(np.uint64).max() >= len(images):
            raise IndexError(f"The order names an image that is not among the {len(images):,}.")
        recording = _LEARN if trace is NO_TRACE else new_request(learns=1, **_recording(trace))

        def train_one(thread: int, task: int) -> None:
            k, group = divmod(task, self._groups)
            request = recording if k == 0 else _LEARN
            self._learn(thread, k, group, request, images, orders[k], first_presentation)

        with self._backend.timer.span("cpu_train"):
            self._regroup_if_due(orders.shape[1])
            self._learned += orders.shape[1]
            if trace is NO_TRACE and self.helpers_for(orders.shape[1]):
                self._learn_helped(images, orders[0], first_presentation)
            else:
                self._backend.share_out(len(self._nets) * self._groups, train_one)
        if self._may_fail:
            require_finite(self.networks())

    def label(self, images: Array, labels: Array, classes: int) -> Array:
        shape, labels = (self._groups * self._neurons, classes), _plain(labels, np.int32)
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
        if trace is NO_TRACE:
            request = self._request_for(readout)
        else:
            request = new_request(**_voting(readout), **_recording(trace))
        images = self._images(images)
        with self._backend.timer.span("cpu_infer"):
            if len(images) == 1:  # Sharing it out would take as long as showing it.
                answers = np.empty((1, 3), np.int32)
                self._infer(0, request, images, answers, 0, 1)
            else:
                answers = self._show(images, lambda _: request)
        return Responses(answers[:, PREDICTION], answers[:, SPIKES], answers[:, STEPS])

    def predict_one(self, image: Array, readout: Readout) -> int:
        """Making the arrays that `infer` returns takes half as long as showing an image."""
        with self._backend.timer.span("cpu_infer"):
            self._infer(0, self._request_for(readout), self._images(image), self._answer, 0, 1)
        return self._answer.item(PREDICTION)

    def retune(self, parameters: Parameters, thetas: Array) -> None:
        old, self._parameters[0] = self._parameters[0], parameters
        self._settings[0] = _settings(parameters, self._groups)
        if (old.weight_bits, old.prune) != (parameters.weight_bits, parameters.prune):
            self._nets[0] = self._loaded(0, self._network(0))
        for net, own in zip(self._nets[0].items, thetas.reshape(self._groups, -1), strict=True):
            net.thetas[: net.neurons] = own[net.names]

    def networks(self) -> list[Network]:
        return [self._network(k) for k in range(len(self._nets))]

    def helpers_for(self, images: int) -> int:
        """The threads that would help with a call that learns from so many images."""
        timesteps = self._parameters[0].timesteps
        alone = len(self._nets) * self._groups == 1 and not self._settings[0].items[0].all_learn
        return self._helpers.useful(self._neurons, timesteps, images) if alone else 0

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
        width = self._pixels * self._settings[0].items[0].depth
        if images.ndim != 2 or (
            # Fields need not reach the last pixel.
            images.shape[1] != width and (self._fields is None or images.shape[1] < width)
        ):
            raise ValueError(f"The network has {self._pixels} inputs, not {images.shape[1:]}.")
        return _plain(images, np.uint8)

    def _request_for(self, readout: Readout | None) -> Request:
        if readout is not self._voting[0]:
            self._voting = readout, new_request(**_voting(readout))
        return self._voting[1]

    def _network(self, k: int) -> Network:
        nets = self._nets[k].items
        weights = np.concatenate([net.weights[net.numbers, : net.inputs] for net in nets])
        thetas = np.concatenate([net.thetas[net.numbers] for net in nets])
        return Network(self._parameters[k], weights, thetas, self._fields)

    def _loaded(self, k: int, network: Network) -> Series[Net]:
        weights = network.weights.reshape(self._groups, self._neurons, -1)
        thetas = network.thetas.reshape(self._groups, -1)
        nets = (new_net(weights[g], thetas[g], g, self._fields) for g in range(self._groups))
        return Series(self._with_synapses(k, net) for net in nets)

    def _with_synapses(self, k: int, net: Net) -> Net:
        c = self._settings[k].items[0]
        tables = c.table, net.table, _WATCH.table, self._space(0).table
        kernel_for(c.form).call(*tables, LOAD, UNUSED, 0, UNUSED, UNUSED, 0, 0, 0, 0, 0)
        return net

    def _regroup_if_due(self, images: int) -> None:
        """Once enough images have come to repay it, and again whenever learning has quadrupled."""
        if (
            images >= _REGROUP_CALL_IMAGES
            and self._learned + self._inferred >= _REGROUP_IMAGES
            and self._learned >= 4 * self._regrouped_at + _REGROUP_IMAGES
        ):
            self._regrouped_at = self._learned
            for k, nets in enumerate(self._nets):  # Each is swapped in whole, in case of Ctrl-C.
                self._nets[k] = Series(self._with_synapses(k, regrouped(net)) for net in nets.items)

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
        size = max(1, _TASK_UPDATES // updates // self._groups)
        if self._groups > 1:
            size = max(size, min(_GROUP_IMAGES, -(-count // self._backend.threads)))
        size = self._backend.batch_size or size

        def show_some(thread: int, task: int) -> None:
            start, stop = task * size, min((task + 1) * size, count)
            self._infer(thread, request_of(thread), images, answers, start, stop)

        self._backend.share_out(-(-count // size), show_some)
        return answers

    def _learn(
        self,
        thread: int,
        k: int,
        group: int,
        request: Request,
        images: Array,
        order: Array,
        first: int,
        start: int = 0,
    ) -> None:
        c, net = self._settings[k].items[group], self._nets[k].items[group]
        tables = c.table, net.table, request.table, self._space(thread).table
        work = images, images.shape[1], order, UNUSED, start, len(order), first, 0, 0
        kernel_for(c.form).call(*tables, LEARN, *work)

    def _learn_helped(self, images: Array, order: Array, first: int) -> None:
        (c,), (net,) = self._settings[0].items, self._nets[0].items
        size = cpu_helpers.STEPS_AT_ONCE // int(c.timesteps)
        for start in range(0, len(order), size):
            work = images, order[start : start + size], first + start
            with self._helpers.guessing(c, net, *work) as request:
                self._learn(0, 0, 0, request, *work)

    def _infer(
        self, thread: int, request: Request, images: Array, answers: Array, start: int, stop: int
    ) -> None:
        c, nets, space = self._settings[0], self._nets[0], self._space(thread)
        kernel_for(c.items[0].form).call(
            c.table, nets.table, request.table, space.table,
            INFER, images, images.shape[1], UNUSED, answers, start, stop, 0, 0, 0,
        )  # fmt: skip


@lru_cache(maxsize=256)
def _settings(p: Parameters, groups: int) -> Series[Settings]:
    rows = (packed_constants(group_parameters(p, group)) for group in range(groups))
    return Series(new_settings(*own, p.learning_rule(), row_depth(p)) for own in rows)


def _voting(readout: Readout | None) -> dict[str, Any]:
    if readout is None:
        return {}
    return {
        "classes": len(readout.divisors),
        "votes": _plain(readout.votes, np.int32),
        "divisors": _plain(readout.divisors, np.float32),
        "exits_early": readout.exit_lead < np.inf,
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
