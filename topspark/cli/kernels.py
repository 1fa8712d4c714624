from importlib.util import find_spec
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
@click.option("--neurons", type=_SIZE, default=400, show_default=True)
@click.option("--inputs", type=_SIZE, default=784, show_default=True)
@click.option("--ptx", is_flag=True, help="Print the PTX in place of the table.")
@click.option("--sass", is_flag=True, help="Print the SASS, with source lines.")
@shared.json
def command(neurons: int, inputs: int, **options: Any) -> None:
    """List each CUDA kernel's compiled resources. Needs no GPU."""
    from topspark.backends.compute import simulating
    from topspark.cli.output import print_json, progress_bars
    from topspark.limits import require_memory
    from topspark.profiling.resources import ToolError, disassemble

    if not find_spec("numba_cuda"):
        raise TopSparkError("This needs the cuda extra. In the checkout: pip install '.[cuda]'")
    if simulating():
        raise TopSparkError("The simulator compiles nothing. Unset NUMBA_ENABLE_CUDASIM.")
    from topspark.profile.compiled import compile_kernels

    require_memory(4 * neurons * inputs, "A network of this size", "Use fewer --neurons.")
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
