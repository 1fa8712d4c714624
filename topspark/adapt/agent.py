"""A model at work on a stream: it answers, perhaps learns, and clocks itself."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Self

import numpy as np

from topspark.backends.compute import Compute
from topspark.backends.energy import energy_per_call
from topspark.backends.protocol import Backend
from topspark.data import Split
from topspark.data.arrays import Array
from topspark.errors import TopSparkError
from topspark.model import Model
from topspark.simulator import Simulator

# Neuron labels rest on the labelled images among about this many of the stream's latest.
_LABEL_MEMORY = 10_000
_TRIALS = 3


@dataclass(frozen=True)
class Habits:
    early_exit: bool = False
    learn: bool = False
    labelled_every: int = 10  # The learner sees the label of one image in so many.
    one_by_one: bool = False  # Each image is a call of its own, as a deadline needs.


class Agent:
    def __init__(self, model: Model, compute: Compute | Backend, habits: Habits) -> None:
        self.simulator, self.habits = Simulator(model, compute), habits
        self._start, self._seen = model, 0
        self._labels_held = float(model.statistics.images.sum()) if model.statistics else 0.0
        blank = Split(np.zeros((1, model.data.inputs), np.uint8), None)
        self.simulator.prepare(blank, presentations=habits.learn, inferences=1)

    def fresh(self, **habits: bool) -> Self:
        """Another agent, with the model that this one began with."""
        return type(self)(self._start, self.simulator.backend, replace(self.habits, **habits))

    def handle(self, images: Split, timesteps: int) -> tuple[Array, Array]:
        """Return the predictions, and the seconds of each call."""
        count = len(images.images)
        size = 1 if self.habits.one_by_one else count
        calls = [part(images, slice(start, start + size)) for start in range(0, count, size)]
        if self.habits.one_by_one:
            self.simulator.timesteps = timesteps  # Between images, so no deadline is running.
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
        """The fastest of a few trials at each T, on a copy of the model."""
        copy = self.fresh()

        def trial(timesteps: int) -> float:
            return float(copy.handle(sample, timesteps)[1].sum()) / len(sample.images)

        return {t: min(trial(t) for _ in range(_TRIALS)) for t in choices}

    def power(self, sample: Split, watts: float | None) -> tuple[float, str]:
        """Watts at this work, and their source. A sensor is far too slow to meter each image."""
        copy, timesteps = self.fresh(), self._start.parameters.timesteps
        seconds = copy.seconds_per_image(sample, [timesteps])[timesteps] * len(sample.images)
        backend = copy.simulator.backend
        energy = energy_per_call(backend, lambda: copy.handle(sample, timesteps), seconds, watts)
        if not energy.joules:
            raise TopSparkError(
                f"An energy budget needs the device's power, and the {backend.name} back end has "
                "no sensor here. State it with --watts, or give a --deadline."
            )
        return energy.joules / seconds, energy.source

    def _predictions(self, images: Split) -> Array:
        return self.simulator.respond(images, early_exit=self.habits.early_exit).predictions

    def _answer(self, images: Split) -> Array:
        predictions = self._predictions(images)  # Before learning, so an image never helps itself.
        if self.habits.learn:
            self.simulator.learn(images)
            every = self.habits.labelled_every
            self._refresh_labels(part(images, slice(-self._seen % every, None, every)))
            self._seen += len(images.images)
        return predictions

    def _refresh_labels(self, labelled: Split) -> None:
        if count := len(labelled.images):
            # Shrink old counts to the memory at once. The thousands of labels from training
            # would otherwise outvote the new ones long after the weights had moved.
            room = max(0, _LABEL_MEMORY / self.habits.labelled_every - count)
            keep = min(1, room / self._labels_held)
            self.simulator.label(labelled, keep=keep)
            self._labels_held = keep * self._labels_held + count


def part(images: Split, which: slice | Array) -> Split:
    labels = None if images.labels is None else images.labels[which]
    return Split(images.images[which], labels)
