"""The network as a scikit-learn classifier."""

import math
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from topspark.backends.compute import Compute
from topspark.data import Dataset, Split, class_indices, from_arrays, to_images
from topspark.data.arrays import Array, to_host
from topspark.data.labels import as_labels, classes_of
from topspark.errors import TopSparkError
from topspark.model import Model
from topspark.model.health import training_warnings
from topspark.model.presets import preset_parameters
from topspark.simulator import Simulator

# `partial_fit` forgets class statistics over this many images per neuron, as neurons move on.
_MEMORY_PER_NEURON = 25


class TopSparkClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Learns without labels by STDP, and uses the labels only to name the neurons.

    Features must not be negative. `timesteps` and `presentations` default to the preset's, and
    `settings` holds any other model parameter. A classifier has to answer, so a sample that
    gets no vote is given the most frequent class.
    """

    def __init__(
        self,
        neurons: int = 400,
        *,
        preset: str = "tuned",
        timesteps: int | None = None,
        presentations: int | None = None,
        rule: str = "stdp1",
        seed: int = 0,
        settings: dict[str, Any] | None = None,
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
        self.early_exit = early_exit
        self.backend = backend
        self.threads = threads

    @property
    def model_(self) -> Model:
        """For `save_model`, and so for the command line."""
        return self._fitted().model

    def fit(self, X: Any, y: Any) -> Self:
        dataset = from_arrays(X, y, hold_out=False)
        simulator = self._untrained(dataset)
        simulator.train(dataset.train)
        simulator.label(dataset.train)
        simulator.calibrate(dataset.train)
        self._adopt(simulator, X, y)
        sample = dataset.train.spread(2000)
        predictions, spikes, _ = simulator.respond(sample)
        silent, accuracy = float(np.mean(spikes == 0)), sample.accuracy(predictions)
        for warning in training_warnings(simulator.model, sample.images, silent, accuracy):
            warnings.warn(warning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn from each sample once, in order. The first call fixes the scale and the classes."""
        if not hasattr(self, "simulator_"):
            dataset, classes = from_arrays(X, y, hold_out=False), y if classes is None else classes
            names = classes_of(as_labels(classes, "classes"), "classes")
            dataset = replace(dataset, info=replace(dataset.info, classes=names))
            # The preset would fit the fall of the learning rate to this one batch.
            halving = _MEMORY_PER_NEURON * self.neurons
            self._adopt(self._untrained(dataset, potentiation_halving=halving), X, classes)
        simulator = self._fitted(X)
        batch = Split(to_images(X, simulator.data), class_indices(y, simulator.data))
        assert batch.labels is not None
        if len(batch.labels) != len(batch.images) or (batch.labels < 0).any():
            raise TopSparkError(
                "Each sample needs a label from the classes that the first call knew. "
                "Pass them all to it as `classes`."
            )
        simulator.learn(batch)
        simulator.label(
            batch, keep=math.exp(-len(batch.images) / _MEMORY_PER_NEURON / self.neurons)
        )
        if self.early_exit:
            simulator.calibrate(batch)
        return self

    def predict(self, X: Any) -> Array:
        simulator = self._fitted(X)
        predictions = simulator.respond(X, early_exit=self.early_exit).predictions
        if (predictions < 0).any():
            statistics = simulator.model.statistics
            assert statistics
            predictions = np.where(predictions < 0, statistics.images.argmax(), predictions)
        return self.classes_[predictions]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return super().score(X, to_host(y), sample_weight)

    def transform(self, X: Any) -> Array:
        """Each neuron's spike count, as (samples, neurons)."""
        return self._fitted(X).spike_counts(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _untrained(self, dataset: Dataset, **defaults: Any) -> Simulator:
        names = ("neurons", "timesteps", "presentations", "rule", "seed")
        named = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        parameters = preset_parameters(
            dataset, self.preset, **(defaults | named | (self.settings or {}))
        )
        model = Model.untrained(dataset, parameters)
        return Simulator(model, Compute(self.backend, threads=self.threads))

    def _adopt(self, simulator: Simulator, X: Any, labels: Any) -> None:
        validate_data(self, X, skip_check_array=True)  # Notes a table's column names.
        self.simulator_, self.n_features_in_ = simulator, simulator.data.inputs
        # In the caller's own type, and in the model's order.
        distinct = np.unique(to_host(labels))
        self.classes_ = distinct[np.argsort(class_indices(distinct, simulator.data))]

    def _fitted(self, X: Any = None) -> Simulator:
        check_is_fitted(self, "simulator_")
        if hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self.simulator_
