"""Results of `run`, `train` and `infer` as tables, side by side."""

from collections.abc import Callable, Mapping

import click

from topspark.cli.output import print_json, print_table, tell
from topspark.jobs import Result
from topspark.report.units import figure


def _microseconds(rate: float | None) -> str:
    return figure(rate and 1e6 / rate, ",.1f", " us")


_ROWS: dict[str, Callable[[Result], str]] = {
    "accuracy": lambda r: figure(r.accuracy, ".2%"),
    "silent images": lambda r: figure(r.silent_fraction, ".2%"),
    "dead neurons": lambda r: figure(r.dead_fraction, ".2%"),
    "timesteps": lambda r: str(r.parameters["timesteps"]),
    "mean steps run": lambda r: figure(r.mean_steps, ".1f"),
    "threshold": lambda r: figure(r.parameters["v_threshold"], "g", " mV"),
    "refractory": lambda r: str(r.parameters["refractory"]),
    "theta_plus": lambda r: figure(r.parameters["theta_plus"], ".3g", " mV"),
    "training per image": lambda r: _microseconds(r.train_images_per_s),
    "inference per image": lambda r: _microseconds(r.infer_images_per_s),
    "training energy": lambda r: figure(r.train_joules, ".3g", " J"),
    "inference energy": lambda r: figure(r.infer_joules, ".3g", " J"),
    "back end": lambda r: f"{r.backend} {r.variant}",
}


def print_results(title: str, results: Mapping[str, Result]) -> None:
    rows = [[name, *map(show, results.values())] for name, show in _ROWS.items()]
    print_table(title, ["", *results], [row for row in rows if set(row[1:]) != {"-"}])

    cells: dict[str, dict[str, str]] = {}
    for column, result in results.items():
        for kernel in result.kernels:
            text = f"{kernel.seconds * 1000:,.1f} ms / {kernel.calls:,}"
            cells.setdefault(kernel.name, {})[column] = text
    rows = [[name, *(row.get(column, "-") for column in results)] for name, row in cells.items()]
    if rows:
        print_table("Kernel time / calls", ["", *results], rows)
    for source in dict.fromkeys(result.energy_source for result in results.values()):
        click.echo(f"Energy source: {source}")


def report(title: str, result: Result, as_json: bool, **more_json: object) -> None:
    tell(*(f"warning: {warning}" for warning in result.warnings))
    if as_json:
        print_json(result.to_json() | more_json)
    else:
        print_results(title, {"result": result})
