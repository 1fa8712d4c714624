"""The plot of a governed stream: T, what is left of the limit, and accuracy, over time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topspark.adapt.governed import StreamLog, best_fitting
from topspark.report.page import drawing, log_ticks
from topspark.report.units import readable

_SMOOTHED_IMAGES = 1000


def stream_figure(
    governed: StreamLog, fixed: Mapping[int, StreamLog], starts: Mapping[str, int], *, learn: bool
) -> Figure:
    limits = governed.limits
    limited = bool(limits.budget or limits.deadline)
    with drawing(9, 4.2 + 2 * limited, "A stream under the governor") as figure:
        panels = figure.subplots(2 + limited, sharex=True)
        for number, t in enumerate(_worth_showing(dict(fixed))):
            label = f"fixed T={t}" + ", not learning" * learn
            _draw(panels, fixed[t], label=label, color=f"C{number + 1}", linewidth=1)
        _draw(panels, governed, label="governed" + ", learning" * learn, color="C0", linewidth=2)

        panels[0].set_ylabel("timesteps T")
        log_ticks(panels[0], "y", list(fixed) if len(fixed) == 1 else None)
        if limits.budget:
            panels[1].axhline(0, color="0.3", linewidth=0.8)
            panels[1].set(ylabel="budget left (J)", ylim=(-0.15 * limits.budget, None))
        elif limits.deadline:
            ends, deadlines = zip(*((s.end, 1e6 * s.limit) for s in governed.batches), strict=True)
            panels[1].step(ends, deadlines, "--", color="0.3", label="deadline")
            panels[1].set(ylabel="mean latency (us)", ylim=(0, 2e6 * limits.deadline))
        panels[-1].set(ylabel="running accuracy (%)", xlabel="images")
        for name, start in starts.items():
            panels[-1].axvline(start, color="0.7", linewidth=0.8)
            panels[-1].text(
                start, 1, f" {readable(name)}", transform=panels[-1].get_xaxis_transform()
            )
        entries = panels[int(limited)].get_legend_handles_labels()
        figure.legend(*entries, loc="outside upper center", ncols=5)
    return figure


def _worth_showing(fixed: dict[int, StreamLog]) -> list[int]:
    """The best that fits, the next one up, and the longest."""
    best = best_fitting(fixed) or min(fixed)
    return sorted({best, min((t for t in fixed if t > best), default=best), max(fixed)})


def _draw(panels: list[Axes], log: StreamLog, **style: Any) -> None:
    batches = pd.DataFrame(log.batches)
    panels[0].step(batches.end, batches.timesteps, **style)
    if log.limits.budget:
        panels[1].plot(batches.end, batches.limit - batches.cost.cumsum(), **style)
    elif log.limits.deadline:
        panels[1].plot(batches.end, 1e6 * batches.cost / np.array(log.sizes()), **style)
    smoothed = max(1, min(_SMOOTHED_IMAGES // log.batches[0].end, len(batches) // 5))
    running = batches.accuracy.astype(float).rolling(smoothed).mean()
    panels[-1].plot(batches.end, 100 * running, **style)
