"""The first run: one network with and without TopSpark's scaling, beside the tuned one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from topspark.backends.compute import Compute
from topspark.data import Dataset
from topspark.jobs.evaluation import Result
from topspark.jobs.training import train
from topspark.model import Model
from topspark.model.presets import compared_parameters
from topspark.progress import Progress, no_progress


class Gains(NamedTuple):
    """How many times less a network takes than the baseline, per image. None if not measured."""

    train_time: float | None
    infer_time: float | None
    train_energy: float | None
    infer_energy: float | None


def compare_networks(
    dataset: Dataset,
    compute: Compute | None = None,
    *,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    **job: Any,
) -> dict[str, Result]:
    """Train and test `baseline`, `direct`, `topspark` and `tuned`. `job` goes to `train`.

    They run one after another: side by side, each would change the others' times.
    """
    results = {}
    for name, parameters in compared_parameters(dataset, preset, **(settings or {})).items():

        def named(stage: str, done: int, total: int, name: str = name) -> None:
            progress(f"{name} {stage}", done, total)

        model = Model.untrained(dataset, parameters)
        _, results[name] = train(model, dataset, compute, calibrate=False, progress=named, **job)
    # It is there to show what goes wrong without the scaling, so it needs no advice.
    return results | {"direct": replace(results["direct"], warnings=[])}


def gains(result: Result, baseline: Result) -> Gains:
    """Both results come from `train` on untrained models, with the same test images."""

    def per_presentation(of: Result) -> float | None:
        return _ratio(of.train_joules, of.parameters["presentations"])

    return Gains(
        _ratio(result.train_images_per_s, baseline.train_images_per_s),
        _ratio(result.infer_images_per_s, baseline.infer_images_per_s),
        _ratio(per_presentation(baseline), per_presentation(result)),
        _ratio(baseline.infer_joules, result.infer_joules),
    )


def _ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None
