"""Seeds averaged into settings, costs normalised against a baseline, and the trade-off score."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from topspark.model.parameters import Parameters
from topspark.sweep.plan import Run
from topspark.sweep.store import CostPerImage, StoredRun

_SYMBOLS = {"neurons": "N", "timesteps": "T"}


@dataclass(frozen=True, eq=False)
class Setting:
    """Finished runs that differ only in their seed."""

    rows: Sequence[StoredRun]

    @property
    def run(self) -> Run:
        return self.rows[0].run

    @cached_property
    def fields(self) -> dict[str, Any]:
        return self.run.fields()

    @cached_property
    def timings(self) -> dict[str, CostPerImage]:
        return {k: v for row in reversed(self.rows) for k, v in row.outcome.timings.items()}

    @property
    def validation_accuracy(self) -> float:
        return statistics.fmean(row.outcome.validation_accuracy or 0 for row in self.rows)

    @property
    def accuracy(self) -> float | None:
        """None where the test images have no labels."""
        values = self._accuracies()
        return statistics.fmean(values) if values else None

    @property
    def spread(self) -> float | None:
        """The sample standard deviation of test accuracy over seeds."""
        values = self._accuracies()
        return statistics.stdev(values) if len(values) > 1 else None

    def operations(self, phase: str) -> float:
        return statistics.fmean(row.outcome.operations[phase] for row in self.rows)

    def modelled_energy(self, phase: str) -> float:
        return statistics.fmean((o.modelled_energy or o.operations)[phase] for _, o in self.rows)

    @property
    def footprint_bytes(self) -> int | None:
        """The largest over seeds."""
        return max(row.outcome.footprint_bytes or 0 for row in self.rows) or None

    def _accuracies(self) -> list[float]:
        return [outcome.accuracy for _, outcome in self.rows if outcome.accuracy is not None]


class Cost(NamedTuple):
    ratio: float  # To the baseline's.
    source: str  # `measured`, an energy source, or `modelled` from counted operations.
    per_image: float | None = None  # Seconds or joules, unless modelled.


class Scored(NamedTuple):
    setting: Setting
    latency: Cost
    energy: Cost

    def score(self, tau: float, epsilon: float) -> float:
        """Validation accuracy in percent, less the weighted costs: the paper's Eq. 5."""
        penalty = tau * self.latency.ratio + epsilon * self.energy.ratio
        return 100 * self.setting.validation_accuracy - penalty


def settings_of(rows: Iterable[StoredRun]) -> list[Setting]:
    groups: dict[object, list[StoredRun]] = {}
    for row in rows:
        if not row.outcome.error:
            groups.setdefault(row.run.setting(), []).append(row)
    return [Setting(group) for group in groups.values()]


def having(settings: Iterable[Setting], **fields: Any) -> list[Setting]:
    return [s for s in settings if all(s.fields[name] == v for name, v in fields.items())]


def grouped(settings: Iterable[Setting], *names: str) -> dict[tuple[Any, ...], list[Setting]]:
    groups: dict[tuple[Any, ...], list[Setting]] = {}
    for setting in settings:
        groups.setdefault(tuple(setting.fields[name] for name in names), []).append(setting)
    return groups


def families(settings: Iterable[Setting]) -> dict[tuple[Any, ...], list[Setting]]:
    """The settings that a report holds against one baseline."""
    return grouped(settings, "dataset", "neurons", "rule")


def baseline_of(settings: Sequence[Setting]) -> Setting:
    """The plainest and then largest setting at T0. With none at T0, the one that works most."""
    if unreduced := [s for s in settings if s.run.is_unreduced()]:
        return min(
            unreduced,
            key=lambda s: (len(s.run.assignments), -s.fields["neurons"]),
        )
    return max(settings, key=lambda s: s.operations("infer"))


def baseline_note(baseline: Setting) -> str:
    fields = baseline.fields
    name = f"preset {fields['preset']}, N={fields['neurons']}, {fields['rule']}"
    note = f"Latency and energy are relative to {name}, T={fields['timesteps']}."
    if baseline.run.is_unreduced():
        return note
    missing = f"add T={Parameters().base_timesteps} of preset paper"
    return f"{note} The sweep has no baseline, so its costliest setting stands in: {missing}."


def shared_hardware(setting: Setting, baseline: Setting) -> str | None:
    return next((name for name in reversed(setting.timings) if name in baseline.timings), None)


def normalised(setting: Setting, baseline: Setting, phase: str) -> Scored:
    """Measurements compare only within one hardware. Otherwise counted operations stand in."""
    latency = Cost(setting.operations(phase) / baseline.operations(phase), "modelled")
    energy = Cost(setting.modelled_energy(phase) / baseline.modelled_energy(phase), "modelled")
    if hardware := shared_hardware(setting, baseline):
        own, base = setting.timings[hardware], baseline.timings[hardware]
        latency = Cost(own.seconds[phase] / base.seconds[phase], "measured", own.seconds[phase])
        joules, base_joules = own.joules[phase], base.joules[phase]
        if joules and base_joules and own.energy_source == base.energy_source:
            energy = Cost(joules / base_joules, own.energy_source, joules)
    return Scored(setting, latency, energy)


def all_normalised(settings: Sequence[Setting], phase: str) -> list[Scored]:
    baseline = baseline_of(settings)
    return [normalised(setting, baseline, phase) for setting in settings]


def pareto_front(scored: Iterable[Scored]) -> list[Scored]:
    """Those that no other beats in both validation accuracy and latency, fastest first."""
    front: list[Scored] = []
    for one in sorted(scored, key=lambda s: (s.latency.ratio, -s.setting.validation_accuracy)):
        if not front or one.setting.validation_accuracy > front[-1].setting.validation_accuracy:
            front.append(one)
    return front


def varying(settings: Sequence[Setting], *besides: str) -> list[str]:
    """The names of the fields that tell these settings apart."""
    names = [name for name in settings[0].fields if name not in besides]
    return [name for name in names if len({s.fields[name] for s in settings}) > 1]


def described(setting: Setting, names: Iterable[str]) -> str:
    """These fields in a few words, such as `N=400, stdp1, direct, T=30`."""
    words = []
    for name in names:
        value = setting.fields[name]
        if name == "early_exit":
            words.append("early exit" * value)
        elif isinstance(value, str):
            words.append(value)
        else:
            words.append(f"{_SYMBOLS.get(name, name)}={value}")
    return ", ".join(filter(None, words))
