"""The first run: one network with and without TopSpark's scaling, beside the tuned one."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from topspark.backends.availability import usable_cores
from topspark.backends.compute import Compute
from topspark.data import Dataset
from topspark.jobs.evaluation import Result
from topspark.jobs.side_by_side import side_by_side
from topspark.jobs.training import train
from topspark.model import Model
from topspark.model.local import field_shape
from topspark.model.parameters import Parameters
from topspark.model.presets import compared_parameters
from topspark.progress import Progress, no_progress
from topspark.simulator import Simulator

# A larger network can use several threads, and would crowd another out of the cache.
_SMALL_SYNAPSES = 2**20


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

    Each gets the same number of threads, so that their times can be compared.
    """
    compute = compute or Compute()
    networks = compared_parameters(dataset, preset, **(settings or {}))
    results: dict[str, Result] = {}

    def run(names: Iterable[str], on: Compute, report: Progress) -> None:
        for name in names:

            def named(stage: str, done: int, total: int, name: str = name) -> None:
                report(f"{name} {stage}", done, total)

            model = Model.untrained(dataset, networks[name])
            _, results[name] = train(model, dataset, on, calibrate=False, progress=named, **job)

    if half := _half_of(compute, networks["baseline"], dataset):
        # It may need another form of the kernel, and compiling would upset the baseline's clock.
        Simulator(Model.untrained(dataset, networks["tuned"]), half).prepare(dataset.train)
        # The baseline takes longer than the other three together.
        first, *others = networks
        side_by_side(partial(run, [first], half), partial(run, others, half), progress)
    else:
        run(networks, compute, progress)
    results = {name: results[name] for name in networks}
    # It is there to show what goes wrong without the scaling, so it needs no advice.
    return results | {"direct": replace(results["direct"], warnings=[])}


def _half_of(compute: Compute, parameters: Parameters, dataset: Dataset) -> Compute | None:
    """Half of the CPU's threads, if the networks are so small that one would leave cores idle."""
    cores = usable_cores()
    threads = min(compute.threads or cores, cores) // 2
    synapses = parameters.neurons * math.prod(field_shape(parameters, dataset.info))
    if threads and synapses <= _SMALL_SYNAPSES and compute.always_cpu():
        return replace(compute, threads=threads)
    return None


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
