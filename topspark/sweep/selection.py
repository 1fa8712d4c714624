"""Choosing a sweep's setting by its score, under limits on accuracy, costs and memory."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from topspark.errors import TopSparkError
from topspark.report.limit import Limit
from topspark.report.page import Table
from topspark.report.units import readable
from topspark.sweep import scores
from topspark.sweep.report import scored_table
from topspark.sweep.scores import Cost, Scored, Setting
from topspark.sweep.store import Store

_RUNNERS_UP = 5


@dataclass(frozen=True)
class Criteria:
    """docs/sweeps.md explains each."""

    tau: float = 0.0
    epsilon: float = 0.0
    min_accuracy: float = 0.0
    max_latency: Limit | None = None
    max_energy: Limit | None = None
    phase: str = "infer"
    dataset: str | None = None
    neurons: int | None = None
    rule: str | None = None
    max_memory: Limit | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.min_accuracy <= 1:
            raise TopSparkError("--min-accuracy is a fraction from 0 to 1, such as 0.9.")
        if not (self.tau >= 0 and self.epsilon >= 0):
            raise TopSparkError("--tau and --epsilon must be numbers, 0 or more.")


class Selection(NamedTuple):
    ranking: list[dict[str, Any]]  # The choice and the runners-up, or none.
    table: Table
    baseline: str  # What the costs are shares of.
    notes: list[str]


def select(folder: Path, criteria: Criteria) -> Selection:
    settings, notes = _considered(folder, criteria)
    candidates = scores.all_normalised(settings, criteria.phase)
    if criteria.max_memory:
        most = _most_bytes(settings, criteria.max_memory)
        candidates = [c for c in candidates if (c.setting.footprint_bytes or 0) <= most]
    best = _ranked(candidates, criteria)[: 1 + _RUNNERS_UP] if candidates else []
    if not best:
        notes.append(f"None of the {len(settings)} settings meets the limits. Relax one.")
    ranking = [_summary(candidate, criteria) for candidate in best]
    header, rows = scored_table(best, ["timesteps", *scores.varying(settings, "timesteps")])
    rows = [[*row, f"{one['score']:.2f}"] for row, one in zip(rows, ranking, strict=True)]
    baseline = scores.baseline_note(scores.baseline_of(settings))
    return Selection(ranking, Table([*header, "score"], rows), baseline, notes)


def _considered(folder: Path, criteria: Criteria) -> tuple[list[Setting], list[str]]:
    settings, notes = scores.settings_of(Store(folder).stored_runs()), []
    if not settings:
        raise TopSparkError(f"No run in {folder} has finished. Repeat the sweep to resume it.")
    dataset = readable(criteria.dataset or settings[0].run.dataset)
    if not criteria.dataset and "dataset" in scores.varying(settings):  # They do not compare.
        notes.append(
            f"Choosing for {dataset}, the sweep's first data set. --dataset names another."
        )
    asked = {"dataset": dataset, "neurons": criteria.neurons, "rule": criteria.rule}
    for name, wanted in asked.items():
        there = ", ".join(dict.fromkeys(str(s.fields[name]) for s in settings))
        if wanted is not None and not (settings := scores.having(settings, **{name: wanted})):
            raise TopSparkError(f"The sweep has no --{name} {wanted}. It has: {there}.")
    return settings, notes


def _ranked(candidates: Sequence[Scored], criteria: Criteria) -> list[Scored]:
    """Those within the limits, best first and the faster on a tie. Test accuracy has no say."""
    timely = _within([c.latency for c in candidates], criteria.max_latency, "latency")
    frugal = _within([c.energy for c in candidates], criteria.max_energy, "energy")
    allowed = [
        candidate
        for candidate, *limits_met in zip(candidates, timely, frugal, strict=True)
        if all(limits_met) and candidate.setting.validation_accuracy >= criteria.min_accuracy
    ]
    return sorted(
        allowed, key=lambda c: (-c.score(criteria.tau, criteria.epsilon), c.latency.ratio)
    )


def _summary(candidate: Scored, criteria: Criteria) -> dict[str, Any]:
    setting, latency, energy = candidate
    arguments = ["topspark", "train", *setting.run.arguments, "--out", "model.safetensors"]
    return setting.fields | {
        "score": candidate.score(criteria.tau, criteria.epsilon),
        "validation_accuracy": setting.validation_accuracy,
        "accuracy": setting.accuracy,
        "accuracy_spread": setting.spread,
        "seeds": [row.run.parameters["seed"] for row in setting.rows],
        "latency_ratio": latency.ratio,
        "latency_source": latency.source,
        "seconds_per_image": latency.per_image,
        "energy_ratio": energy.ratio,
        "energy_source": energy.source,
        "joules_per_image": energy.per_image,
        "footprint_bytes": setting.footprint_bytes,
        "command": shlex.join(arguments),
    }


def _most_bytes(settings: Sequence[Setting], limit: Limit) -> float:
    if not all(setting.footprint_bytes for setting in settings):
        raise TopSparkError(
            "An earlier release made this sweep, and stored no sizes for --max-memory. Repeat the "
            "sweep's command to add them: no run is trained again."
        )
    return limit.given(scores.baseline_of(settings).footprint_bytes or 0)


def _within(costs: Sequence[Cost], limit: Limit | None, what: str) -> list[bool]:
    if limit is None:
        return [True] * len(costs)
    if limit.relative:
        return [cost.ratio <= limit.value for cost in costs]
    if all(cost.per_image is None for cost in costs):
        raise TopSparkError(
            f"This sweep has no measured {what}. Give --max-{what} as a share of the baseline's, "
            "such as 0.25."
        )
    return [cost.per_image is not None and cost.per_image <= limit.value for cost in costs]
