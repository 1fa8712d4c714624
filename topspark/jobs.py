"""The two whole jobs, training and testing, with their times, energy and result."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from topspark.backends.compute import Compute
from topspark.backends.energy import energy_per_call, metered
from topspark.backends.protocol import Backend
from topspark.data import Dataset, Split
from topspark.data.arrays import Array
from topspark.errors import TopSparkError
from topspark.files import require_writable
from topspark.model import Model
from topspark.model.file import MODEL, save_model
from topspark.model.health import training_warnings
from topspark.profiling.timer import KernelTime
from topspark.progress import Progress, no_progress
from topspark.simulator import Simulator

CHECKPOINT_SECONDS = 10.0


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
    train_images_per_s: float | None = None
    train_seconds: float | None = None
    label_seconds: float | None = None
    train_joules: float | None = None
    warnings: list[str] = field(default_factory=list)
    predictions: Array = field(default_factory=lambda: np.zeros(0, np.int32), repr=False)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "predictions"}


def evaluate(
    simulator: Simulator,
    test: Split,
    *,
    early_exit: bool = False,
    watts: float | None = None,
    progress: Progress = no_progress,
) -> Result:
    """Run the images with learning off, and score them if they have labels."""
    count = len(test.images)
    simulator.prepare(test, inferences=count)
    start = time.perf_counter()
    responses = simulator.respond(test, early_exit=early_exit, progress=progress)
    seconds = time.perf_counter() - start
    backend, model = simulator.backend, simulator.model
    kernels = backend.timer.totals()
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
        infer_images_per_s=count / seconds if count else None,
        infer_joules=energy.joules,
        joules=energy.joules,
        energy_source=energy.source,
        predictions=responses.predictions,
    )


def train(
    model: Model,
    dataset: Dataset,
    compute: Compute | Backend | None = None,
    *,
    out: str | Path | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    label_size: int | None = None,
    test_size: int | None = None,
    early_exit: bool = False,
    watts: float | None = None,
    progress: Progress = no_progress,
) -> tuple[Model, Result]:
    """Train from where the model stands, label, calibrate early exit, save to `out`, and test."""
    given, own = dataset.info, model.data
    if (given.fingerprint, given.validation_size) != (own.fingerprint, own.validation_size):
        raise TopSparkError(
            f"This is not the data that the model began training on ({model.data.name}). "
            "Give the same --dataset and --validation-size."
        )
    if out:
        require_writable(out, MODEL)
    simulator = Simulator(model, compute)
    labelling, test = dataset.train.first(label_size), dataset.test.first(test_size)
    presentations = max(0, model.parameters.presentations - model.presented)
    simulator.prepare(dataset.train, presentations, len(labelling.images) + len(test.images))

    def save() -> None:
        if out:
            save_model(simulator.model, out)

    with metered(simulator.backend, watts) as energy:
        train_seconds = _train_saving(simulator, dataset.train, save, checkpoint_seconds, progress)
    start = time.perf_counter()
    simulator.label(labelling, progress=progress)
    label_seconds = time.perf_counter() - start
    kernels = simulator.backend.timer.totals()
    simulator.calibrate(labelling)
    save()

    result = evaluate(simulator, test, early_exit=early_exit, watts=watts, progress=progress)
    parts = [joules for joules in (energy.joules, result.joules) if joules is not None]
    return simulator.model, replace(
        result,
        kernels=kernels + result.kernels,
        train_images_per_s=presentations / train_seconds if presentations else None,
        train_seconds=train_seconds,
        label_seconds=label_seconds,
        train_joules=energy.joules,
        joules=sum(parts) if len(parts) == 2 else None,
        energy_source=result.energy_source if energy.joules is not None else energy.source,
        warnings=training_warnings(
            simulator.model, dataset.train.images, result.silent_fraction, result.accuracy
        ),
    )


def _train_saving(
    simulator: Simulator, images: Split, save: Callable[[], None], every: float, progress: Progress
) -> float:
    """Train with checkpoints, and return the seconds spent on training alone."""
    start = last_saved = time.perf_counter()
    saving = 0.0

    def after_piece(stage: str, done: int, total: int) -> None:
        nonlocal last_saved, saving
        if (now := time.perf_counter()) - last_saved >= every:
            save()
            last_saved = time.perf_counter()
            saving += last_saved - now
        progress(stage, done, total)

    try:
        simulator.train(images, after_piece)
    except KeyboardInterrupt:
        save()
        raise
    return time.perf_counter() - start - saving
