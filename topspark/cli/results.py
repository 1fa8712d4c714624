"""Results of `run`, `train` and `infer` as tables, side by side."""

from collections.abc import Callable, Mapping
from dataclasses import astuple

import click

from topspark.backends.energy import STATED
from topspark.cli.output import print_json, print_table, tell
from topspark.jobs import Result, gains
from topspark.report.units import figure, quantity, readable


def _microseconds(rate: float | None) -> str:
    return figure(rate and 1e6 / rate, ",.1f", " us")


_ROWS: dict[str, Callable[[Result], str]] = {
    "accuracy": lambda r: figure(r.accuracy, ".2%"),
    "read-out": lambda r: r.parameters["readout"],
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
    "footprint": lambda r: quantity(r.footprint_bytes, "B"),
    "back end": lambda r: f"{r.backend} {r.variant}",
}
_COLUMNS = {
    "baseline": "the network as it was designed, which shows each image for {timesteps} steps",
    "direct": "the same with {timesteps} steps and no other change, which is expected to do badly",
    "topspark": "{timesteps} steps, with threshold, refractory period and theta_plus scaled",
    "tuned": "settings chosen for {timesteps} steps from the start",
}
_GAINS = ("training time", "inference time", "training energy", "inference energy")


def report(title: str, result: Result, as_json: bool, **more_json: object) -> None:
    tell(*result.notes, *(f"warning: {warning}" for warning in result.warnings))
    if as_json:
        print_json(result.to_json() | more_json)
        return
    if result.history:
        rows = [
            [f"{point.presented:,}", *(f"{share:.2%}" for share in astuple(point)[1:])]
            for point in result.history
        ]
        header = ["presentations", "accuracy", "silent images", "dead neurons"]
        print_table("Learning curve, on validation images", header, rows)
    _print_results(title, {"result": result})


def report_comparison(title: str, results: Mapping[str, Result], as_json: bool) -> None:
    tell(*dict.fromkeys(note for result in results.values() for note in result.notes))
    for name, result in results.items():
        tell(*(f"warning ({name}): {warning}" for warning in result.warnings))
    saved = {name: gains(result, results["baseline"]) for name, result in results.items()}
    if as_json:
        runs = {name: result.to_json() for name, result in results.items()}
        print_json({"runs": runs, "gains": {name: gain._asdict() for name, gain in saved.items()}})
        return
    _print_results(title, results)
    rows = [
        [name, *(figure(gain[k], ".1f", "x") for gain in saved.values())]
        for k, name in enumerate(_GAINS)
    ]
    click.echo()
    _print_known("Times less than the baseline, per image", results, rows)
    for name, result in results.items():
        click.echo(f"{name:9} {_COLUMNS[name].format_map(result.parameters)}")
    click.echo(f"\n{_verdict(results['topspark'], results['baseline'])}")


def _verdict(result: Result, baseline: Result) -> str:
    gain = gains(result, baseline)
    accuracy = f"{figure(result.accuracy, '.1%')} against {figure(baseline.accuracy, '.1%')}"
    lines = [f"TopSpark's accuracy is {accuracy} for the baseline."]
    if gain.train_time and gain.infer_time:
        lines.append(
            f"It takes {_times(gain.train_time)} time to train, "
            f"and {_times(gain.infer_time)} to answer."
        )
        if result.energy_source == STATED:
            lines.append("Energy is time x the stated watts, so it changes by the same factors.")
        elif gain.infer_energy:
            lines.append(
                f"By the GPU's sensor, it takes {_times(gain.infer_energy)} energy to answer."
            )
        else:
            lines.append("Energy was not measured. At equal power, it changes by the same factors.")
    return "\n".join(lines)


def _times(gain: float) -> str:
    return f"{gain:.1f} times less" if gain >= 1 else f"{1 / gain:.1f} times more"


def _print_known(title: str, results: Mapping[str, Result], rows: list[list[str]]) -> None:
    if known := [row for row in rows if set(row[1:]) != {"-"}]:
        print_table(readable(title), ["", *results], known)


def _print_results(title: str, results: Mapping[str, Result]) -> None:
    _print_known(title, results, [[k, *map(show, results.values())] for k, show in _ROWS.items()])

    cells: dict[str, dict[str, str]] = {}
    for column, result in results.items():
        for kernel in result.kernels:
            text = f"{kernel.seconds * 1000:,.1f} ms / {kernel.calls:,}"
            cells.setdefault(kernel.name, {})[column] = text
    rows = [[name, *(row.get(column, "-") for column in results)] for name, row in cells.items()]
    _print_known("Kernel time / calls", results, rows)
    for source in dict.fromkeys(result.energy_source for result in results.values()):
        click.echo(f"Energy source: {source}")
