from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from topspark.cli import options as shared
from topspark.errors import TopSparkError
from topspark.names import PRESETS, VARIANTS

if TYPE_CHECKING:
    from topspark.bench.rows import Size
    from topspark.bench.suite import Plan
    from topspark.data import Dataset
    from topspark.model.parameters import Parameters

_BACKENDS = ("cpu", "cuda", "torch", "torch-compiled")
_PEERS = ("brian2", "bindsnet")
_MODES = ("train", "infer")
_WHOLE_GRID: dict[str, list[Any]] = {
    "dataset": ["mnist", "fashion-mnist"],
    "neurons": [100, 400, 1600, 6400],
    "timesteps": [10, 30, 350],
}


def _listed(name: str, item: click.ParamType, text: str) -> shared.Decorator:
    def split(context: click.Context, option: click.Parameter, value: str | None) -> list[Any]:
        parts = [] if value is None else [part.strip() for part in value.split(",")]
        return list(dict.fromkeys(item.convert(part, option, context) for part in parts))

    return click.option(name, metavar="LIST", callback=split, help=text)


@click.command("bench")
@_listed("--dataset", click.STRING, "Default: mnist-sample.")
@shared.data_location
@_listed("--preset", click.Choice(PRESETS), "Default: paper; tuned on a path.")
@_listed("--neurons", shared.COUNT, "Default: 400.")
@_listed("--timesteps", shared.COUNT, "Default: the preset's.")
@click.option("--full", is_flag=True, help="MNIST and Fashion-MNIST, N 100 to 6400, T 10, 30, 350.")
@click.option("--presentations", metavar="N", help="Training before timing. Default: the preset's.")
@click.option("--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Any parameter.")
@_listed("--mode", click.Choice(_MODES), "train, infer. Default: both.")
@click.option("--early-exit", is_flag=True, help="Time inference with early exit too.")
@_listed("--backend", click.Choice(_BACKENDS), f"{', '.join(_BACKENDS)}. Default: what runs here.")
@_listed("--variant", click.Choice(VARIANTS), "CUDA variants. Default: all.")
@_listed("--threads", shared.COUNT, "Default: 1, and all usable cores.")
@click.option("--networks", type=shared.COUNT, help="Trained at once. Default: to fill the device.")
@_listed("--peers", click.Choice((*_PEERS, "none")), "brian2, bindsnet or none. Default: both.")
@click.option("--peers-dir", type=shared.PATH, default=".peers", show_default=True)
@click.option("--seconds", type=float, default=1.0, show_default=True, help="A window's length.")
@click.option("--windows", type=click.IntRange(min=2), default=3, show_default=True)
@shared.json
def command(**options: Any) -> None:
    """Measure images a second on every back end, beside the peers.

    A LIST is separated by commas. Each size is trained first, and everything runs its weights.
    """
    from dataclasses import asdict

    from topspark.bench import tables
    from topspark.bench.rows import add_speedups, neuron_crossovers
    from topspark.bench.suite import Suite
    from topspark.cli.output import print_json, print_table, tell
    from topspark.model import Model
    from topspark.profile.machine import machine
    from topspark.profile.workload import trained

    plan, notes = _plan(options)
    suite = Suite(plan, on_row=lambda row: tell(tables.one_line(row)), notes=notes)
    for size, dataset, parameters in _sizes(options):
        tell(f"Training on {size.dataset}: {size.preset}, N={size.neurons}, T={size.timesteps}.")
        model = trained(Model.untrained(dataset, parameters), dataset, early_exit=plan.early_exit)
        suite.measure(size, model, dataset)
    add_speedups(suite.rows)
    crossovers = neuron_crossovers(suite.rows) + suite.crossovers
    if options["as_json"]:
        print_json(
            machine(gpu=any(row.threads is None for row in suite.rows))
            | {"window_seconds": plan.windows.seconds, "windows": plan.windows.number}
            | {"rows": list(map(asdict, suite.rows)), "crossovers": crossovers, "notes": notes}
        )
    else:
        for title, table in tables.tables(suite.rows):
            print_table(title, *table)
        if crossovers:
            print_table("Where the GPU overtakes the CPU", *tables.crossover_table(crossovers))
    tell(*notes)


def _sizes(options: shared.Options) -> list[tuple["Size", "Dataset", "Parameters"]]:
    """All are checked before any is measured."""
    from itertools import product

    from topspark.bench.rows import Size
    from topspark.model.presets import default_preset, preset_parameters

    defaults = _WHOLE_GRID if options["full"] else {}
    grid = {name: options[name] or defaults.get(name, [None]) for name in _WHOLE_GRID}
    sizes = []
    for name in grid["dataset"]:
        dataset = shared.dataset_from(options | {"dataset": name})
        presets = options["preset"] or [default_preset(dataset)]
        for preset, neurons, timesteps in product(presets, grid["neurons"], grid["timesteps"]):
            settings = shared.settings_from(options | {"neurons": neurons, "timesteps": timesteps})
            p = preset_parameters(dataset, preset, **settings)
            sizes.append((Size(dataset.info.name, preset, p.neurons, p.timesteps), dataset, p))
    return sizes


def _plan(options: shared.Options) -> tuple["Plan", list[str]]:
    from topspark.backends.compute import missing_backends, simulating, usable_cores
    from topspark.bench.rates import Windows
    from topspark.bench.suite import Plan
    from topspark.profile.workload import require_seconds

    require_seconds(options["seconds"])
    missing = missing_backends()
    if simulating():
        missing["cuda"] = "The CUDA simulator's speed means nothing. Unset NUMBA_ENABLE_CUDASIM."
    if "torch" in missing:
        missing["torch-compiled"] = missing["torch"]
    if options["variant"] and "cuda" not in (options["backend"] or ["cuda"]):
        raise TopSparkError("Only the cuda back end has variants. Drop --variant or --backend.")
    for name in options["backend"] + ["cuda"] * bool(options["variant"]):
        if name in missing:
            raise TopSparkError(missing[name])
    notes = (
        [] if options["backend"] else [f"Skipped: {why}" for why in dict.fromkeys(missing.values())]
    )
    if options["seconds"] < 1:
        notes.append("Windows under a second are for a quick look, not for publishing.")
    # With no GPU there are no graphs to replay, and compiling takes longer than all the rest.
    usual = _BACKENDS[:-1] if "cuda" in missing else _BACKENDS
    plan = Plan(
        backends=options["backend"] or [name for name in usual if name not in missing],
        variants=options["variant"] or VARIANTS,
        threads=options["threads"] or [1, usable_cores()],
        peers=[peer for peer in options["peers"] or _PEERS if peer != "none"],
        peers_folder=Path(options["peers_dir"]),
        modes=options["mode"] or _MODES,
        early_exit=options["early_exit"],
        networks=options["networks"],
        windows=Windows(options["seconds"], options["windows"]),
    )
    return plan, notes
