from pathlib import Path
from typing import Any

import click

from topspark.cli import options as shared
from topspark.cli import saved


@click.command("export")
@click.argument("file", type=shared.PATH)
@click.option("--out", type=shared.PATH, help="Default: FILE, ending in .nir.")
@shared.together(saved.timesteps, saved.assignments, shared.json)
def command(file: Path, out: Path | None, as_json: bool, **options: Any) -> None:
    """Write a model as NIR, for other simulators."""
    from topspark.cli.output import make_way_for, print_json, tell
    from topspark.model.export import export_nir
    from topspark.model.file import load_model

    model = saved.changed(load_model(file), shared.settings_from(options))
    out = out or file.with_suffix(".nir")
    make_way_for(out)
    export_nir(model, out)
    tell(f"Wrote {out}. NIR has no refractory period or single winner, so accuracy will differ.")
    if as_json:
        print_json({"out": str(out)})
