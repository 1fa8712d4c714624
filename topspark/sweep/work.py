"""What a worker does: train a batch of networks, then label, validate, test and count each."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from topspark.backends.compute import Compute
from topspark.backends.pieces import pieces
from topspark.backends.protocol import Backend
from topspark.data.arrays import Array
from topspark.data.shuffle import Shuffle
from topspark.model import Model
from topspark.model.local import field_shape
from topspark.model.parameters import Parameters
from topspark.model.synapses import footprint_bytes
from topspark.profile.work import modelled_costs
from topspark.progress import Progress, no_progress
from topspark.simulator import Simulator
from topspark.sweep.plan import Run
from topspark.sweep.probe import gives_format_1_bits, probe
from topspark.sweep.store import PHASES, Outcome
from topspark.sweep.validation import SweepData

Batch = Sequence[Run]

SAMPLE_IMAGES = 256
# Bounds a batch's host memory at about 400 MB, which fits the share that Dask gives a worker.
_BATCH_SYNAPSES = 2**24 + 2**22
# A killed sweep loses the batch in training, so a larger one is not worth its last few percent.
_BATCH_NETWORKS = 64


class WorkerSetup(NamedTuple):
    """All that a worker needs besides its runs."""

    data: dict[str, SweepData]
    compute: Compute


class Finished(NamedTuple):
    key: str
    outcome: Outcome
    model: Model | None = None  # Only if it was asked for.


def networks_in_a_batch(setup: WorkerSetup) -> int:
    return min(_BATCH_NETWORKS, setup.compute.open().networks_at_once)


def probe_of(setup: WorkerSetup, run: Run) -> str:
    data = setup.data[run.data].probing
    return probe(Parameters(**run.parameters), run.early_exit, data, setup.compute.open())


def format_1_stands(setup: WorkerSetup) -> bool:
    return gives_format_1_bits(setup.compute.open())


def batches(runs: Iterable[Run], data: dict[str, SweepData], networks: int) -> list[Batch]:
    """Groups of up to so many networks that can train together, with the longest work first."""
    shapes: dict[tuple[Any, ...], dict[Parameters, list[Run]]] = {}
    for run in sorted(runs, key=_effort, reverse=True):
        p = Parameters(**run.parameters)
        # An engine is compiled for one pair of formulas, and takes their constants as data.
        shape = (run.data, p.neurons, p.presentations, p.patch, p.stride, p.learning_rule())
        steps = p.timesteps if p.spacing == "given" else 0  # Each T has rows of its own.
        shapes.setdefault((*shape, steps), {}).setdefault(p, []).append(run)
    found: list[Batch] = []
    for (name, neurons, *_), by_network in shapes.items():
        count, inputs = field_shape(next(iter(by_network)), data[name].dataset.info)
        fitting = _BATCH_SYNAPSES // (count * neurons * inputs)
        size, groups = max(1, min(networks, fitting)), list(by_network.values())
        for start in range(0, len(groups), size):
            found.append([run for group in groups[start : start + size] for run in group])
    return sorted(found, key=lambda batch: _effort(batch[0]), reverse=True)


def perform(
    setup: WorkerSetup, batch: Batch, keep: Collection[str], progress: Progress = no_progress
) -> Iterator[Finished]:
    """Yield each run as it ends, with its model if its key is in `keep`. No failure escapes."""
    left = list(batch)
    try:
        data, backend = setup.data[batch[0].data], setup.compute.open()
        networks = list(dict.fromkeys(Parameters(**run.parameters) for run in batch))
        untrained = [Model.untrained(data.dataset, parameters) for parameters in networks]
        for model in train_together(untrained, data.dataset.train.images, backend, progress):
            runs = [run for run in batch if Parameters(**run.parameters) == model.parameters]
            for finished in _tested(model, runs, data, backend, progress):
                left = [run for run in left if run.key != finished.key]
                yield finished if finished.key in keep else finished._replace(model=None)
    except Exception as error:
        if len(batch) == 1:
            yield failed(batch[0], error)
        else:
            for run in left:  # Alone, so that only the run at fault fails.
                yield from perform(setup, [run], keep, progress)


def train_together(
    models: Sequence[Model], images: Array, backend: Backend, progress: Progress = no_progress
) -> list[Model]:
    """Train networks of one shape, position and length at once: on a GPU, in the same launches."""
    stages = {(m.weights.shape, m.presented, m.parameters.presentations) for m in models}
    ((_, first, last),) = stages
    engine = backend.load([model.network() for model in models])
    shuffles = [Shuffle(model.parameters.seed, len(images)) for model in models]
    for start, stop in pieces(first, last):
        engine.train(images, np.stack([s.between(start, stop) for s in shuffles]), start)
        progress("train", stop, last)
    return [
        replace(model, weights=weights, thetas=thetas, presented=max(first, last))
        for model, (_, weights, thetas, _) in zip(models, engine.networks(), strict=True)
    ]


def failed(run: Run, error: BaseException) -> Finished:
    return Finished(run.key, Outcome(error=f"{type(error).__name__}: {error}"))


def _effort(run: Run) -> int:
    images = run.parameters["presentations"] + sum(run.sizes.values())
    return images * run.parameters["timesteps"] * run.parameters["neurons"]


def _tested(
    model: Model, runs: Batch, data: SweepData, backend: Backend, progress: Progress
) -> Iterator[Finished]:
    simulator = Simulator(model, backend)
    simulator.label(data.labelling, progress=progress)
    if any(run.early_exit for run in runs):
        simulator.calibrate(data.labelling)
    model = simulator.model
    assert model.statistics
    sample = data.validation.images[:SAMPLE_IMAGES]
    costs = {phase: modelled_costs(model, sample, phase) for phase in PHASES}
    for run in runs:
        validation, test = (
            simulator.respond(split, early_exit=run.early_exit, progress=progress)
            for split in (data.validation, data.test)
        )
        shares = {"train": 1, "infer": float(validation.steps.mean()) / model.parameters.timesteps}
        outcome = Outcome(
            accuracy=data.test.accuracy(test.predictions),
            validation_accuracy=data.validation.accuracy(validation.predictions),
            silent_fraction=float(np.mean(test.spikes == 0)),
            dead_fraction=model.statistics.dead_fraction(),
            mean_steps=float(test.steps.mean()),
            state_sha256=model.state_sha256(),
            operations={phase: shares[phase] * costs[phase][0] for phase in PHASES},
            modelled_energy={phase: shares[phase] * costs[phase][1] for phase in PHASES},
            footprint_bytes=footprint_bytes(model),
            probe=probe(model.parameters, run.early_exit, data.probing, backend),
        )
        yield Finished(run.key, outcome, model)
