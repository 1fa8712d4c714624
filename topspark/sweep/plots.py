"""The three kinds of plot in a sweep's report. Each takes panels of settings, by title."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topspark.report.page import drawing, log_ticks
from topspark.sweep import scores
from topspark.sweep.scores import Setting

Panels = Mapping[str, Sequence[Setting]]

_PHASE_NAMES = {"train": "training", "infer": "inference"}
_WEIGHTS = ((0, 0), (10, 0), (0, 10), (10, 10))  # The paper's examples of tau and epsilon.
_LINES = ("-", "--", ":", "-.")
_MOST_IN_A_LEGEND = 16


class _Series:
    """Cuts settings into lines over T. A line keeps its colour in every panel of the figure."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names or ["scaling"]
        self._numbers: dict[str, int] = {}

    def lines(self, settings: Sequence[Setting]) -> list[tuple[list[Setting], dict[str, Any]]]:
        found = []
        for line in scores.grouped(settings, *self._names).values():
            label = scores.described(line[0], self._names) or "defaults"
            number = self._numbers.setdefault(label, len(self._numbers))
            style = {"color": f"C{number % 10}", "linestyle": _LINES[number // 10 % len(_LINES)]}
            style |= {"label": label, "marker": "o"}
            found.append((sorted(line, key=_timesteps), style | {"markersize": 3}))
        return found


def accuracy(panels: Panels, title: str, columns: int = 2) -> Figure:
    columns = min(columns, len(panels))
    rows, series = -(-len(panels) // columns), _series_within(panels)
    with drawing(9, 0.6 + (2.7 if columns < 3 else 2.0) * rows, title) as figure:
        for place, (name, settings) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(rows, columns, place)
            for line, style in series.lines([s for s in settings if s.accuracy is not None]):
                means = [100 * (setting.accuracy or 0) for setting in line]
                spreads = [100 * (setting.spread or 0) for setting in line]
                axes.errorbar([*map(_timesteps, line)], means, spreads, capsize=2, **style)
            baseline = scores.baseline_of(settings)
            if baseline.run.is_unreduced() and baseline.accuracy is not None:
                level = 100 * baseline.accuracy
                axes.axhspan(level - 2, level, color="0.88", label="within 2 points of baseline")
            axes.set(title=name, ylabel="test accuracy (%)", ylim=(0, 100))
            _over_timesteps(axes, settings)
        _legend(figure)
    return figure


def cost(settings: Sequence[Setting], title: str) -> Figure:
    series = _Series(scores.varying(settings, "timesteps"))
    with drawing(9, 6, title) as figure:
        for row, (phase, name) in zip(figure.subplots(2, 2), _PHASE_NAMES.items(), strict=True):
            scored = {
                one.setting: one
                for family in scores.families(settings).values()
                for one in scores.all_normalised(family, phase)
            }
            for axes, kind in zip(row, ("latency", "energy"), strict=True):
                costs = {
                    s: one.latency if kind == "latency" else one.energy for s, one in scored.items()
                }
                for line, style in series.lines(settings):
                    axes.plot([*map(_timesteps, line)], [costs[s].ratio for s in line], **style)
                sources = ", ".join(sorted({found.source for found in costs.values()}))
                axes.set(title=f"{name} {kind} ({sources})", ylabel="share of the baseline's")
                log_ticks(axes, "y")
                _over_timesteps(axes, settings)
        _legend(figure)
    return figure


def trade_off(panels: Panels, title: str) -> Figure:
    """The score of each panel's best setting at each T, beside the Pareto front."""
    series = _series_within(panels)
    with drawing(9, 0.8 + 2.8 * len(panels), title) as figure:
        rows = figure.subplots(len(panels), 2, squeeze=False)
        for (left, right), (name, settings) in zip(rows, panels.items(), strict=True):
            scored = {one.setting: one for one in scores.all_normalised(settings, "infer")}
            by_timesteps = sorted(scores.grouped(settings, "timesteps").items())
            timesteps = [t for (t,), _ in by_timesteps]
            for (tau, epsilon), dashes in zip(_WEIGHTS, _LINES, strict=True):
                best = [max(scored[s].score(tau, epsilon) for s in at) for _, at in by_timesteps]
                label = f"tau={tau}, epsilon={epsilon}"
                left.plot(timesteps, best, dashes, color="0.3", linewidth=1, label=label)
                left.plot(timesteps[best.index(max(best))], max(best), "*", color="C3", ms=9)
            left.set(title=f"{name}: best score (* peak)", ylabel="trade-off score")
            _over_timesteps(left, settings)

            for line, style in series.lines(settings):
                right.plot(*_front_points([scored[s] for s in line]), **style | {"linestyle": ""})
            front = _front_points(scores.pareto_front(scored.values()))
            right.step(*front, where="post", color="C3", linewidth=1, label="Pareto front")
            right.set(title=name, xlabel="inference latency, as a share of the baseline's")
            right.set(ylabel="validation accuracy (%)")
            log_ticks(right, "x")
        _legend(figure)
    return figure


def _front_points(scored: Sequence[scores.Scored]) -> tuple[list[float], list[float]]:
    accuracies = [100 * one.setting.validation_accuracy for one in scored]
    return [one.latency.ratio for one in scored], accuracies


def _series_within(panels: Panels) -> _Series:
    names = (name for panel in panels.values() for name in scores.varying(panel, "timesteps"))
    return _Series(list(dict.fromkeys(names)))


def _timesteps(setting: Setting) -> int:
    return setting.fields["timesteps"]


def _over_timesteps(axes: Axes, settings: Sequence[Setting]) -> None:
    ticks = sorted(set(map(_timesteps, settings)))
    log_ticks(axes, "x", ticks if len(ticks) <= 10 else None)
    axes.set_xlabel("timesteps T")


def _legend(figure: Figure) -> None:
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if 0 < len(entries) <= _MOST_IN_A_LEGEND:  # More would hide the plot; the tables name them.
        columns = max(1, min(4, 100 // max(map(len, entries))))
        figure.legend([*entries.values()], [*entries], loc="outside lower center", ncols=columns)
