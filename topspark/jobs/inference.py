"""Testing or predicting with a finished model, on data that is named or in files."""

from pathlib import Path
from typing import Any, NamedTuple

from topspark.backends.compute import Compute
from topspark.data import DataInfo, Split, load_samples, write_predictions
from topspark.data.predictions import PREDICTIONS
from topspark.errors import TopSparkError
from topspark.files import require_writable
from topspark.jobs.evaluation import Result, evaluate
from topspark.model import Model
from topspark.progress import Progress, no_progress
from topspark.simulator import Simulator


class Inference(NamedTuple):
    result: Result
    samples: Split  # Those that were run, in the order of `result.predictions`.
    notes: tuple[str, ...]  # On how the data was read.


def infer(
    model: Model,
    source: str | Path | Split | None = None,
    compute: Compute | None = None,
    *,
    predictions: str | Path | None = None,
    test_size: int | None = None,
    early_exit: bool = False,
    watts: float | None = None,
    progress: Progress = no_progress,
    **reading: Any,
) -> Inference:
    """Run the test part of `source`, and write the answers to the CSV file `predictions`.

    `reading` may hold `data_dir`, `label_column`, `invert` and `all_rows`.
    """
    if predictions:
        require_writable(predictions, PREDICTIONS, files_of(source))
    notes: tuple[str, ...] = ()
    if not isinstance(source, Split):
        source, notes = load_samples(source or own_source(model.data), model.data, **reading)
    samples, simulator = source.sample(test_size), Simulator(model, compute)
    result = evaluate(simulator, samples, early_exit=early_exit, watts=watts, progress=progress)
    if predictions:
        write_predictions(predictions, result.predictions, model.data, samples.rows, samples.names)
    return Inference(result, samples, notes)


def own_source(trained_on: DataInfo) -> str:
    """The named set that a model learned from. A path may since have come to mean other data."""
    if not trained_on.builtin:
        raise TopSparkError(f"The model learned from {trained_on.name}. Name data with --dataset.")
    return trained_on.name


def files_of(source: str | Path | Split | None) -> list[str | Path | None]:
    return [] if isinstance(source, Split) else [source]
