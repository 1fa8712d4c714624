"""The `learned` read-out: an averaged perceptron with a margin, over spikes and in integers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from topspark.data.arrays import Array
from topspark.data.shuffle import Shuffle
from topspark.errors import TopSparkError
from topspark.kernels.arithmetic import rule
from topspark.kernels.cpu.compiler import kernel

# The lead that the right class needs for each spike, in steps of a weight.
_MARGIN = 6
_STEP = 4096  # As weights are kept, so that they can fade by less than a step.
# Weights fade over no fewer samples than this, or they would lose more than they can relearn.
_SHORTEST_MEMORY = 1000
# A small set gets more passes, since one pass moves its weights too few steps to reach the margin.
_FEWEST_PASSES, _MOST_PASSES, _ENOUGH_SAMPLES = 4, 40, 100_000


class SpikeLists(NamedTuple):
    neurons: Array  # int32: the neuron of each spike, image after image
    counts: Array  # int64 (images,): how many of them each image has

    def images(self) -> Array:
        """The image of each spike."""
        return np.repeat(np.arange(len(self.counts)), self.counts)


@dataclass(frozen=True, eq=False)
class Perceptron:
    weights: Array  # int32 (neurons, classes): where learning stands
    sums: Array  # int64 (neurons, classes): of the weights after each sample. These vote.

    def __post_init__(self) -> None:
        if (self.weights.dtype, self.sums.dtype) != (np.int32, np.int64):
            raise TopSparkError("A perceptron has int32 weights and int64 sums.")
        self.weights.flags.writeable = self.sums.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.weights, self.sums)

    @classmethod
    def fitted(cls, spikes: SpikeLists, labels: Array, shape: tuple[int, int], seed: int) -> Self:
        """From zero, in shuffled passes."""
        count = len(labels)
        passes = min(max(_FEWEST_PASSES, _ENOUGH_SAMPLES // max(1, count)), _MOST_PASSES)
        order = Shuffle(seed, count).between(0, passes * count)
        zeros = np.zeros(shape, np.int32), np.zeros(shape, np.int64)
        learned = cls._after(*zeros, spikes, labels, order, online=False)
        # Each sample counts once, or the passes would outweigh the samples that come later.
        return cls(learned.weights * _STEP, learned.sums // passes * _STEP)

    def continued(self, spikes: SpikeLists, labels: Array, classes: int, keep: float) -> Self:
        """After each sample once, in order. What was learned before fades as `keep` says."""
        fade = max(keep, _SHORTEST_MEMORY / (_SHORTEST_MEMORY + len(labels)))
        old = np.s_[:, : self.weights.shape[1]]
        shape = (len(self.weights), classes)
        weights, sums = np.zeros(shape, np.int32), np.zeros(shape, np.int64)
        weights[old] = np.rint(fade * self.weights)
        # Four times as fast, or the votes would lag far behind the weights.
        sums[old] = np.rint(keep * fade * fade * fade * self.sums)
        return self._after(weights, sums, spikes, labels, np.arange(len(labels)), online=True)

    @classmethod
    def _after(
        cls,
        weights: Array,
        sums: Array,
        spikes: SpikeLists,
        labels: Array,
        order: Array,
        online: bool,
    ) -> Self:
        sums += weights * np.int64(len(order))
        starts = np.concatenate([[0], np.cumsum(spikes.counts)])
        scores = np.zeros(weights.shape[1], np.int64)
        _learn(
            weights, sums, spikes.neurons, starts, labels.astype(np.int32), order, scores, online
        )
        return cls(weights, sums)


@rule
def _move(
    weights: Array, sums: Array, fired: Array, label: int, rival: int, by: int, turns_left: int
) -> None:
    """A move counts in the sums once for each turn that is left, so no turn adds up the table."""
    for neuron in fired:
        weights[neuron, label] += by
        weights[neuron, rival] -= by
        sums[neuron, label] += by * turns_left
        sums[neuron, rival] -= by * turns_left


def _perceptron_steps(
    weights: Array,
    sums: Array,
    neurons: Array,
    starts: Array,
    labels: Array,
    order: Array,
    scores: Array,
    online: bool,
) -> None:
    step = _STEP if online else 1
    for turn, image in enumerate(order):
        fired, label = neurons[starts[image] : starts[image + 1]], labels[image]
        scores[:] = 0
        for neuron in fired:
            for k in range(len(scores)):
                scores[k] += weights[neuron, k]
        rival = -1
        for k in range(len(scores)):
            if k != label and (rival < 0 or scores[k] > scores[rival]):
                rival = k
        lead, margin = scores[label] - scores[rival], _MARGIN * step * len(fired)
        if rival < 0 or not len(fired) or lead > margin:
            continue
        left = len(order) - turn
        _move(weights, sums, fired, label, rival, step, left)
        if online:
            # No pass follows, and the data may have changed, so go all the way to the margin.
            moved = 0
            for neuron in fired:
                moved += weights[neuron, label] - weights[neuron, rival]
            more = (margin - lead) // (moved - lead) * step
            _move(weights, sums, fired, label, rival, more, left)


_learn = kernel(_perceptron_steps, folders=(Path(__file__).parent,))
