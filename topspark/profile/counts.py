"""Exact counts of what the compiled CUDA kernels do for an image, from the emulator."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from topspark.backends.cuda import CudaBackend
from topspark.backends.emulated import Emulator
from topspark.data.arrays import Array
from topspark.emulator import COUNTS
from topspark.model import Model
from topspark.progress import Progress, no_progress

JOBS = ("train", "infer", "train many")
# Stand in for a card full of networks: the launches have that shape, and the counts are the same.
_MANY_NETWORKS, _THEIR_MULTIPROCESSORS = 2, 1


@dataclass(frozen=True)
class Counts:
    """Per image. docs/emulator.md defines each."""

    variant: str
    job: str
    neurons: int
    warp_instructions: float
    critical_path: float
    barriers: float
    launches: float
    global_bytes: float
    stages: dict[str, dict[str, float]]


def count_kernels(
    model: Model,
    images: Array,
    variants: Sequence[str],
    jobs: Sequence[str] = JOBS[:2],
    progress: Progress = no_progress,
) -> list[Counts]:
    found: list[Counts] = []
    for job in jobs:
        for variant in variants:
            progress("count", len(found), len(jobs) * len(variants))
            found.append(_count(model, images, variant, job))
    progress("count", len(found), len(found))
    return found


def _count(model: Model, images: Array, variant: str, job: str) -> Counts:
    card, networks = Emulator(), 1
    if job == "train many":
        networks, card.multiprocessors = _MANY_NETWORKS, _THEIR_MULTIPROCESSORS
    # One image in flight, so that the critical path is that of an image, whatever their number.
    engine = CudaBackend(variant, 1, card).load([model.network()] * networks)
    card.counts.clear()
    card.launches.clear()
    if job == "infer":
        statistics = model.statistics
        engine.infer(images, statistics.readout(model.parameters.readout) if statistics else None)
    else:
        engine.train(images, np.tile(np.arange(len(images)), (networks, 1)), model.presented)
    shown = networks * len(images)
    stages = {
        stage: {name: counts[name] / shown for name in COUNTS}
        for stage, counts in card.counts.items()
        if counts["warp_instructions"]
    }
    totals = {name: sum(counts[name] for counts in card.counts.values()) / shown for name in COUNTS}
    launches = card.launches.total() / shown
    return Counts(
        variant, job, model.parameters.neurons, launches=launches, stages=stages, **totals
    )


def counts_table(counts: Sequence[Counts]) -> tuple[list[str], list[list[str]]]:
    rows = []
    for one in counts:
        whole = (f"{asdict(one)[name]:,.0f}" for name in COUNTS)
        rows.append([f"{one.job}, {one.variant}", *whole, f"{one.launches:.3g}"])
        for stage, part in one.stages.items():
            rows.append([f"  {stage}", *(f"{part[name]:,.0f}" for name in COUNTS), ""])
    return ["", *(name.replace("_", " ") for name in COUNTS), "launches"], rows
