"""The network as a scikit-learn classifier."""

import math
import warnings
from threading import Lock
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from topspark.backends.compute import Compute
from topspark.data import (
    Dataset,
    Recordings,
    Split,
    as_recordings,
    class_indices,
    from_arrays,
    to_images,
)
from topspark.data.arrays import Array, is_frame, namespace, to_host
from topspark.data.labels import as_labels
from topspark.data.spikes import holds_events
from topspark.errors import TopSparkError
from topspark.model import Model
from topspark.model.health import training_warnings
from topspark.model.parameters import checked_name
from topspark.model.presets import default_preset, preset_parameters, preset_shape
from topspark.simulator import Simulator

# `partial_fit` forgets class statistics over this many images per neuron, as neurons move on.
_MEMORY_PER_NEURON = 25
_ROWS_TO_SHOW_RANGES = 50
# Not an attribute, since scikit-learn copies and pickles those.
_first_batch = Lock()


class TopSparkClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Learns without labels by STDP, and uses the labels only for the neurons' votes.

    `neurons`, `timesteps` and `presentations` default to the preset's, and `settings` holds any
    other model parameter. `coding`, `invert` and `duration` are those of `from_arrays`, and
    `notes_` says what was chosen. A classifier has to answer, so a sample that gets no vote is
    given the most frequent class.
    """

    def __init__(
        self,
        neurons: int | None = None,
        *,
        preset: str | None = None,
        timesteps: int | None = None,
        presentations: int | None = None,
        rule: str = "stdp1",
        seed: int = 0,
        settings: dict[str, Any] | None = None,
        coding: str = "auto",
        invert: str | None = None,
        duration: float | None = None,
        early_exit: bool = False,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.neurons = neurons
        self.preset = preset
        self.timesteps = timesteps
        self.presentations = presentations
        self.rule = rule
        self.seed = seed
        self.settings = settings
        self.coding = coding
        self.invert = invert
        self.duration = duration
        self.early_exit = early_exit
        self.backend = backend
        self.threads = threads

    @property
    def model_(self) -> Model:
        """For `save_model`, and so for the command line."""
        check_is_fitted(self, "simulator_")
        return self.simulator_.model

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._checked(X), _labels(y)
        dataset = from_arrays(X, y, hold_out=False, coding=self.coding, invert=self.invert)
        simulator = self._untrained(dataset)
        simulator.train(dataset.train)
        simulator.label(dataset.train)
        simulator.calibrate(dataset.train)
        self._adopt(simulator, dataset, X, y)
        sample = dataset.train.spread(2000)
        predictions, spikes, _ = simulator.respond(sample)
        silent, accuracy = float(np.mean(spikes == 0)), sample.accuracy(predictions)
        for warning in training_warnings(simulator.model, sample.images, silent, accuracy):
            warnings.warn(warning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn from each sample once, in order. The first call fixes the coding and classes."""
        y = _labels(y)
        if not hasattr(self, "simulator_"):
            with _first_batch:
                if not hasattr(self, "simulator_"):
                    return self._begin(
                        self._checked(X), y, y if classes is None else _labels(classes)
                    )
        self._learn(
            self.simulator_, Split(self._coded(X).images, class_indices(y, self.simulator_.data))
        )
        return self

    def predict(self, X: Any) -> Array:
        images, simulator = self._coded(X), self.simulator_
        with simulator.lock:
            predictions = simulator.respond(images, early_exit=self.early_exit).predictions
            if (predictions < 0).any():
                statistics = simulator.model.statistics
                assert statistics
                predictions = np.where(predictions < 0, statistics.images.argmax(), predictions)
        return self.classes_[predictions]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return super().score(X, _labels(y), sample_weight)

    def transform(self, X: Any) -> Array:
        """Each neuron's spike count, as (samples, neurons), with the neurons group after group."""
        images = self._coded(X)
        return self.simulator_.spike_counts(images)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _checked(self, X: Any) -> Any:
        if self.coding == "spikes" or self.duration or holds_events(X):
            return as_recordings(X, duration=self.duration)
        return _samples(X)

    def _begin(self, X: Any, y: Array, classes: Array) -> Self:
        # A few rows say little about each column's range, but more about one for them all.
        is_few = len(X) < _ROWS_TO_SHOW_RANGES and not isinstance(X, Recordings) and _is_plain(X)
        coding = "shared" if self.coding == "auto" and is_few else self.coding
        dataset = from_arrays(
            X, y, hold_out=False, coding=coding, invert=self.invert, classes=classes
        )
        # The preset would fit the size and the fall of the learning rate to this one batch.
        neurons = preset_shape(
            dataset.info, self.preset or default_preset(dataset), self._settings()
        ).neurons
        halving = _MEMORY_PER_NEURON * neurons
        simulator = self._untrained(dataset, neurons=neurons, potentiation_halving=halving)
        self._learn(simulator, dataset.train)
        self._adopt(simulator, dataset, X, classes)
        return self

    def _learn(self, simulator: Simulator, batch: Split) -> None:
        assert batch.labels is not None
        if len(batch.labels) != len(batch) or (batch.labels < 0).any():
            raise TopSparkError(
                "Each sample needs a label from the classes that the first call knew. "
                "Pass them all to it as `classes`."
            )
        with simulator.lock:  # No prediction sees the new weights with the old labels.
            neurons = self.neurons or simulator.model.parameters.neurons
            simulator.learn(batch)
            simulator.label(batch, keep=math.exp(-len(batch) / _MEMORY_PER_NEURON / neurons))
            if self.early_exit:
                simulator.calibrate(batch)

    def _settings(self) -> dict[str, Any]:
        names = ("neurons", "timesteps", "presentations", "rule", "seed")
        named = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        return named | {checked_name(name): value for name, value in (self.settings or {}).items()}

    def _untrained(self, dataset: Dataset, **defaults: Any) -> Simulator:
        parameters = preset_parameters(dataset, self.preset, **(defaults | self._settings()))
        model = Model.untrained(dataset, parameters)
        return Simulator(model, Compute(self.backend, threads=self.threads))

    def _adopt(self, simulator: Simulator, dataset: Dataset, X: Any, labels: Array) -> None:
        validate_data(self, X, skip_check_array=True)  # Notes a table's column names.
        # In the caller's own type, and in the model's order.
        distinct = np.unique(labels)
        self.classes_ = distinct[np.argsort(class_indices(distinct, simulator.data))]
        self.n_features_in_, self.notes_ = simulator.data.width, dataset.notes
        self.simulator_ = simulator  # Last, since other threads take it to mean fitted.

    def _coded(self, X: Any) -> Split:
        check_is_fitted(self, "simulator_")
        data = self.simulator_.data
        if not (data.spikes or holds_events(X)) and not (
            data.coding and any(data.coding.categories)
        ):
            X = _samples(X)
            if not is_frame(X) and (width := math.prod(X.shape[1:])) != data.width:
                raise TopSparkError(
                    f"X has {width} features, but {type(self).__name__} is expecting "
                    f"{data.width} features as input."
                )
        return Split(to_images(X, data), None)


def _samples(X: Any) -> Any:
    """Checked in scikit-learn's words, where it can take them without losing names or a GPU."""
    if is_frame(X) or hasattr(X, "detach") or namespace(X) is not np:
        return X
    try:
        return check_array(X, allow_nd=True, ensure_all_finite=False, accept_sparse=True)
    except ValueError as error:
        raise TopSparkError(str(error)) from error


def _is_plain(X: Any) -> bool:
    """Whether it holds only numbers, with no gaps."""
    values = to_host(X)
    return values.dtype.kind in "biuf" and not np.isnan(values).any()


def _labels(y: Any) -> Array:
    if y is None:
        raise TopSparkError("The classifier requires y to be passed, but the target y is None.")
    labels = to_host(y)
    if labels.shape[1:] == (1,):
        labels = column_or_1d(labels, warn=True)
    if labels.ndim == 1 and labels.dtype.kind == "f" and (labels[np.isfinite(labels)] % 1).any():
        raise TopSparkError("The labels are continuous. Give whole numbers or words.")
    checked = as_labels(y if isinstance(y, list) else labels, "y")
    return labels if labels.ndim == 1 else np.array(checked)
