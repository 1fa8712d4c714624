from pathlib import Path

import click

from topspark.cli import options as shared


@click.command("export")
@click.argument("file", type=shared.PATH)
@click.option("--out", type=shared.PATH, help="Default: FILE, ending in .nir.")
@shared.json
def command(file: Path, out: Path | None, as_json: bool) -> None:
    """Write a model as NIR, for other simulators."""
    from topspark.cli.output import make_way_for, print_json, tell
    from topspark.model.export import export_nir
    from topspark.model.file import load_model

    model = load_model(file)
    out = out or file.with_suffix(".nir")
    make_way_for(out)
    export_nir(model, out)
    tell(f"Wrote {out}. NIR has no refractory period or single winner, so accuracy will differ.")
    if as_json:
        print_json({"out": str(out)})
