"""Choosing a setting by Eq. 5, under limits on accuracy, latency and energy."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from topspark.errors import TopSparkError
from topspark.report.limit import Limit
from topspark.sweep.scores import Cost, Scored


class Wishes(NamedTuple):
    tau: float = 0.0
    epsilon: float = 0.0
    min_accuracy: float = 0.0
    max_latency: Limit | None = None
    max_energy: Limit | None = None


def ranked(candidates: Sequence[Scored], wishes: Wishes) -> list[Scored]:
    """Those within the limits, best first and the faster on a tie. Test accuracy has no say."""
    timely = _within([c.latency for c in candidates], wishes.max_latency, "latency")
    frugal = _within([c.energy for c in candidates], wishes.max_energy, "energy")
    allowed = [
        candidate
        for candidate, *limits_met in zip(candidates, timely, frugal, strict=True)
        if all(limits_met) and candidate.setting.validation_accuracy >= wishes.min_accuracy
    ]
    return sorted(allowed, key=lambda c: (-c.score(wishes.tau, wishes.epsilon), c.latency.ratio))


def summary(candidate: Scored, wishes: Wishes) -> dict[str, Any]:
    setting, latency, energy = candidate
    arguments = ["topspark", "train", *setting.run.arguments, "--out", "model.safetensors"]
    return setting.fields | {
        "score": candidate.score(wishes.tau, wishes.epsilon),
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
        "command": shlex.join(arguments),
    }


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
