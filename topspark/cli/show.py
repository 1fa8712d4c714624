from pathlib import Path
from typing import Any

import click

from topspark.cli import options as shared
from topspark.cli import saved


@click.command("show")
@click.argument("file", type=shared.PATH)
@click.option("--out", type=shared.PATH, help="The page. Default: FILE, ending in .html.")
@shared.together(saved.timesteps, saved.assignments, shared.data_for_model, shared.compute)
@shared.together(shared.test_size, shared.early_exit, shared.json)
def command(file: Path, out: Path | None, **options: Any) -> None:
    """Draw what a model has learned and where it errs, as one HTML page."""
    from topspark.cli.output import make_way_for, print_json, progress_bars, tell
    from topspark.jobs import load_history
    from topspark.model.file import load_model
    from topspark.show.job import show_model

    model, compute = load_model(file), shared.compute_from(options)
    history, out = load_history(file, model), out or file.with_suffix(".html")
    model = saved.changed(model, shared.settings_from(options))
    make_way_for(out)
    names = ("data_dir", "label_column", "invert", "test_size", "early_exit")
    job: dict[str, Any] = {name: options[name] for name in names}
    job |= {"history": history, "title": file.name}
    with progress_bars() as progress:
        result, notes = show_model(
            model, out, options["dataset"], compute, progress=progress, **job
        )
    tell(*notes, f"Wrote {out}.")
    if options["as_json"]:
        print_json({"out": str(out), "accuracy": result and result.accuracy})
