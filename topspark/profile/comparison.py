"""Two saved profiles, kernel by kernel."""

from dataclasses import dataclass

from topspark.errors import TopSparkError
from topspark.profile.document import Saved
from topspark.profiling.noise import noise_between, verdict


@dataclass(frozen=True)
class Change:
    run: str
    kernel: str
    verdict: str
    before: float | None  # Seconds per image.
    after: float | None
    change: float | None = None  # After over before, less 1.
    noise: float | None = None


def compare(before: Saved, after: Saved, tolerance: float) -> list[Change]:
    """Runs pair up by name. Two profiles of one run each pair up whatever their names."""
    if before.conditions.get("mode") != after.conditions.get("mode"):
        raise TopSparkError("One profile is of training and one of inference. Use the same --mode.")
    old_runs, new_runs = before.times, after.times
    if old_runs.keys().isdisjoint(new_runs):
        if len(old_runs) > 1 or len(new_runs) > 1:
            raise TopSparkError(
                f"The profiles share no run: A has {', '.join(old_runs)}, and B has "
                f"{', '.join(new_runs)}. Profile the same back ends, or one in each."
            )
        name = " to ".join([*old_runs, *new_runs])
        old_runs, new_runs = (
            dict(zip([name], r.values(), strict=True)) for r in (old_runs, new_runs)
        )
    changes = []
    for run in old_runs | new_runs:
        olds, news = old_runs.get(run, {}), new_runs.get(run, {})
        for kernel in olds | news:
            old, new = olds.get(kernel), news.get(kernel)
            medians = (old.median if old else None, new.median if new else None)
            if old and new:
                figures = (*medians, new.median / old.median - 1, noise_between(old, new))
                changes.append(Change(run, kernel, verdict(old, new, tolerance), *figures))
            else:
                changes.append(Change(run, kernel, "only in A" if old else "only in B", *medians))
    return changes


def differing_conditions(before: Saved, after: Saved) -> list[str]:
    return [
        f"{name} differs: {value} in A, {after.conditions[name]} in B."
        for name, value in before.conditions.items()
        if after.conditions.get(name, value) != value
    ]
