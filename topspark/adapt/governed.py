"""A stream run under a governor, and the log of what each batch cost."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from topspark.adapt.agent import Agent
from topspark.adapt.governor import MOST_LATE, Governor
from topspark.data import Split
from topspark.progress import Progress, no_progress

TOLERANCE = 0.02  # Of a budget.
# A change of T costs as much as tens of images, and a batch is the most that a budget is missed by.
_DECISIONS = 200
_LEAST_TRIAL_IMAGES = 64


class Limits(NamedTuple):
    """Before any cut. With neither a deadline nor a budget, nothing is limited."""

    deadline: float | None  # Seconds per image.
    budget: float | None  # Joules for the stream.
    watts: float  # Turns seconds into costs, so it is 1 without a budget.


class BatchLog(NamedTuple):
    end: int  # Images so far.
    timesteps: int
    limit: float  # The deadline or the whole budget, as it then stood.
    cost: float
    late: int
    accuracy: float | None


@dataclass
class StreamLog:
    limits: Limits
    batches: list[BatchLog] = field(default_factory=list)
    infeasible_at: int | None = None  # The image at which a limit came that no T could keep.

    def sizes(self) -> list[int]:
        return np.diff([0, *(batch.end for batch in self.batches)]).tolist()

    def summary(self) -> dict[str, Any]:
        sizes, last = self.sizes(), self.batches[-1]
        accuracies = [batch.accuracy for batch in self.batches if batch.accuracy is not None]
        spent = sum(batch.cost for batch in self.batches)
        found: dict[str, Any] = {
            "accuracy": float(np.average(accuracies, weights=sizes)) if accuracies else None,
            "mean_timesteps": float(np.average([s.timesteps for s in self.batches], weights=sizes)),
            "seconds": spent / self.limits.watts,
        }
        if self.limits.budget:
            used = spent / last.limit
            return found | {"joules": spent, "budget_used": used, "kept": used <= 1 + TOLERANCE}
        if self.limits.deadline:
            late = sum(batch.late for batch in self.batches) / last.end
            return found | {"late_fraction": late, "kept": late <= MOST_LATE}
        return found | {"kept": True}


def _batch_size(stream: Split) -> int:
    return -(-len(stream) // _DECISIONS)


def trial_images(stream: Split) -> Split:
    """Enough to time a batch. Only their cost is looked at."""
    return stream[: max(_batch_size(stream), _LEAST_TRIAL_IMAGES)]


def run_stream(
    agent: Agent,
    stream: Split,
    accuracies: dict[int, float],
    costs: dict[int, float],
    limits: Limits,
    progress: Progress = no_progress,
) -> StreamLog:
    """`accuracies` and `costs` say what to expect of each T. It runs to the end at any cost."""
    total, cut_to, cut_at = len(stream), agent.options.cut_to, agent.options.cut_at
    # The first image after a decision meets cold caches, so under a deadline keep those rare.
    size = len(trial_images(stream)) if limits.deadline else _batch_size(stream)
    limit = limits.budget or limits.deadline or math.inf
    kind = "budget" if limits.budget else "deadline"
    governor = Governor(accuracies, costs, images=total, **{kind: limit})
    log = StreamLog(limits, infeasible_at=None if governor.feasible else 0)
    is_cut = cut_to == 1
    for start in range(0, total, size):
        if not is_cut and start >= cut_at * total:
            limit, is_cut = limit * cut_to, True
            setattr(governor, kind, limit)
            if not governor.feasible and log.infeasible_at is None:
                log.infeasible_at = start
        batch, timesteps = stream[start : start + size], governor.choose()
        predictions, seconds = agent.handle(batch, timesteps)
        spent = (seconds * limits.watts).tolist()
        for cost in spent:
            governor.record(timesteps, cost, len(predictions) // len(spent))
        late = sum(cost > limit for cost in spent) if limits.deadline else 0
        end = start + len(predictions)
        log.batches.append(
            BatchLog(end, timesteps, limit, sum(spent), late, batch.accuracy(predictions))
        )
        progress("stream", end, total)
    return log


def best_fitting(fixed: dict[int, StreamLog]) -> int | None:
    """With hindsight, the most accurate fixed T that stayed inside the limit."""
    summaries = {t: log.summary() for t, log in fixed.items()}
    fitting = [t for t, s in summaries.items() if s["kept"] and s.get("budget_used", 0) <= 1]
    return max(fitting, key=lambda t: (summaries[t]["accuracy"] or 0, t), default=None)
