"""Training, labelling, saving and testing one model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from topspark.backends.compute import Compute
from topspark.backends.energy import STATED, Energy, metered, require_watts
from topspark.backends.protocol import Backend
from topspark.data import Dataset, Split
from topspark.errors import TopSparkError
from topspark.jobs.checkpoints import Checkpoints
from topspark.jobs.curve import Validator, curve_stops
from topspark.jobs.evaluation import Result, evaluate
from topspark.jobs.history import HistoryPoint, load_history
from topspark.model import Model
from topspark.model.file import checkpoint_path
from topspark.model.health import training_warnings
from topspark.progress import Progress, no_progress
from topspark.simulator import Simulator


def train(
    model: Model,
    dataset: Dataset,
    compute: Compute | Backend | None = None,
    *,
    out: str | Path | None = None,
    checkpoint_seconds: float = 10.0,
    label_size: int | None = None,
    test_size: int | None = None,
    early_exit: bool = False,
    calibrate: bool = True,
    evaluate_every: int | None = None,
    validation: Split | None = None,
    history: Sequence[HistoryPoint] = (),
    watts: float | None = None,
    progress: Progress = no_progress,
) -> tuple[Model, Result]:
    """Train from where the model stands, label, calibrate early exit, save to `out`, and test.

    `evaluate_every` adds points on `validation` to `history`, or to the curve kept beside `out`.
    """
    _require_fitting(model, dataset)
    require_watts(watts)
    simulator = Simulator(model, compute)
    checkpoints = Checkpoints(simulator, out, checkpoint_seconds, progress)
    if out and model.presented and not history:
        history = load_history(checkpoint_path(out), model) or load_history(out, model)
    if history or evaluate_every:
        checkpoints.keep_history(history)
    stops, validator = [model.parameters.presentations], None
    if evaluate_every is not None:
        own = compute if isinstance(compute, Compute) else Compute()
        stops = curve_stops(model, evaluate_every)
        validator = Validator(dataset, validation, label_size, own)
    labelling, test = dataset.train.sample(label_size), dataset.test.sample(test_size)
    presentations = max(0, model.parameters.presentations - model.presented)
    simulator.prepare(dataset.train, presentations, len(labelling) + len(test))
    backend = simulator.backend

    with checkpoints:
        energy = _learn(simulator, dataset.train, stops, validator, checkpoints, watts)
        train_seconds = checkpoints.lap()
        if energy.source == STATED:
            energy.joules = watts and watts * train_seconds  # Without the time of saving.
        simulator.label(labelling, progress=checkpoints.progress)
        label_seconds = checkpoints.lap()
        kernels = backend.timer.totals()
        if calibrate or early_exit:
            simulator.calibrate(labelling)

    result = evaluate(simulator, test, early_exit=early_exit, watts=watts, progress=progress)
    notes = result.notes + (validator.notes if validator else [])
    trained, result = simulator.model, replace(result, history=checkpoints.history, notes=notes)
    warnings = training_warnings(
        trained, dataset.train.images, result.silent_fraction, result.accuracy
    )
    if model.statistics and not presentations:
        warnings.append(
            f"The model had had all its {model.presented:,} presentations, so it learned nothing "
            "more. Raise --presentations to go on."
        )
    if backend.why_untimed:
        return trained, replace(result, warnings=warnings)
    parts = [joules for joules in (energy.joules, result.joules) if joules is not None]
    return trained, replace(
        result,
        kernels=kernels + result.kernels,
        train_images_per_s=presentations / train_seconds if presentations else None,
        train_seconds=train_seconds,
        label_seconds=label_seconds,
        train_joules=energy.joules,
        joules=sum(parts) if len(parts) == 2 else None,
        energy_source=result.energy_source if energy.joules is not None else energy.source,
        warnings=warnings,
    )


def _learn(
    simulator: Simulator,
    images: Split,
    stops: Sequence[int],
    validator: Validator | None,
    checkpoints: Checkpoints,
    watts: float | None,
) -> Energy:
    """Train up to each stop in turn, and validate there, outside the clock and the meter."""

    def progress(stage: str, done: int, _: int) -> None:
        checkpoints.progress(stage, done, stops[-1])

    stretches, history = [], checkpoints.history
    for stop in stops:
        if (more := stop - simulator.presented) > 0 or len(stops) == 1:
            with metered(simulator.backend, watts) as energy:
                if more > 0:
                    simulator.train(images, progress, more=more)
            stretches.append(energy)
        if validator and not (history and history[-1].presented >= stop):
            with checkpoints.untimed():
                history.append(validator.point(simulator.model))
    unknown = next((energy for energy in stretches if energy.joules is None), None)
    return unknown or Energy(sum(energy.joules or 0 for energy in stretches), stretches[0].source)


def _require_fitting(model: Model, dataset: Dataset) -> None:
    given, own = dataset.info, model.data
    if (given.fingerprint, given.validation_size) != (own.fingerprint, own.validation_size):
        raise TopSparkError(
            f"This is not the data that the model began training on ({own.name}). "
            "Give the same --dataset and --validation-size."
        )
    if dataset.train.labels is not None and len(np.unique(dataset.train.labels)) < 2:
        raise TopSparkError(
            f"The training images of {given.name} are all of one class, so any model would score "
            "100%. Give images of at least two classes."
        )
