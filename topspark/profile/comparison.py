"""Two saved profiles, or two files of instruction counts, figure by figure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from topspark.errors import TopSparkError
from topspark.profile.document import TOTAL, WALL, SavedRun, read_saved
from topspark.profiling.load import MOST_CHANGE, UNRELIABLE, shift_between
from topspark.profiling.noise import Summary, noise_between, verdict
from topspark.report.page import Table
from topspark.report.units import duration, figure

_TIME_TOLERANCE = 0.05


@dataclass(frozen=True)
class Change:
    run: str
    kernel: str
    verdict: str
    before: float | None  # Seconds or a count, per image.
    after: float | None
    change: float | None = None  # After over before, less 1.
    noise: float | None = None


class Comparison(NamedTuple):
    counted: bool  # Whether the figures are counts, and not times.
    changes: list[Change]
    warnings: list[str]

    @property
    def regression(self) -> bool:
        return any(change.verdict in ("slower", "higher") for change in self.changes)

    def table(self) -> Table:
        """Of the stages' counts, only those that changed."""
        show = (lambda count: figure(count, ",.7g")) if self.counted else duration
        rows = [
            [
                *(c.run, c.kernel, show(c.before), show(c.after)),
                *(figure(c.change, "+.1%"), figure(c.noise, ".1%"), c.verdict),
            ]
            for c in self.changes
            if c.verdict != "equal" or c.kernel.startswith(TOTAL)
        ]
        what = "count" if self.counted else "kernel"
        return Table(["run", what, "A", "B", "change", "noise", "B is"], rows).trimmed()


def compare(a: Path, b: Path, tolerance: float | None = None) -> Comparison:
    """Runs pair up by name. Two files of one run each pair up whatever their names."""
    if tolerance is not None and not 0 <= tolerance <= 1:
        raise TopSparkError(
            f"--tolerance is a fraction from 0 to 1, such as 0.05, not {tolerance}."
        )
    before, after = read_saved(a), read_saved(b)
    if before.counted != after.counted:
        raise TopSparkError("One file holds times and the other counts. Give two of a kind.")
    if before.conditions.get("mode") != after.conditions.get("mode"):
        raise TopSparkError("One profile is of training and one of inference. Use the same --mode.")
    olds, news = before.runs, after.runs
    if olds.keys().isdisjoint(news):
        if len(olds) > 1 or len(news) > 1:
            raise TopSparkError(
                f"The files share no run: A has {', '.join(olds)}, and B has "
                f"{', '.join(news)}. Measure the same back ends, or one in each."
            )
        name = " to ".join([*olds, *news])
        olds, news = (dict(zip([name], runs.values(), strict=True)) for runs in (olds, news))
    if tolerance is None:
        tolerance = 0 if before.counted else _TIME_TOLERANCE
    changes = [
        change
        for name in olds | news
        for change in _changes(name, olds.get(name), news.get(name), tolerance, before.counted)
    ]
    warnings = [
        f"{name} differs: {value} in A, {after.conditions[name]} in B."
        for name, value in before.conditions.items()
        if after.conditions.get(name, value) != value
    ]
    for name in dict.fromkeys(c.run for c in changes if c.verdict == UNRELIABLE):
        warnings.append(
            f"{name}: the machine was busy, or its load changed, so there is no verdict. "
            "Profile both again on an idle machine."
        )
    return Comparison(before.counted, changes, warnings)


def _changes(
    run: str, olds: SavedRun | None, news: SavedRun | None, tolerance: float, counted: bool
) -> Iterator[Change]:
    before, after = olds.figures if olds else {}, news.figures if news else {}
    for name in before | after:
        old, new = before.get(name), after.get(name)
        change = Change(run, name, "", old.median if old else None, new.median if new else None)
        if not (olds and news and old and new):
            yield replace(change, verdict="only in A" if old else "only in B")
            continue
        change = replace(change, change=new.median / old.median - 1 if old.median else None)
        if counted:
            yield replace(change, verdict=_count_verdict(old, new, tolerance))
        else:
            shift = _load_shift(olds, news, name)
            said = verdict(old, new, tolerance + shift) if shift <= MOST_CHANGE else UNRELIABLE
            yield replace(change, verdict=said, noise=noise_between(old, new))


def _count_verdict(old: Summary, new: Summary, tolerance: float) -> str:
    if abs(new.median - old.median) <= tolerance * old.median:
        return "equal" if new == old else "within tolerance"
    return "higher" if new.median > old.median else "lower"


def _load_shift(old: SavedRun, new: SavedRun, kernel: str) -> float:
    """How far the reference loop moved between two runs, where it ran on the same hardware."""
    if not (old.reliable and new.reliable):
        return float("inf")
    shared = old.references.keys() & new.references.keys()
    if kernel != WALL and (cards := {where for where in shared if where[0] == "gpu"}):
        shared = cards  # The host's load is no part of a kernel's time on the card.
    return max((shift_between(old.references[k], new.references[k]) for k in shared), default=0)
