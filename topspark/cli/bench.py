from dataclasses import fields
from typing import Any

import click

from topspark.cli import options as shared
from topspark.cli.lists import list_option
from topspark.names import PRESETS, VARIANTS

_BACKENDS = click.Choice(("cpu", "cuda", "torch", "torch-compiled"))
_PEERS = click.Choice(("genn", "brian2", "bindsnet", "none"))
_MODES = click.Choice(("train", "infer"))


@click.command("bench")
@list_option("--dataset", help="Default: mnist-sample.")
@shared.data_location
@list_option("--preset", item=click.Choice(PRESETS), help="Default: paper; tuned on a path.")
@list_option("--neurons", item=shared.COUNT, help="Default: 400.")
@list_option("--timesteps", item=shared.COUNT, help="Default: the preset's.")
@click.option("--full", is_flag=True, help="MNIST and Fashion-MNIST, N 100 to 6400, T 10, 30, 350.")
@click.option("--presentations", metavar="N", help="Training before timing. Default: the preset's.")
@click.option("--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Any parameter.")
@list_option("--mode", "modes", item=_MODES, help="train, infer. Default: both.")
@click.option("--early-exit", is_flag=True, help="Time inference with early exit too.")
@list_option(
    "--backend", "backends", item=_BACKENDS,
    help="cpu, cuda, torch, torch-compiled. Default: what runs here.",
)  # fmt: skip
@list_option("--variant", "variants", item=click.Choice(VARIANTS), help="Of CUDA. Default: all.")
@list_option("--threads", item=shared.COUNT, help="Default: 1, and all usable cores.")
@click.option("--networks", type=shared.COUNT, help="Trained at once. Default: to fill the device.")
@list_option("--peers", item=_PEERS, help="genn, brian2, bindsnet or none. Default: all three.")
@click.option("--peers-dir", type=shared.PATH, default=".peers", show_default=True)
@click.option("--seconds", type=float, default=1.0, show_default=True, help="A window's length.")
@click.option("--windows", type=click.IntRange(min=2), default=3, show_default=True)
@shared.json
def command(**options: Any) -> None:
    """Measure images a second on every back end, beside other simulators.

    A LIST is separated by commas. Each size is trained first, and everything runs its weights.
    """
    from topspark.bench.job import bench
    from topspark.bench.options import FULL_GRID, BenchOptions, cases
    from topspark.bench.tables import crossover_table, tables
    from topspark.cli.output import print_json, print_table, tell

    grid = {name: options.pop(name) or full * options["full"] for name, full in FULL_GRID.items()}
    lists = (options["preset"], grid["neurons"], grid["timesteps"], shared.settings_from(options))
    datasets = (shared.dataset_from(options | {"dataset": d}) for d in grid["dataset"] or [None])
    asked = BenchOptions(**{field.name: options[field.name] for field in fields(BenchOptions)})
    found = bench([case for dataset in datasets for case in cases(dataset, *lists)], asked, tell)
    if options["as_json"]:
        print_json(found.to_json())
    else:
        for title, table in tables(found.rows):
            print_table(title, *table)
        if found.crossovers:
            print_table("Where the GPU overtakes the CPU", *crossover_table(found.crossovers))
    tell(*found.notes)
