"""The `cpu` back end: Numba kernels on plain threads, over images or over networks."""

import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from topspark.backends.protocol import NO_TRACE, Backend, Responses, Trace
from topspark.data.arrays import Array, to_host
from topspark.kernels.buffers import Recording, Tally
from topspark.kernels.cpu import workspace
from topspark.kernels.cpu.infer import infer
from topspark.kernels.cpu.train import train
from topspark.kernels.cpu.weights import tiled
from topspark.model import Network
from topspark.model.packing import NO_LABELS, NO_READOUT, packed_constants
from topspark.model.parameters import Parameters
from topspark.model.readout import Readout
from topspark.profiling.timer import HostTimer, Timer

# Neuron updates per task: about a millisecond, which hides the cost of handing one out.
_TASK_UPDATES = 3_000_000
_NO_TOTALS = np.zeros((0, 0), np.int64)
_NO_RECORDING = Recording(*NO_TRACE)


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
        self._pool = ThreadPoolExecutor(threads)

    def load(self, networks: Sequence[Network]) -> "CpuEngine":
        return CpuEngine(self, networks)

    def share_out(self, tasks: int, work: Callable[[int, int], None]) -> None:
        """Call `work(thread, task)` for every task. A thread takes the next when it is free."""
        queue = itertools.count()

        def serve(thread: int) -> None:
            while (task := next(queue)) < tasks:
                work(thread, task)

        others = [self._pool.submit(serve, thread) for thread in range(1, min(self.threads, tasks))]
        serve(0)
        for other in others:
            other.result()


class CpuEngine:
    def __init__(self, backend: CpuBackend, networks: Sequence[Network]) -> None:
        self._backend = backend
        self._networks = [Network(p, w.copy(), thetas.copy()) for p, w, thetas, _ in networks]
        self._constants = [packed_constants(network.parameters) for network in networks]
        self._tiles = [tiled(network.weights) for network in self._networks]
        self._spaces: dict[int, workspace.Workspace] = {}

    def train(
        self, images: Array, orders: Array, first_presentation: int, trace: Trace = NO_TRACE
    ) -> None:
        images = _plain(images, np.uint8)
        orders = _plain(orders, np.int64)

        def train_one(thread: int, k: int) -> None:
            _, weights, thetas, _ = self._networks[k]
            record = Recording(*trace) if k == 0 else _NO_RECORDING
            state = (*self._constants[k], weights, self._tiles[k], thetas)
            train(*state, images, orders[k], first_presentation, record, self._space(thread))

        with self._backend.timer.span("cpu_train"):
            self._backend.share_out(len(self._networks), train_one)

    def label(self, images: Array, labels: Array, classes: int) -> Array:
        shape = (len(self._networks[0].thetas), classes)
        totals: dict[int, Array] = {}  # One for each thread, so that none needs atomics.

        def totals_of(thread: int) -> Array:
            if thread not in totals:
                totals[thread] = np.zeros(shape, np.int64)
            return totals[thread]

        with self._backend.timer.span("cpu_label"):
            self._show(images, _plain(labels, np.int32), totals_of, NO_READOUT, _NO_RECORDING)
        return sum(totals.values(), np.zeros(shape, np.int64))

    def infer(self, images: Array, readout: Readout | None, trace: Trace = NO_TRACE) -> Responses:
        with self._backend.timer.span("cpu_infer"):
            answers = self._show(
                images, NO_LABELS, lambda _: _NO_TOTALS, readout or NO_READOUT, Recording(*trace)
            )
        return Responses(*answers.T)

    def retune(self, parameters: Parameters, thetas: Array) -> None:
        self._networks[0] = Network(parameters, self._networks[0].weights, thetas.copy())
        self._constants[0] = packed_constants(parameters)

    def networks(self) -> list[Network]:
        return [
            Network(p, weights.copy(), thetas.copy()) for p, weights, thetas, _ in self._networks
        ]

    def counted_work(self) -> dict[str, int]:
        """Events since loading. Back ends agree, so these hold for the others too."""
        counts = np.sum([space.counts for space in self._spaces.values()], axis=0)
        return dict(zip(workspace.COUNTS, counts.tolist(), strict=True))

    def stage_ticks(self) -> dict[str, int]:
        """Ticks of `simd.clock_ticks` since loading, over all threads. Needs `time_stages`."""
        ticks = np.sum([space.ticks for space in self._spaces.values()], axis=0)
        return dict(zip(workspace.STAGES, ticks.tolist(), strict=False))

    def _space(self, thread: int) -> workspace.Workspace:
        if thread not in self._spaces:
            self._spaces[thread] = workspace.new_workspace(*self._networks[0].weights.shape)
            self._spaces[thread].ticks[workspace.TIMED] = self._backend.time_stages
        return self._spaces[thread]

    def _show(
        self,
        images: Array,
        labels: Array,
        totals_of: Callable[[int], Array],
        readout: Readout,
        record: Recording,
    ) -> Array:
        images = _plain(images, np.uint8)
        parameters, _, thetas, _ = self._networks[0]
        answers = np.empty((len(images), 3), np.int32)
        updates = max(parameters.neurons, 256) * parameters.timesteps
        size = self._backend.batch_size or max(1, _TASK_UPDATES // updates)
        # Sums formed for steps after an early exit are wasted, so look less far ahead then.
        window = workspace.WINDOW
        if readout.exit_lead < math.inf:
            window = min(window, max(1, parameters.timesteps // 12))
        model = (*self._constants[0], self._tiles[0], thetas)
        exit_lead = np.float32(readout.exit_lead)

        def show_some(thread: int, task: int) -> None:
            start, stop = task * size, min((task + 1) * size, len(images))
            scores = np.empty(len(readout.divisors), np.int32)
            tally = Tally(labels, totals_of(thread), readout.votes, readout.divisors, answers)
            space = self._space(thread)
            infer(*model, images, start, stop, window, exit_lead, scores, tally, record, space)

        self._backend.share_out(max(1, -(-len(images) // size)), show_some)
        return answers


def _plain(array: Array, dtype: type) -> Array:
    """Any other layout, or a read-only flag, would make Numba compile the kernel again."""
    array = np.ascontiguousarray(to_host(array), dtype)
    return array if array.flags.writeable else array.copy()
