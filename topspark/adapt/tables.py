"""The figures of `adapt` as tables of text."""

from typing import Any

from topspark.report.page import Table
from topspark.report.units import duration, figure, quantity

_FORMATS = {
    "accuracy": ".2%",
    "mean_timesteps": ".1f",
    "budget_used": ".1%",
    "late_fraction": ".2%",
}


def tables(figures: dict[str, Any]) -> dict[str, Table]:
    title = f"{figures['images']:,} images"
    if deadline := figures["deadline_seconds"]:
        title += f", {duration(deadline)} each"
    if budget := figures["budget_joules"]:
        title += f", {quantity(budget, 'J')} in all ({figures['energy_source']})"
    if figures["cut_to"] < 1:
        title += f", then cut to {figures['cut_to']:.0%}"
    runs = {"governed": figures} | {f"fixed T={run['timesteps']}": run for run in figures["fixed"]}
    keys = [key for key in _FORMATS if key in figures]
    rows = [
        [name, *(figure(run[k], _FORMATS[k]) for k in keys), "yes" if run["kept"] else "no"]
        for name, run in runs.items()
    ]
    found = {title: Table(["", *(key.replace("_", " ") for key in keys), "limit kept"], rows)}
    if tests := figures["test_accuracy"]:
        rows = [[name, *(figure(v, ".2%") for v in test.values())] for name, test in tests.items()]
        found["Test accuracy"] = Table(["", "before the stream", "after it"], rows)
    return found
