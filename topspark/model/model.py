"""A network as data: its settings, what it has learned, and how far it has come."""

import hashlib
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from topspark.data import DataInfo, Dataset
from topspark.data.arrays import Array, to_host
from topspark.errors import TopSparkError
from topspark.limits import MAX_PRESENTATIONS, MAX_TIMESTEPS, require_memory
from topspark.model.frozen import frozen
from topspark.model.local import field_shape, receptive_fields
from topspark.model.network import Network, group_parameters
from topspark.model.parameters import Parameters
from topspark.model.readout import DEAD, ClassStatistics
from topspark.model.timed import require_suited_spacing

# The model, an engine's float and 16-bit copies, the trained model, and three on the way to a file.
_BYTES_PER_SYNAPSE = 26
_PATCHES_TRIED = 20  # For each neuron.
_INFERENCE_SETTINGS = ("weight_bits", "prune", "readout")


@dataclass(frozen=True, eq=False)
class Model:
    """Checked when it is made, since the kernels check nothing. Its arrays are read-only."""

    parameters: Parameters  # Before scaling.
    data: DataInfo
    weights: Array  # float32 (groups * neurons, a group's inputs)
    thetas: Array  # float32 (groups * neurons,)
    presented: int = 0
    statistics: ClassStatistics | None = None  # None until labelled.
    exit_lead: float | None = None  # None until calibrated; infinite if no early exit is safe.

    def __post_init__(self) -> None:
        require_suited_spacing(self.parameters.spacing, self.data)
        object.__setattr__(self, "weights", frozen("weights", self.weights, np.float32, most=1))
        object.__setattr__(self, "thetas", frozen("thetas", self.thetas, np.float32))
        groups, inputs = _checked_shape(self.parameters, self.data)
        neurons, classes = groups * self.parameters.neurons, len(self.data.classes)
        _require_shape("weights (neurons, inputs)", self.weights, (neurons, inputs))
        _require_shape("thetas", self.thetas, (neurons,))
        if self.statistics:
            _require_shape("class spikes", self.statistics.spikes, (neurons, classes))
            _require_shape("class images", self.statistics.images, (classes,))
            if perceptron := self.statistics.perceptron:
                _require_shape("perceptron weights", perceptron.weights, (neurons, classes))
                _require_shape("perceptron sums", perceptron.sums, (neurons, classes))
        if self.presented % 1 or not 0 <= self.presented <= MAX_PRESENTATIONS:
            raise TopSparkError(f"presented must be a whole number in 0..{MAX_PRESENTATIONS:,}.")
        object.__setattr__(self, "presented", int(self.presented))
        if self.exit_lead is not None and not self.exit_lead >= 0:
            raise TopSparkError(f"exit_lead must be None or at least 0, not {self.exit_lead}.")

    def __reduce__(self) -> tuple[Any, ...]:
        """Through the constructor, or a copy's arrays would be writable."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @classmethod
    def untrained(cls, dataset: Dataset, parameters: Parameters) -> Self:
        groups, inputs = _checked_shape(parameters, dataset.info)
        neurons = groups * parameters.neurons
        require_memory(
            neurons * (inputs * _BYTES_PER_SYNAPSE + len(dataset.info.classes) * 64),
            f"A network of {inputs:,} inputs and {neurons:,} neurons",
            "Use fewer --neurons.",
        )
        seen = receptive_fields(parameters, dataset.info)
        weights = np.empty((neurons, inputs), np.float32)
        for k, own in enumerate(np.split(weights, groups)):
            field = None if seen is None else seen[k]
            _fill_initial(own, group_parameters(parameters, k), dataset.train.images, field)
        return cls(parameters, dataset.info, weights, np.zeros(neurons, np.float32))

    def with_weights(self, weights: Any, thetas: Any = None) -> Self:
        """A copy with these weights in 0..1. Neuron labels stay; early exit must be calibrated."""
        thetas = self.thetas if thetas is None else thetas
        return replace(self, weights=weights, thetas=thetas, exit_lead=None)

    def with_settings(self, /, **settings: Any) -> Self:
        """A copy that reads the same weights and labels another way, with no new training.

        Another read-out has other votes, so its early exit must be calibrated.
        """
        parameters = self.parameters.changed(**settings)
        if fixed := [name for name in settings if name not in _INFERENCE_SETTINGS]:
            raise TopSparkError(
                f"A trained model can change only {', '.join(_INFERENCE_SETTINGS)}. "
                f"For another {fixed[0]}, train again."
            )
        exit_lead = self.exit_lead if parameters.readout == self.parameters.readout else None
        return replace(self, parameters=parameters, exit_lead=exit_lead)

    @property
    def group_count(self) -> int:
        return len(self.thetas) // self.parameters.neurons

    @property
    def fields(self) -> Array | None:
        """The inputs that each group sees, as int32 (groups, a group's inputs). None for all."""
        return receptive_fields(self.parameters, self.data)

    @property
    def neuron_labels(self) -> Array:
        """Each neuron's index into `data.classes`, or -1 if it never fired or is not labelled."""
        if self.statistics is None:
            return np.full(len(self.thetas), DEAD, np.int32)
        return self.statistics.neuron_labels()

    def network(self) -> Network:
        return Network(self.parameters.scaled(), self.weights, self.thetas, self.fields)

    def at_timesteps(self, timesteps: int) -> Self:
        """The same network for another T. Learned thetas shrink with the time to overcome them."""
        old, new = self.parameters, self.parameters.changed(timesteps=timesteps)
        factor = np.float32((new.timesteps / old.timesteps) ** old.theta_power)
        return replace(self, parameters=new, thetas=self.thetas * factor)

    def state_sha256(self) -> str:
        digest = hashlib.sha256(np.ascontiguousarray(self.weights, "<f4").data)
        digest.update(np.ascontiguousarray(self.thetas, "<f4").data)
        return digest.hexdigest()


def _checked_shape(p: Parameters, data: DataInfo) -> tuple[int, int]:
    groups, inputs = field_shape(p, data)
    if groups * p.timesteps > MAX_TIMESTEPS:  # An image's votes must add up within 32 bits.
        raise TopSparkError(
            f"{groups:,} groups times {p.timesteps:,} timesteps is more than {MAX_TIMESTEPS:,}. "
            "Use a longer stride or fewer --timesteps."
        )
    return groups, inputs


def _require_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        hint = " Transpose them." if array.shape == shape[::-1] else ""
        raise TopSparkError(f"{name} must have the shape {shape}, not {array.shape}.{hint}")


def _fill_initial(weights: Array, p: Parameters, images: Array, field: Array | None) -> None:
    # RandomState, because NumPy promises that its streams never change.
    random = np.random.RandomState([p.seed, 0])
    picks = random.permutation(len(images))
    if field is not None and p.initial_weights == "images":
        # Near an edge most patches are blank, and a neuron that starts at one starts at noise.
        images = to_host(images[picks[: _PATCHES_TRIED * p.neurons]]).take(field, 1)
        picks = np.flatnonzero(images.any(1)) if images.any() else np.arange(len(images))
    picks = np.resize(picks, p.neurons)
    for start in range(0, p.neurons, 256):  # In blocks, to keep the float64 copies small.
        block = weights[start : start + 256]
        raw = random.uniform(0, 0.3, block.shape)
        if p.initial_weights == "images":
            # The noise, under a third of a grey level, parts neurons that drew the same image.
            raw += to_host(images[picks[start : start + 256]])[:, : block.shape[1]]
        elif p.initial_weights != "uniform":
            raise NotImplementedError(p.initial_weights)
        norms = {"l1": raw.sum(1), "l2": np.sqrt(np.square(raw).sum(1))}[p.weight_metric]
        block[:] = np.minimum(raw * (p.weight_norm / norms[:, None]), 1)
