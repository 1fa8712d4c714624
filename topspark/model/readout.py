"""Each neuron's class statistics, and the votes that the read-outs make of them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from topspark.data.arrays import Array
from topspark.errors import TopSparkError
from topspark.model.frozen import frozen
from topspark.model.perceptron import Perceptron

DEAD = -1
# Votes are integers, so that they add up the same in any order.
WHOLE_VOTE = 2**15
# Read-outs whose votes speak for and against classes, so that only their differences count.
RELATIVE = ("evidence", "learned")
_PRIOR_SPIKES = 0.1  # Each neuron's, for each class, so that no single spike rules a class out.
_MOST_EVIDENCE = 16  # The natural logarithm of the odds that a whole vote stands for.


class Readout(NamedTuple):
    """A class scores the votes of the spikes so far, over its divisor."""

    votes: Array  # int32 (neurons, classes)
    divisors: Array  # float32 (classes,)
    exit_lead: float = math.inf  # An image stops once the first class leads by this much.


@dataclass(frozen=True, eq=False)
class ClassStatistics:
    spikes: Array  # float64 (neurons, classes): spikes during labelling
    images: Array  # float64 (classes,): images shown
    perceptron: Perceptron | None = None  # Only if the labelling was for read-out `learned`.

    def __post_init__(self) -> None:
        for name in ("spikes", "images"):
            object.__setattr__(self, name, frozen(f"class {name}", getattr(self, name), np.float64))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spikes, self.images, self.perceptron)

    def mean_counts(self) -> Array:
        return self.spikes / np.where(self.images > 0, self.images, 1)

    def neuron_labels(self) -> Array:
        """Each neuron's class, or DEAD if it never fired."""
        return np.where(self.spikes.any(1), self.mean_counts().argmax(1), DEAD).astype(np.int32)

    def dead_fraction(self) -> float:
        return float(np.mean(self.neuron_labels() == DEAD))

    def readout(self, kind: str) -> Readout:
        divisors = np.ones(len(self.images))
        if kind == "class":
            shares = self._assigned()
            divisors = np.maximum(shares.sum(0), 1)
        elif kind == "proportion":
            means = self.mean_counts()
            totals = means.sum(1, keepdims=True)
            shares = means / np.where(totals > 0, totals, 1) * self._assigned().any(0)
        elif kind == "evidence":
            logs = np.log(self.mean_counts() * self.images.mean() + _PRIOR_SPIKES)
            shares = _above_least(np.maximum(logs - logs.max(1)[:, None], -_MOST_EVIDENCE))
            shares /= _MOST_EVIDENCE
        elif kind == "learned":
            if self.perceptron is None:
                raise TopSparkError(
                    "The model was labelled for another read-out, and has no learned votes. "
                    "Train it with --set readout=learned, or call Simulator.label."
                )
            sums = _above_least(self.perceptron.sums)
            shares = sums / max(sums.max(), 1)
        else:
            raise NotImplementedError(kind)
        votes = np.rint(shares * float(WHOLE_VOTE)).astype(np.int32)
        # Dividing by a power of two is exact, so equal mean counts stay a tie.
        return Readout(votes, (divisors * WHOLE_VOTE).astype(np.float32))

    def _assigned(self) -> Array:
        return self.neuron_labels()[:, None] == np.arange(len(self.images))


def _above_least(votes: Array) -> Array:
    """Kernels take no negative vote. A shift that all classes share changes no answer."""
    return votes - votes.min(1, keepdims=True)
