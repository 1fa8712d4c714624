"""The `torch` back end: the loops that drive the reference over images and steps."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from topspark.backends import reference
from topspark.backends.binning import takes_recordings
from topspark.backends.protocol import NO_TRACE, Backend, Responses, Trace
from topspark.data.arrays import Array, to_host
from topspark.model import Network
from topspark.model.network import may_fail, require_finite
from topspark.model.parameters import Parameters
from topspark.model.readout import Readout
from topspark.profiling.timer import HostTimer, Timer

# Values in the largest tensor of a default batch.
_BATCH_VALUES = {"cpu": 2**18, "cuda": 2**24}


class TorchBackend(Backend):
    name = "torch"
    own_kernels = False

    def __init__(self, threads: int, batch_size: int | None = None, device: str | None = None):
        torch.set_num_threads(threads)
        self.torch_device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.variant = f"eager-{self.torch_device.type}"
        if self.torch_device.type == "cuda":
            card = torch.cuda.get_device_properties(self.torch_device)
            self.card, self.card_name = f"GPU-{card.uuid}", card.name
        else:
            self.threads = threads
        self.batch_size = batch_size
        self.timer: Timer = HostTimer()
        # One step of inference. The benchmark puts a compiled one here.
        self.step: Callable[..., reference.Layer] = inference_step

    @takes_recordings
    def load(self, networks: Sequence[Network]) -> "TorchEngine":
        return TorchEngine(self, networks)


def inference_step(
    p: Parameters,
    neurons: reference.Layer,
    inputs: tuple[Tensor, Tensor],
    step: Tensor,
    q: Tensor,
    thetas: Tensor,
) -> reference.Layer:
    return reference.step_neurons(p, neurons, reference.input_spikes(p, *inputs, step), q, thetas)


class TorchEngine:
    def __init__(self, backend: TorchBackend, networks: Sequence[Network]) -> None:
        self._backend, self._networks = backend, list(networks)
        self._count = networks[0].group_count
        groups = [group for network in networks for group in network.groups()]
        self._parameters = [group.parameters for group in groups]
        self._weights = [self._tensor(group.weights) for group in groups]
        self._thetas = [self._tensor(group.thetas) for group in groups]

    def train(
        self, images: Array, orders: Array, first_presentation: int, trace: Trace = NO_TRACE
    ) -> None:
        with self._backend.timer.span("torch_train"):
            for k in range(len(self._weights)):
                network, group = divmod(k, self._count)
                for shown, row in enumerate(orders[network]):
                    image = self._seen_by(group, images[row : row + 1])
                    traced = self._rows_of(
                        NO_TRACE if network else trace, group, slice(shown, shown + 1)
                    )
                    self._learn(k, image, first_presentation + shown, traced)
                self._thetas[k].cpu()  # Waits for a GPU.
        if may_fail(self._parameters[0]):
            require_finite(self.networks())

    def label(self, images: Array, labels: Array, classes: int) -> Array:
        totals = np.zeros((classes, len(self._networks[0].thetas)), np.int64)
        with self._backend.timer.span("torch_label"):
            for rows, counts, _ in self._batches(images, None, NO_TRACE):
                np.add.at(totals, labels[rows], counts.cpu().numpy())
        return totals.T.copy()

    def infer(self, images: Array, readout: Readout | None, trace: Trace = NO_TRACE) -> Responses:
        responses = Responses(*np.full((3, len(images)), -1, np.int32))
        with self._backend.timer.span("torch_infer"):
            for rows, counts, steps in self._batches(images, readout, trace):
                responses.spikes[rows], responses.steps[rows] = counts.sum(1).cpu(), steps.cpu()
                if readout:
                    responses.predictions[rows] = self._read_out(counts, readout)[0].cpu()
        return responses

    def retune(self, parameters: Parameters, thetas: Array) -> None:
        self._networks[0] = self._networks[0]._replace(parameters=parameters, thetas=thetas)
        for k, group in enumerate(self._networks[0].groups()):
            self._parameters[k], self._thetas[k] = group.parameters, self._tensor(group.thetas)

    def networks(self) -> list[Network]:
        def whole(tensors: list[Tensor], k: int) -> Array:
            return torch.cat(tensors[k * self._count :][: self._count]).cpu().numpy()

        return [
            network._replace(weights=whole(self._weights, k), thetas=whole(self._thetas, k))
            for k, network in enumerate(self._networks)
        ]

    def _seen_by(self, group: int, images: Array) -> Tensor:
        columns = self._networks[0].columns(images.shape[1])
        return self._tensor(images if columns is None else to_host(images)[:, columns[group]])

    def _rows_of(self, trace: Trace, group: int, images: slice) -> Trace:
        return Trace(*(part[group :: self._count][images] for part in trace))

    def _tensor(self, array: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(to_host(array)), device=self._backend.torch_device)

    def _read_out(self, counts: Tensor, readout: Readout) -> tuple[Tensor, Tensor]:
        votes, divisors = self._tensor(readout.votes), self._tensor(readout.divisors)
        return reference.read_out(counts, votes, divisors)

    def _learn(self, k: int, image: Tensor, presentation: int, trace: Trace) -> None:
        p, thetas, device = self._parameters[k], self._thetas[k], self._backend.torch_device
        inputs = reference.encode(p, image, torch.tensor([presentation], device=device))
        neurons = reference.at_rest(p, 1, device)
        none, pre = neurons.fired[0], torch.zeros(self._weights[k].shape[1], device=device)
        synapses = reference.Synapses(self._weights[k], pre, none.float(), none.long(), none)
        for step in range(p.timesteps):
            spikes = reference.input_spikes(p, *inputs, step)
            q = reference.synapses(p, synapses.weights, self._weights[k])
            neurons = reference.step_neurons(p, neurons, spikes, q, thetas)
            fired = neurons.fired[0]
            thetas = torch.where(fired, thetas + p.theta_plus, thetas)
            synapses = reference.step_synapses(p, synapses, spikes[0], fired, step, presentation)
            _record(trace, step, neurons)
            if len(trace.pre_traces):
                trace.pre_traces[0, step] = synapses.pre.cpu()
                trace.post_traces[0, step] = synapses.post.cpu()
        self._weights[k] = reference.normalise(p, synapses.weights, synapses.potentiated)
        self._thetas[k] = reference.decay_thetas(p, thetas)

    def _batches(
        self, images: Array, readout: Readout | None, trace: Trace
    ) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Yield each batch's rows, spike counts per neuron, and steps taken."""
        weights, device = self._weights[: self._count], self._backend.torch_device
        qs = [reference.synapses(self._parameters[0], w, w) for w in weights]
        size = self._backend.batch_size or max(16, _BATCH_VALUES[device.type] // max(qs[0].shape))
        for start in range(0, len(images), size):
            rows = slice(start, start + size)
            shown = [
                self._show(k, q, images[rows], readout, self._rows_of(trace, k, rows))
                for k, q in enumerate(qs)
            ]
            counts, steps = zip(*shown, strict=True)
            yield rows, torch.cat(counts, 1), -(-torch.stack(steps).sum(0) // self._count)

    def _show(
        self, k: int, q: Tensor, images: Array, readout: Readout | None, trace: Trace
    ) -> tuple[Tensor, Tensor]:
        p, device = self._parameters[k], self._backend.torch_device
        inputs = reference.encode(p, self._seen_by(k, images))
        neurons = reference.at_rest(p, len(images), device)
        counts = torch.zeros_like(neurons.refractory)
        steps = torch.zeros_like(counts[:, 0])
        running = torch.ones_like(neurons.fired[:, 0])
        for step, number in enumerate(torch.arange(p.timesteps, device=device)):
            neurons = self._backend.step(p, neurons, inputs, number, q, self._thetas[k])
            counts += neurons.fired & running[:, None]
            steps += running
            _record(trace, step, neurons, running)
            if readout and readout.exit_lead < math.inf:
                own = readout._replace(votes=np.split(readout.votes, self._count)[k])
                settled = self._read_out(counts, own)[1] >= readout.exit_lead
                running = running & ~(settled & neurons.fired.any(1))
        return counts, steps


def _record(
    trace: Trace, step: int, neurons: reference.Layer, running: Tensor | None = None
) -> None:
    if len(trace.winners):
        rows = slice(None) if running is None else running.cpu().numpy()
        winners = torch.where(neurons.fired.any(1), neurons.fired.int().argmax(1), -1)
        trace.winners[rows, step] = winners.cpu().numpy()[rows]
        if len(trace.potentials):
            trace.potentials[rows, step] = neurons.v.cpu().numpy()[rows]
