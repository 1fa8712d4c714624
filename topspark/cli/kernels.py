from typing import Any

import click

from topspark.cli import options as shared
from topspark.errors import TopSparkError
from topspark.names import VARIANTS

_SIZE = click.IntRange(1, 65_536)
_COLUMNS = {
    "variant": "variant",
    "arch": "arch",
    "threads": "threads_per_block",
    "registers": "registers",
    "shared B": "shared_bytes",
    "local B": "local_bytes",
    "spills B": "spill_bytes",
    "float64": "f64_instructions",
    "inexact": "inexact_instructions",
    "occupancy": "occupancy",
}


@click.command("kernels")
@click.option("--kernel", "names", multiple=True, help="Such as infer_persistent. Repeatable.")
@click.option("--variant", "variants", type=click.Choice(VARIANTS), multiple=True)
@click.option("--arch", "archs", multiple=True, help="Default: sm_75, sm_80, sm_90, this card's.")
@click.option("--inputs", type=_SIZE, default=784, show_default=True)
@click.option("--ptx", is_flag=True, help="Print the PTX in place of the table.")
@click.option("--sass", is_flag=True, help="Print the SASS, with source lines.")
@click.option("--count", is_flag=True, help="Run a trained network on the emulator, and count.")
@click.option(
    "--job", "jobs", type=click.Choice(("train", "infer", "train many")), multiple=True,
    help="What --count runs. Default: train and infer.",
)  # fmt: skip
@click.option("--images", type=shared.COUNT, default=32, help="For --count. Default: 32.")
@shared.together(shared.data, shared.model, shared.json)
def command(**options: Any) -> None:
    """List each CUDA kernel's compiled resources, or count its work. Needs no GPU."""
    from topspark.backends.availability import why_no_emulator

    if reason := why_no_emulator():
        raise TopSparkError(reason)
    (_count if options["count"] else _list)(options)


def _count(options: shared.Options) -> None:
    from dataclasses import asdict

    from topspark.cli.output import print_json, print_table, progress_bars
    from topspark.model import Model
    from topspark.model.presets import preset_parameters
    from topspark.profile.counts import JOBS, count_kernels, counts_table
    from topspark.profile.workload import Workload, trained

    dataset = shared.dataset_from(options, seed=shared.seed_from(options))
    parameters = preset_parameters(dataset, options["preset"], **shared.settings_from(options))
    with progress_bars() as progress:
        untrained = Model.untrained(dataset, parameters)
        model = trained(untrained, dataset, early_exit=False, progress=progress)
        images = Workload(model, dataset, "infer").images[: options["images"]]
        chosen = (options["variants"] or VARIANTS, options["jobs"] or JOBS[:2])
        counts = count_kernels(model, images, *chosen, progress)
    if options["as_json"]:
        workload = {"dataset": dataset.info.name, "images": len(images), **asdict(parameters)}
        print_json({"workload": workload, "counts": list(map(asdict, counts))})
    else:
        size = f"N={parameters.neurons}, T={parameters.timesteps}"
        print_table(f"Per image of {dataset.info.name}, {size}", *counts_table(counts))


def _list(options: shared.Options) -> None:
    from topspark.cli.output import print_json, progress_bars
    from topspark.model.parameters import checked_value
    from topspark.profile.compiled import compile_kernels
    from topspark.profiling.resources import ToolError, disassemble

    neurons, inputs = checked_value("neurons", options["neurons"] or 400), options["inputs"]
    chosen = (options["variants"] or VARIANTS, options["names"], options["archs"])
    try:
        with progress_bars() as progress:
            compiled = compile_kernels(*chosen, neurons, inputs, progress)
        rows: list[dict[str, Any]] = [
            kernel.to_json()
            | ({"ptx": kernel.ptx} if options["ptx"] else {})
            | ({"sass": disassemble(kernel.cubin)} if options["sass"] else {})
            for kernel in compiled
        ]
    except ToolError as error:
        raise TopSparkError(str(error)) from error
    if options["as_json"]:
        print_json({"neurons": neurons, "inputs": inputs, "kernels": rows})
    elif listings := [kind for kind in ("ptx", "sass") if options[kind]]:
        for row in {(row["name"], row["arch"]): row for row in rows}.values():
            click.echo(f"// {row['name']}, {row['arch']}")
            click.echo("\n".join(row[kind] for kind in listings))
    else:
        _print(f"Compiled for {neurons:,} neurons and {inputs:,} inputs", rows)
        launched = [
            {"name": row["name"], "variant": row["variant"], **row["launched"]}
            for row in rows
            if row["launched"]
        ]
        if launched:
            _print("As the driver loads them on this card", launched)


def _print(title: str, rows: list[dict[str, Any]]) -> None:
    from topspark.cli.output import print_table

    columns = {heading: key for heading, key in _COLUMNS.items() if key in rows[0]}
    cells = (
        [
            row["name"],
            *(format(row[k], ".0%" if k == "occupancy" else "") for k in columns.values()),
        ]
        for row in rows
    )
    print_table(title, ["kernel", *columns], cells)
