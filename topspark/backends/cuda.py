"""The `cuda` back end: networks kept on the device, and data sent through in chunks that fit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from topspark.backends.cudasim import CudaSimulator
from topspark.backends.devices import Device
from topspark.backends.gpu import Gpu
from topspark.backends.ladder import RUNGS, Pass, Tuning
from topspark.backends.launch import Launch
from topspark.backends.protocol import NO_TRACE, Backend, Responses, Trace
from topspark.data.arrays import Array, to_host
from topspark.errors import TopSparkError
from topspark.kernels.buffers import Recording, Tally
from topspark.kernels.cuda.compiler import SIMULATED
from topspark.kernels.cuda.layout import QUAD, Networks, Work
from topspark.kernels.cuda.learning import quantise
from topspark.model import Network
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

    def load(self, networks: Sequence[Network]) -> "CudaEngine":
        return CudaEngine(self, networks)


class CudaEngine:
    def __init__(self, backend: CudaBackend, networks: Sequence[Network]) -> None:
        self._backend, self._device, xp = backend, backend.device, backend.device.xp
        self._parameters = [network.parameters for network in networks]
        count, (neurons, inputs) = len(networks), networks[0].weights.shape
        needed, free = 6 * count * neurons * inputs, self._device.free_bytes()
        if needed > 0.8 * free:
            raise TopSparkError(
                f"The weights need {needed / 2**30:.1f} GiB on the GPU and {free / 2**30:.1f} GiB "
                "is free. Use fewer --neurons, or --backend cpu."
            )
        floats, integers = zip(*map(packed_constants, self._parameters), strict=True)
        with self._device.working():
            synapses = xp.zeros((count, inputs * QUAD * -(-neurons // QUAD)), np.uint16)
            self._networks = Networks(
                xp.asarray(np.stack(floats)),
                xp.asarray(np.stack(integers)),
                xp.empty((count, neurons, inputs), np.float32),
                synapses,
                synapses.view(np.uint64),
                xp.asarray(np.stack([network.thetas for network in networks])),
            )
            for k, network in enumerate(networks):
                self._device.write(self._networks.weights[k], network.weights)
            threads = min(4 * self._device.warp, self._device.max_threads)
            self._device.bind(Launch(quantise, (neurons, count), threads, (self._networks,)))()

    def train(
        self, images: Array, orders: Array, first_presentation: int, trace: Trace = NO_TRACE
    ) -> None:
        with self._device.working():
            tally = self._tally(NO_READOUT, NO_LABELS, self._totals(0), 0)
            # Networks share the images, so a set that fits goes up once however many learn.
            fits = images.nbytes <= self._chunk_bytes()
            item_bytes = len(orders) * (4 if fits else 4 + images.shape[1])
            for part in self._chunks(orders.shape[1], item_bytes, trace):
                rows, order = np.unique(orders[:, part], return_inverse=True)
                order = order.reshape(orders[:, part].shape)
                with self._recording(trace, part) as record:
                    work = Work(
                        self._upload(images[rows], np.uint8),
                        self._upload(order, np.int32),
                        np.uint32(first_presentation + part.start),
                        np.float32(np.inf),
                        tally,
                        record,
                    )
                    self._run(True, work)

    def label(self, images: Array, labels: Array, classes: int) -> Array:
        with self._device.working():
            totals = self._totals(classes)
            self._show(images, labels, totals, NO_READOUT, NO_TRACE)
            return to_host(totals)

    def infer(self, images: Array, readout: Readout | None, trace: Trace = NO_TRACE) -> Responses:
        with self._device.working():
            answers = self._show(images, NO_LABELS, self._totals(0), readout or NO_READOUT, trace)
        return Responses(*answers.T)

    def retune(self, parameters: Parameters, thetas: Array) -> None:
        self._parameters[0] = parameters
        targets = (self._networks.floats, self._networks.integers, self._networks.thetas)
        with self._device.working():
            for target, values in zip(
                targets, (*packed_constants(parameters), thetas), strict=True
            ):
                self._device.write(target[0], values)

    def networks(self) -> list[Network]:
        weights, thetas = self._networks.weights, self._networks.thetas
        with self._device.working():
            return [
                Network(p, to_host(weights[k]).copy(), to_host(thetas[k]).copy())
                for k, p in enumerate(self._parameters)
            ]

    def _show(
        self, images: Array, labels: Array, totals: Any, readout: Readout, trace: Trace
    ) -> Array:
        answers = np.empty((len(images), 3), np.int32)
        no_orders = self._device.xp.empty((1, 0), np.int32)
        for part in self._chunks(len(images), images.shape[1] + 16, trace):
            tally = self._tally(readout, labels[part], totals, len(answers[part]))
            with self._recording(trace, part) as record:
                # A piece goes up while the kernels work on the one before.
                chunk, in_use = images[part], []
                size = max(1, _PIECE_BYTES // images.shape[1])
                for piece in _slices(len(chunk), size):
                    in_use.append(self._device.upload_ahead(chunk[piece]))
                    some = tally._replace(labels=tally.labels[piece], answers=tally.answers[piece])
                    recorded = Recording(*(array[piece] for array in record))
                    lead = np.float32(readout.exit_lead)
                    self._run(
                        False, Work(in_use[-1], no_orders, np.uint32(0), lead, some, recorded)
                    )
                answers[part] = to_host(tally.answers)
        return answers

    def _run(self, learning: bool, work: Work) -> None:
        backend = self._backend
        timesteps = max(
            p.timesteps for p in (self._parameters if learning else self._parameters[:1])
        )
        run = Pass(
            self._device, backend.timer, backend.tuning, learning, timesteps, self._networks, work
        )
        RUNGS[backend.variant](run)

    def _chunk_bytes(self) -> int:
        return self._device.free_bytes() // 4

    def _chunks(self, count: int, item_bytes: int, trace: Trace) -> list[slice]:
        item_bytes += sum(part[:1].nbytes for part in trace)
        return _slices(count, max(1, self._chunk_bytes() // item_bytes))

    def _upload(self, array: Array, dtype: type) -> Any:
        """Arrays that are on the device already stay where they are."""
        return self._device.xp.asarray(array, dtype, order="C")

    def _totals(self, classes: int) -> Any:
        return self._device.xp.zeros((self._parameters[0].neurons, classes), np.int64)

    def _tally(self, readout: Readout, labels: Array, totals: Any, images: int) -> Tally:
        return Tally(
            self._upload(labels, np.int32),
            totals,
            self._upload(readout.votes, np.int32),
            self._upload(readout.divisors, np.float32),
            self._device.xp.empty((images, 3), np.int32),
        )

    @contextmanager
    def _recording(self, trace: Trace, part: slice) -> Iterator[Recording]:
        record = Recording(*(self._device.xp.asarray(array[part]) for array in trace))
        yield record
        for array, recorded in zip(trace, record, strict=True):
            if recorded.size:
                array[part] = to_host(recorded)


def _slices(count: int, size: int) -> list[slice]:
    """At least one, even of nothing, so that a call with no images still compiles."""
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]
