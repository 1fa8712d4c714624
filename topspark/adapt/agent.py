"""A model at work on a stream: it answers, perhaps learns, and clocks itself."""

from collections.abc import Iterable
from functools import partial
from time import perf_counter
from typing import Self

import numpy as np

from topspark.adapt.options import AdaptOptions
from topspark.backends.compute import Compute
from topspark.backends.energy import energy_per_call
from topspark.backends.protocol import Backend
from topspark.data import Split
from topspark.data.arrays import Array
from topspark.errors import TopSparkError
from topspark.model import Model
from topspark.profiling.noise import repeat_until_steady, summarise
from topspark.simulator import Simulator

# Neuron labels rest on the labelled images among about this many of the stream's latest.
_LABEL_MEMORY = 10_000
_TRIALS = 3


class Agent:
    def __init__(
        self, model: Model, compute: Compute | Backend, options: AdaptOptions, frozen: bool = False
    ) -> None:
        self.simulator, self.options = Simulator(model, compute), options
        self._start, self._seen, self._learns = model, 0, options.learn and not frozen
        self._labels_held = float(model.statistics.images.sum()) if model.statistics else 0.0
        blank = Split.blank(model.data)
        self.simulator.prepare(blank, presentations=self._learns, inferences=1)

    def fresh(self, *, frozen: bool = False) -> Self:
        """Another agent, with the model that this one began with. A frozen one does not learn."""
        return type(self)(self._start, self.simulator.backend, self.options, frozen)

    def handle(self, images: Split, timesteps: int) -> tuple[Array, Array]:
        """Return the predictions, and the seconds of each call."""
        calls = [images]
        if self.options.deadline:  # Each image has its own, and none runs between two images.
            calls = [images[k : k + 1] for k in range(len(images))]
            self.simulator.timesteps = timesteps
        predictions, marks = [], [perf_counter()]
        self.simulator.timesteps = timesteps
        for call in calls:
            predictions.append(self._answer(call))
            marks.append(perf_counter())
        return np.concatenate(predictions), np.diff(marks)

    def accuracy(self, images: Split, timesteps: int) -> float | None:
        """With learning off."""
        self.simulator.timesteps = timesteps
        return images.accuracy(self._predictions(images))

    def seconds_per_image(self, sample: Split, choices: Iterable[int]) -> dict[int, float]:
        """The median of a few trials at each T, on a copy of the model."""
        copy = self.fresh()

        def trial(timesteps: int) -> float:
            return float(copy.handle(sample, timesteps)[1].sum()) / len(sample)

        return {
            t: summarise(repeat_until_steady(partial(trial, t), 0, _TRIALS)).median for t in choices
        }

    def power(self, sample: Split) -> tuple[float, str]:
        """Watts at this work, and their source. A sensor is far too slow to meter each image."""
        copy, timesteps = self.fresh(), self._start.parameters.timesteps
        seconds = copy.seconds_per_image(sample, [timesteps])[timesteps] * len(sample)
        backend = copy.simulator.backend
        energy = energy_per_call(
            backend, lambda: copy.handle(sample, timesteps), seconds, self.options.watts
        )
        if not energy.joules:
            raise TopSparkError(
                f"An energy budget needs the device's power, and the {backend.name} back end has "
                "no sensor here. State it with --watts, or give a --deadline."
            )
        return energy.joules / seconds, energy.source

    def _predictions(self, images: Split) -> Array:
        return self.simulator.respond(images, early_exit=self.options.early_exit).predictions

    def _answer(self, images: Split) -> Array:
        predictions = self._predictions(images)  # Before learning, so an image never helps itself.
        if self._learns:
            self.simulator.learn(images)
            every = self.options.labelled_every
            self._refresh_labels(images[-self._seen % every :: every])
            self._seen += len(images)
        return predictions

    def _refresh_labels(self, labelled: Split) -> None:
        if count := len(labelled):
            # Shrink old counts to the memory at once. The thousands of labels from training
            # would otherwise outvote the new ones long after the weights had moved.
            room = max(0, _LABEL_MEMORY / self.options.labelled_every - count)
            keep = min(1, room / self._labels_held)
            self.simulator.label(labelled, keep=keep)
            self._labels_held = keep * self._labels_held + count
