"""The `cuda` back end: networks kept on the device, and data sent through in chunks that fit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from topspark.backends.binning import takes_recordings
from topspark.backends.cudasim import CudaSimulator
from topspark.backends.devices import Device
from topspark.backends.gpu import Gpu
from topspark.backends.ladder import RUNGS
from topspark.backends.launch import Launch
from topspark.backends.passes import MAX_GRID_LANES, Pass, Tuning
from topspark.backends.protocol import NO_TRACE, Backend, Responses, Trace
from topspark.data.arrays import Array, to_host
from topspark.errors import TopSparkError
from topspark.kernels.arithmetic import round_up
from topspark.kernels.buffers import Recording, Tally
from topspark.kernels.cuda.compiler import SIMULATED
from topspark.kernels.cuda.groups import gather
from topspark.kernels.cuda.layout import ROW_MULTIPLE, Networks, Work
from topspark.kernels.cuda.synapses import quantise
from topspark.kernels.formulas import learning_rule
from topspark.model import Network
from topspark.model.network import may_fail, require_finite
from topspark.model.packing import NO_LABELS, NO_READOUT, packed_constants
from topspark.model.parameters import Parameters
from topspark.model.readout import Readout
from topspark.profiling.spans import DeviceSpanTimer, SpanTimer

_NETWORKS_PER_MULTIPROCESSOR = 2
_PIECE_BYTES = 2**23


class CudaBackend(Backend):
    device: Device

    def __init__(
        self, variant: str, batch_size: int | None = None, device: Device | None = None
    ) -> None:
        self.variant = variant
        self.tuning = Tuning(lanes=batch_size)
        self.device = device or (CudaSimulator() if SIMULATED else Gpu())
        self.name, self.why_untimed = self.device.backend_name, self.device.why_untimed
        self.card, self.card_name = self.device.bus_id, self.device.card_name
        self.networks_at_once = _NETWORKS_PER_MULTIPROCESSOR * self.device.multiprocessors
        self.timer = self.device.new_timer()

    def span_timer(self) -> SpanTimer:
        return SpanTimer() if self.why_untimed else DeviceSpanTimer()

    @takes_recordings
    def load(self, networks: Sequence[Network]) -> "CudaEngine":
        return CudaEngine(self, networks)


class CudaEngine:
    """On the device, each group of each network is a network of its own."""

    def __init__(self, backend: CudaBackend, networks: Sequence[Network]) -> None:
        self._backend, self._device, xp = backend, backend.device, backend.device.xp
        self._hosted, self._groups = list(networks), networks[0].group_count
        groups = [group for network in networks for group in network.groups()]
        count, (neurons, inputs) = len(groups), groups[0].weights.shape
        if count > MAX_GRID_LANES:
            raise TopSparkError(
                f"A GPU takes at most {MAX_GRID_LANES:,} groups of neurons at once, not {count:,}. "
                "Use a larger stride, or --backend cpu."
            )
        self._kept: dict[str, Any] = {}
        floats, integers = zip(*(packed_constants(g.parameters) for g in groups), strict=True)
        with self._device.working():
            needed, free = 6 * count * neurons * inputs, self._device.free_bytes()
            if needed > 0.8 * free:
                raise TopSparkError(
                    f"The weights need {needed / 2**30:.1f} GiB on the GPU and {free / 2**30:.1f} "
                    "GiB is free. Use fewer --neurons, or --backend cpu."
                )
            synapses = xp.zeros((count, inputs * round_up(neurons, ROW_MULTIPLE)), np.uint16)
            self._networks = Networks(
                xp.asarray(np.stack(floats)),
                xp.asarray(np.stack(integers)),
                xp.empty((count, neurons, inputs), np.float32),
                synapses,
                synapses.view(np.uint64),
                synapses.view(np.uint32),
                xp.empty((count, neurons, 2), np.int32),
                xp.asarray(np.stack([group.thetas for group in groups])),
            )
            for k, group in enumerate(groups):
                self._device.write(self._networks.weights[k], np.ascontiguousarray(group.weights))
            self._device.bind(
                Launch(quantise, (neurons, count), self._threads, (self._networks,))
            )()

    def train(
        self, images: Array, orders: Array, first_presentation: int, trace: Trace = NO_TRACE
    ) -> None:
        groups = self._groups
        self._kept.clear()
        with self._device.working():
            # Networks share the images, so a set that fits goes up once however many learn.
            row_bytes = self._row_bytes(images)
            fits = len(images) * row_bytes <= self._chunk_bytes()
            item_bytes = len(orders) * (4 * groups + (0 if fits else row_bytes))
            for part in self._chunks(orders.shape[1], item_bytes, trace):
                rows, order = np.unique(orders[:, part], return_inverse=True)
                order = (
                    order.reshape(orders[:, part].shape)[:, None] * groups
                    + np.arange(groups)[:, None]
                )
                with self._recording(trace, part) as record:
                    work = self._work(self._upload(images[rows], np.uint8), record)._replace(
                        orders=self._upload(np.concatenate(order), np.int32),
                        first_presentation=np.uint32(first_presentation + part.start),
                    )
                    self._run(True, work, None)
        if may_fail(self._hosted[0].parameters):
            require_finite(self.networks())

    def label(self, images: Array, labels: Array, classes: int) -> Array:
        with self._device.working():
            totals = self._device.xp.zeros((len(self._hosted[0].thetas), classes), np.int64)
            self._show(images, NO_READOUT, NO_TRACE, np.asarray(labels), totals=totals)
            return to_host(totals)

    def infer(self, images: Array, readout: Readout | None, trace: Trace = NO_TRACE) -> Responses:
        with self._device.working():
            return Responses(*self._show(images, readout or NO_READOUT, trace, NO_LABELS).T)

    def retune(self, parameters: Parameters, thetas: Array) -> None:
        self._hosted[0] = self._hosted[0]._replace(parameters=parameters, thetas=thetas)
        self._kept.clear()
        groups = self._hosted[0].groups()
        rows = zip(*((*packed_constants(g.parameters), g.thetas) for g in groups), strict=True)
        targets = (self._networks.floats, self._networks.integers, self._networks.thetas)
        with self._device.working():
            for target, values in zip(targets, rows, strict=True):
                self._device.write(target[: self._groups], np.stack(values))

    def networks(self) -> list[Network]:
        def fetched(array: Any, k: int, like: Array) -> Array:
            return np.array(to_host(array[k * self._groups :][: self._groups])).reshape(like.shape)

        with self._device.working():
            return [
                network._replace(
                    weights=fetched(self._networks.weights, k, network.weights),
                    thetas=fetched(self._networks.thetas, k, network.thetas),
                )
                for k, network in enumerate(self._hosted)
            ]

    @property
    def _threads(self) -> int:
        return min(4 * self._device.warp, self._device.max_threads)

    def _show(
        self, images: Array, readout: Readout, trace: Trace, labels: Array, **totals: Any
    ) -> Array:
        xp, groups, classes = self._device.xp, self._groups, len(readout.divisors)
        answers, row_bytes = np.empty((len(images), 3), np.int32), self._row_bytes(images)
        votes, divisors = (
            self._upload(readout.votes, np.int32),
            self._upload(readout.divisors, np.float32),
        )
        for part in self._chunks(len(images), row_bytes + groups * (8 * classes + 28), trace):
            chunk, in_use = images[part], []
            found = xp.empty((len(chunk), 3), np.int32)
            with self._recording(trace, part) as record:
                # A piece goes up while the kernels work on the one before.
                for piece in _slices(len(chunk), max(1, _PIECE_BYTES // images.shape[1])):
                    in_use.append(self._device.upload_ahead(chunk[piece]))
                    work = self._work(
                        in_use[-1], Recording(*(a[self._rows(piece)] for a in record))
                    )
                    rows = len(work.images)
                    tally = work.tally._replace(
                        labels=self._upload(np.repeat(labels[part][piece], groups), np.int32),
                        votes=votes,
                        divisors=divisors,
                        answers=xp.empty((rows, 3), np.int32) if groups > 1 else found[piece],
                        **totals,
                    )
                    scores, lead = (
                        xp.zeros((rows, classes), np.int64),
                        np.float32(readout.exit_lead),
                    )
                    self._run(
                        False,
                        work._replace(tally=tally, scores=scores, exit_lead=lead),
                        found[piece],
                    )
                answers[part] = to_host(found)
        return answers

    def _work(self, images: Any, record: Recording) -> Work:
        """With a row of the images for each group, and all else switched off."""
        xp = self._device.xp
        if (columns := self._hosted[0].columns(images.shape[1])) is not None:
            rows = xp.empty((len(images) * self._groups, columns.shape[1]), np.uint8)
            arguments = (images, self._upload(columns, np.int32), rows)
            start = self._device.bind(
                Launch(gather, (len(images), self._groups), self._threads, arguments)
            )
            if len(images):
                with self._backend.timer.span("gather"):
                    start()
            images = rows
        integers, longs = xp.empty((0, 0), np.int32), xp.empty((0, 0), np.int64)
        tally = Tally(xp.empty(0, np.int32), longs, integers, xp.empty(0, np.float32), integers)
        groups, never = np.uint32(self._groups), np.float32(np.inf)
        return Work(images, groups, integers, np.uint32(0), never, tally, longs, record)

    def _run(self, learning: bool, work: Work, answers: Any) -> None:
        backend, running = self._backend, self._hosted if learning else self._hosted[:1]
        timesteps = max(network.parameters.timesteps for network in running)
        (rule,) = {n.parameters.learning_rule() for n in running} if learning else [learning_rule()]
        where = (self._device, backend.timer, backend.tuning)
        RUNGS[backend.variant](
            Pass(*where, learning, rule, timesteps, self._networks, work, answers, self._kept)
        )

    def _row_bytes(self, images: Array) -> int:
        columns = self._hosted[0].columns(images.shape[1])
        return images.shape[1] + (0 if columns is None else columns.size)

    def _chunk_bytes(self) -> int:
        return self._device.free_bytes() // 4

    def _chunks(self, count: int, item_bytes: int, trace: Trace) -> list[slice]:
        item_bytes += sum(part[: self._groups].nbytes for part in trace)
        return _slices(count, max(1, self._chunk_bytes() // item_bytes))

    def _rows(self, images: slice) -> slice:
        return slice(images.start * self._groups, images.stop * self._groups)

    def _upload(self, array: Array, dtype: type) -> Any:
        """Arrays that are on the device already stay where they are."""
        return self._device.xp.asarray(array, dtype, order="C")

    @contextmanager
    def _recording(self, trace: Trace, part: slice) -> Iterator[Recording]:
        record = Recording(*(self._device.xp.asarray(array[self._rows(part)]) for array in trace))
        yield record
        for array, recorded in zip(trace, record, strict=True):
            if recorded.size:
                array[self._rows(part)] = to_host(recorded)


def _slices(count: int, size: int) -> list[slice]:
    """At least one, even of nothing, so that a call with no images still compiles."""
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]
