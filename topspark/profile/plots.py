"""Plots of a profile's measurements. Each is None where it would show no more than one bar."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from topspark.profile.session import OUTSIDE_KERNELS, Profile, RunProfile
from topspark.report.page import drawing, log_ticks
from topspark.report.units import duration


def ladder_plot(runs: Sequence[RunProfile]) -> Figure | None:
    rates = {run.name: 1 / run.wall_per_image.median for run in runs if run.wall_per_image}
    if len(rates) < 2:
        return None
    with drawing(9, 0.9 + 0.4 * len(rates), "Images a second for each run") as figure:
        axes = figure.subplots()
        axes.bar_label(axes.barh(list(rates), list(rates.values())), fmt="{:,.0f}", padding=3)
        log_ticks(axes, "x")
        axes.xaxis.set_major_locator(LogLocator())
        axes.xaxis.set_major_formatter("{x:,.10g}")
        axes.set_xlim(min(rates.values()) / 10, max(rates.values()) * 3)
        axes.set_xlabel("images a second, by the wall clock")
        axes.invert_yaxis()
    return figure


def breakdown_plot(runs: Sequence[RunProfile]) -> Figure | None:
    bars = {run.name + ", 1 thread" * bool(run.stages): run.parts() for run in runs if run.parts()}
    if len(bars) < 2:
        return None
    with drawing(9, 1.7 + 0.4 * len(bars), "Each run's time by kernel or stage") as figure:
        axes, left = figure.subplots(), np.zeros(len(bars))
        totals = np.array([sum(parts.values()) for parts in bars.values()])
        labels = [f"{name}\n{duration(total)}" for name, total in zip(bars, totals, strict=True)]
        names = dict.fromkeys(name for parts in bars.values() for name in parts)
        for k, part in enumerate(sorted(names, key=lambda name: name == OUTSIDE_KERNELS)):
            shares = 100 * np.array([parts.get(part, 0) for parts in bars.values()]) / totals
            colour = "0.88" if part == OUTSIDE_KERNELS else f"C{k}"
            hatch = "//" if k >= 10 and part != OUTSIDE_KERNELS else None  # There are ten colours.
            axes.barh(labels, shares, left=left, label=part, color=colour, hatch=hatch)
            left += shares
        axes.set(xlim=(0, 100), xlabel="percent of the time per image")
        axes.invert_yaxis()
        figure.legend(loc="outside lower center", ncols=6)
    return figure


def roofline_plot(runs: Sequence[RunProfile]) -> Figure | None:
    """A panel for each set of ceilings. A point has the colour of the roof that bounds it."""
    panels: dict[float, list] = {}
    for roof in (roof for run in runs for roof in run.rooflines if roof.operations_per_s):
        panels.setdefault(roof.ceiling_operations_per_s, []).append(roof)
    if not panels:
        return None
    intensities = np.geomspace(0.05, 20, 200)
    with drawing(10, 4.6, "Roofline") as figure:
        for axes, roofs in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels.values(), strict=True
        ):
            peak = roofs[0].ceiling_operations_per_s
            for k, level in enumerate(roofs[0].levels):
                heights = np.minimum(intensities * level.ceiling_bytes_per_s, peak) / 1e9
                axes.plot(intensities, heights, color=f"C{k}", label=f"{level.name} ceiling")
            for roof, marker in zip(roofs, "os^vDPX", strict=False):
                xs = [roof.operations_per_s / level.bytes_per_s for level in roof.levels]
                ys = [roof.operations_per_s / 1e9] * len(xs)
                axes.scatter(xs, ys, c=["C0", "C1"], marker=marker, zorder=3)
                axes.scatter([], [], c="grey", marker=marker, label=roof.subject)
            log_ticks(axes, "x", (0.1, 0.5, 2, 10))
            log_ticks(axes, "y")
            axes.yaxis.set_major_locator(LogLocator())
            axes.set(xlabel="synaptic additions per byte", ylabel="billions a second")
            axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.16))
    return figure


def power_plot(profile: Profile) -> Figure | None:
    points = np.array([(s.time, s.watts) for s in profile.samples if s.watts is not None])
    if not len(points):
        return None
    origin, top = points[0, 0], points[:, 1].max()
    with drawing(9, 3.2, "The card's power over time") as figure:
        axes = figure.subplots()
        axes.plot(points[:, 0] - origin, points[:, 1], linewidth=0.8)
        for window in profile.tracks["metered windows"]:
            start = window.start - origin
            axes.axvspan(start, start + window.seconds, color="C1", alpha=0.15)
            axes.text(start + window.seconds / 2, top * 1.05, window.name, ha="center", size=8)
        axes.set(xlabel="seconds; metered windows are shaded", ylabel="watts", ylim=(0, top * 1.15))
    return figure
