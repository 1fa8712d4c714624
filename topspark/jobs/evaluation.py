"""Testing a model, and the figures that every job reports."""

import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from topspark.backends.energy import energy_per_call, require_watts
from topspark.data import Label, Split
from topspark.data.arrays import Array
from topspark.errors import TopSparkError
from topspark.jobs.history import HistoryPoint
from topspark.limits import require_memory
from topspark.model.synapses import footprint_bytes
from topspark.profiling.timer import KernelTime
from topspark.progress import Progress, no_progress
from topspark.simulator import Simulator

_NOT_IN_JSON = ("predictions", "labels", "classes")


@dataclass(frozen=True)
class Result:
    """docs/cli.md explains each field. Rates leave out compiling and reading files."""

    accuracy: float | None
    silent_fraction: float | None
    mean_steps: float | None
    dead_fraction: float
    test_images: int
    early_exit: bool
    backend: str
    variant: str
    parameters: dict[str, Any]
    state_sha256: str
    kernels: list[KernelTime]
    infer_images_per_s: float | None
    infer_joules: float | None
    joules: float | None
    energy_source: str
    footprint_bytes: int | None = None
    train_images_per_s: float | None = None
    train_seconds: float | None = None
    label_seconds: float | None = None
    train_joules: float | None = None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Why `auto` chose as it did.
    history: list[HistoryPoint] = field(default_factory=list, repr=False)
    # Indices into `classes`. -1 is no answer, or a label that the model was never trained on.
    predictions: Array = field(default_factory=lambda: np.zeros(0, np.int32), repr=False)
    labels: Array | None = field(default=None, repr=False)
    classes: tuple[Label, ...] = field(default=(), repr=False)

    @property
    def confusion(self) -> Array:
        """Counts, with a row for each true class and a column for each answer, then for none."""
        if self.labels is None:
            raise TopSparkError("A confusion matrix needs labels, and these samples have none.")
        return confusion_matrix(self.labels, self.predictions, len(self.classes))

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in _NOT_IN_JSON}


def confusion_matrix(labels: Array, predictions: Array, classes: int) -> Array:
    require_memory(8 * classes**2, "The confusion matrix", "Use `predictions` and `labels`.")
    counts, known = np.zeros((classes, classes + 1), np.int64), labels >= 0
    np.add.at(counts, (labels[known], predictions[known]), 1)
    return counts


def evaluate(
    simulator: Simulator,
    test: Split,
    *,
    early_exit: bool = False,
    watts: float | None = None,
    progress: Progress = no_progress,
) -> Result:
    """Run the images with learning off, and score them if they have labels."""
    require_watts(watts)
    count = len(test)
    simulator.prepare(test, inferences=count)
    start = time.perf_counter()
    responses = simulator.respond(test, early_exit=early_exit, progress=progress)
    seconds = time.perf_counter() - start
    backend, model = simulator.backend, simulator.model
    kernels = [] if backend.why_untimed else backend.timer.totals()
    energy = energy_per_call(
        backend, lambda: simulator.respond(test, early_exit=early_exit), seconds, watts
    )
    assert model.statistics

    def mean(values: Array) -> float | None:
        return float(values.mean()) if count else None

    return Result(
        accuracy=test.accuracy(responses.predictions),
        silent_fraction=mean(responses.spikes == 0),
        mean_steps=mean(responses.steps),
        dead_fraction=model.statistics.dead_fraction(),
        test_images=count,
        early_exit=early_exit,
        backend=backend.name,
        variant=backend.variant,
        parameters=asdict(model.parameters.scaled()),
        state_sha256=model.state_sha256(),
        kernels=kernels,
        infer_images_per_s=count / seconds if count and not backend.why_untimed else None,
        infer_joules=energy.joules,
        joules=energy.joules,
        energy_source=energy.source,
        footprint_bytes=footprint_bytes(model),
        notes=list(backend.notes),
        predictions=responses.predictions,
        labels=test.labels,
        classes=model.data.classes,
    )
