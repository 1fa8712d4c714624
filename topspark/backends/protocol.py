"""What every back end offers, and the arrays that pass in and out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np

from topspark.data.arrays import Array
from topspark.limits import require_memory
from topspark.model import Network
from topspark.model.parameters import Parameters
from topspark.model.readout import Readout
from topspark.profiling.spans import SpanTimer
from topspark.profiling.timer import Timer

if TYPE_CHECKING:
    from topspark.backends.devices import Device


class Responses(NamedTuple):
    predictions: Array  # int32 (images,): a class's index, or -1 where no spike voted
    spikes: Array  # int32 (images,), over all groups
    steps: Array  # int32 (images,): the groups' mean, rounded up

    @classmethod
    def joined(cls, parts: Sequence["Responses"]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Trace(NamedTuple):
    """The state at the end of each step, which a back end fills in. Empty arrays are skipped.

    With groups, each image has a row for each, and neurons and inputs count within the group.
    """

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

    def of_images(self, start: int, stop: int, groups: int) -> "Trace":
        """A view of these images' rows. Engines know `NO_TRACE` by identity, so it stays itself."""
        rows = slice(start * groups, stop * groups)
        return self if self is NO_TRACE else Trace(*(array[rows] for array in self))


NO_TRACE = Trace.blank(0, 0, 0, 0, potentials=False, traces=False)


class Engine(Protocol):
    """Networks of one shape, with the same fields and formulas, loaded on a back end.

    Images are uint8 (count, inputs), or longer rows under spacing `given`. Each group of neurons
    runs as a network of its own, and stops early by its own votes. An image's class follows from
    the sum of all groups' votes.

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


class Backend(ABC):
    """Somewhere to run. Callers ask these attributes, and never branch on the name."""

    name: str
    variant: str
    timer: Timer
    threads: int | None = None  # Host threads that do the work. None where a GPU does.
    card: str | None = None  # The GPU's PCI bus id or UUID, by which NVML finds it.
    card_name: str | None = None
    device: "Device | None" = None  # Where our CUDA kernels are launched, if they are.
    why_untimed: str | None = None  # Set where time and energy mean nothing.
    own_kernels = True  # False for PyTorch, to which our ceilings and counts do not apply.
    networks_at_once = 1  # So many, training together, fill the hardware.
    notes: tuple[str, ...] = ()  # What `auto` has to tell the user. A job may add to them.
    fixed_batch: int | None = None  # If set, any other number of images is compiled anew.

    @property
    def title(self) -> str:
        return f"{self.name} {self.variant}"

    @abstractmethod
    def load(self, networks: Sequence[Network]) -> Engine:
        """Copy the networks in. The caller's arrays are never changed."""

    def predict_one(self, engine: Engine, image: Array, readout: Readout) -> int:
        """The prediction of `engine.infer` for one row. A back end may have a shorter way to it."""
        return int(engine.infer(image, readout).predictions[0])

    def span_timer(self) -> SpanTimer:
        """A new timer that keeps every call, for profiles."""
        return SpanTimer()
