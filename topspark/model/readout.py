"""Each neuron's class statistics, and the votes that the two read-outs make of them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from topspark.data.arrays import Array
from topspark.model.frozen import frozen

DEAD = -1
# Votes are integers, so that they add up the same in any order.
WHOLE_VOTE = 2**15


class Readout(NamedTuple):
    """A class scores the votes of the spikes so far, over its divisor."""

    votes: Array  # int32 (neurons, classes)
    divisors: Array  # float32 (classes,)
    exit_lead: float = math.inf  # An image stops once the first class leads by this much.


@dataclass(frozen=True, eq=False)
class ClassStatistics:
    spikes: Array  # float64 (neurons, classes): spikes during labelling
    images: Array  # float64 (classes,): images shown

    def __post_init__(self) -> None:
        for name in ("spikes", "images"):
            object.__setattr__(self, name, frozen(f"class {name}", getattr(self, name), np.float64))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spikes, self.images)

    def mean_counts(self) -> Array:
        return self.spikes / np.where(self.images > 0, self.images, 1)

    def neuron_labels(self) -> Array:
        """Each neuron's class, or DEAD if it never fired."""
        return np.where(self.spikes.any(1), self.mean_counts().argmax(1), DEAD).astype(np.int32)

    def dead_fraction(self) -> float:
        return float(np.mean(self.neuron_labels() == DEAD))

    def readout(self, kind: str) -> Readout:
        assigned = self.neuron_labels()[:, None] == np.arange(len(self.images))
        sizes = assigned.sum(0)
        if kind == "class":
            shares, divisors = assigned, np.maximum(sizes, 1)
        elif kind == "proportion":
            means = self.mean_counts()
            totals = means.sum(1, keepdims=True)
            shares = means / np.where(totals > 0, totals, 1) * (sizes > 0)
            divisors = np.ones_like(sizes)
        else:
            raise NotImplementedError(kind)
        votes = np.rint(shares * float(WHOLE_VOTE)).astype(np.int32)
        # Dividing by a power of two is exact, so equal mean counts stay a tie.
        return Readout(votes, (divisors * WHOLE_VOTE).astype(np.float32))
