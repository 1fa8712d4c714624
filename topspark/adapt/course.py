"""A stream run under a governor, beside the same stream at each fixed T."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from topspark.adapt.agent import Agent, part
from topspark.adapt.governor import MOST_LATE, Governor
from topspark.data import Split
from topspark.progress import Progress, no_progress
from topspark.report.limit import Limit

TOLERANCE = 0.02  # Of a budget.
_TIMESTEPS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 250)
# A change of T costs as much as tens of images, and a batch is the most that a budget is missed by.
_DECISIONS = 200
_LEAST_TRIAL_IMAGES = 64


@dataclass(frozen=True)
class Terms:
    """The limit and its cut. With neither a deadline nor a budget, nothing is limited."""

    deadline: float | None = None  # Seconds per image.
    budget: float | None = None  # Joules for the stream.
    watts: float = 1.0
    cut_to: float = 1.0
    cut_at: float = 0.5


class Step(NamedTuple):
    """One batch of the stream."""

    end: int  # Images so far.
    timesteps: int
    limit: float  # The deadline or the whole budget, as it then stood.
    cost: float
    late: int
    accuracy: float | None


@dataclass
class Course:
    terms: Terms
    steps: list[Step] = field(default_factory=list)
    infeasible_at: int | None = None  # The image at which a limit came that no T could keep.

    def sizes(self) -> list[int]:
        return np.diff([0, *(step.end for step in self.steps)]).tolist()

    def summary(self) -> dict[str, Any]:
        sizes, last = self.sizes(), self.steps[-1]
        accuracies = [step.accuracy for step in self.steps if step.accuracy is not None]
        spent = sum(step.cost for step in self.steps)
        found: dict[str, Any] = {
            "accuracy": float(np.average(accuracies, weights=sizes)) if accuracies else None,
            "mean_timesteps": float(np.average([s.timesteps for s in self.steps], weights=sizes)),
            "seconds": spent / self.terms.watts,
        }
        if self.terms.budget:
            used = spent / last.limit
            return found | {"joules": spent, "budget_used": used, "kept": used <= 1 + TOLERANCE}
        if self.terms.deadline:
            late = sum(step.late for step in self.steps) / last.end
            return found | {"late_fraction": late, "kept": late <= MOST_LATE}
        return found | {"kept": True}


class Profile(NamedTuple):
    """What to expect of each T."""

    accuracies: dict[int, float]
    seconds: dict[int, float]

    def only(self, timesteps: int) -> "Profile":
        return Profile({timesteps: 0.0}, {timesteps: self.seconds[timesteps]})


def default_choices(trained_timesteps: int) -> list[int]:
    return [*(t for t in _TIMESTEPS if t < trained_timesteps), trained_timesteps]


def _batch_size(stream: Split) -> int:
    return -(-len(stream.images) // _DECISIONS)


def trial_images(stream: Split) -> Split:
    """Enough to time a batch. Only their cost is looked at."""
    return stream.first(max(_batch_size(stream), _LEAST_TRIAL_IMAGES))


def profiled(
    agent: Agent, choices: Sequence[int], stream: Split, training: Split | None
) -> Profile:
    """Without training images, accuracy is taken to rise with T, ever more slowly."""
    copy = agent.fresh()
    accuracies = {t: (copy.accuracy(training, t) or 0.0) if training else -1 / t for t in choices}
    return Profile(accuracies, agent.seconds_per_image(trial_images(stream), choices))


def limited(
    terms: Terms, deadline: Limit | None, budget: Limit | None, profile: Profile, images: int
) -> Terms:
    """A percentage is of what the longest T is expected to cost."""
    longest = profile.seconds[max(profile.seconds)]
    return replace(
        terms,
        deadline=deadline.given(longest) if deadline else None,
        budget=budget.given(longest * terms.watts * images) if budget else None,
    )


def run_stream(
    agent: Agent, stream: Split, profile: Profile, terms: Terms, progress: Progress = no_progress
) -> Course:
    total = len(stream.images)
    # The first image after a decision meets cold caches, so under a deadline keep those rare.
    size = len(trial_images(stream).images) if terms.deadline else _batch_size(stream)
    limit = terms.budget or terms.deadline or math.inf
    kind = "budget" if terms.budget else "deadline"
    costs = {t: seconds * terms.watts for t, seconds in profile.seconds.items()}
    governor = Governor(profile.accuracies, costs, images=total, **{kind: limit})
    course = Course(terms, infeasible_at=None if governor.feasible else 0)
    is_cut = terms.cut_to == 1
    for start in range(0, total, size):
        if not is_cut and start >= terms.cut_at * total:
            limit, is_cut = limit * terms.cut_to, True
            setattr(governor, kind, limit)
            if not governor.feasible and course.infeasible_at is None:
                course.infeasible_at = start
        batch, timesteps = part(stream, slice(start, start + size)), governor.choose()
        predictions, seconds = agent.handle(batch, timesteps)
        spent = (seconds * terms.watts).tolist()
        for cost in spent:
            governor.record(timesteps, cost, len(predictions) // len(spent))
        late = sum(cost > limit for cost in spent) if terms.deadline else 0
        end = start + len(predictions)
        course.steps.append(
            Step(end, timesteps, limit, sum(spent), late, batch.accuracy(predictions))
        )
        progress("stream", end, total)
    return course


def fixed_courses(agent: Agent, stream: Split, profile: Profile, terms: Terms) -> dict[int, Course]:
    """The stream at each T, with learning off. Each goes on to the end, whatever it costs."""
    return {
        t: run_stream(agent.fresh(learn=False), stream, profile.only(t), terms)
        for t in profile.seconds
    }


def best_fitting(fixed: dict[int, Course]) -> int | None:
    """With hindsight, the most accurate fixed T that stayed inside the limit."""
    summaries = {t: course.summary() for t, course in fixed.items()}
    fitting = [t for t, s in summaries.items() if s["kept"] and s.get("budget_used", 0) <= 1]
    return max(fitting, key=lambda t: (summaries[t]["accuracy"] or 0, t), default=None)
