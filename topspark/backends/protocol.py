"""What every back end offers, and the arrays that pass in and out."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from topspark.limits import require_memory
from topspark.parameters import Parameters
from topspark.profiling.timer import Timer

Array = NDArray[Any]


class Network(NamedTuple):
    parameters: Parameters  # As run, after scaling.
    weights: Array  # float32 (neurons, inputs)
    thetas: Array  # float32 (neurons,)


class Readout(NamedTuple):
    """A class scores the votes of the spikes so far, over its divisor."""

    votes: Array  # int32 (neurons, classes)
    divisors: Array  # float32 (classes,)
    exit_lead: float = math.inf  # An image stops once the first class leads by this much.


class Responses(NamedTuple):
    predictions: Array  # int32 (images,): a class's index, or -1 where no spike voted
    spikes: Array  # int32 (images,)
    steps: Array  # int32 (images,)


class Trace(NamedTuple):
    """The state at the end of each step, which a back end fills in. Empty arrays are skipped."""

    winners: Array  # int32 (images, steps): the neuron that fired, or -1
    potentials: Array  # float32 (images, steps, neurons), after any reset
    pre_traces: Array  # float32 (images, steps, inputs), in learning only
    post_traces: Array  # float32 (images, steps, neurons), in learning by stdp1 only

    @classmethod
    def blank(
        cls, images: int, steps: int, neurons: int, inputs: int, *, potentials: bool, traces: bool
    ) -> Self:
        per_step = 1 + potentials * neurons + traces * (inputs + neurons)
        require_memory(4 * images * steps * per_step, "The recording", "Record fewer images.")
        return cls(
            np.full((images, steps), -1, np.int32),
            np.zeros((images * potentials, steps, neurons), np.float32),
            np.zeros((images * traces, steps, inputs), np.float32),
            np.zeros((images * traces, steps, neurons), np.float32),
        )


NO_TRACE = Trace.blank(0, 0, 0, 0, potentials=False, traces=False)


class Engine(Protocol):
    """Networks of one shape, loaded on a back end. Images are uint8 (count, inputs).

    A call with no images compiles what the real call needs. Only the first network is traced,
    labelled and tested.
    """

    def train(
        self, images: Array, orders: Array, first_presentation: int, trace: Trace = NO_TRACE
    ) -> None:
        """Let network k learn from `images[orders[k]]`."""

    def label(self, images: Array, labels: Array, classes: int) -> Array:
        """Return each neuron's spike total per class, as int64 (neurons, classes)."""

    def infer(self, images: Array, readout: Readout | None, trace: Trace = NO_TRACE) -> Responses:
        """Show the images with learning off. With no read-out, nothing is predicted."""

    def retune(self, parameters: Parameters, thetas: Array) -> None:
        """Give the first network other settings and thetas, and keep its weights."""

    def networks(self) -> list[Network]:
        """Copies of the present state, on the host."""


class Backend(Protocol):
    name: str
    variant: str
    timer: Timer

    def load(self, networks: Sequence[Network]) -> Engine:
        """Copy the networks in. The caller's arrays are never changed."""


def on_host(array: Any) -> Array:
    """A NumPy array for what may be a CuPy one."""
    return array if isinstance(array, np.ndarray) else array.get()
