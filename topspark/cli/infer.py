from pathlib import Path
from typing import Any

import click

from topspark.cli import options as shared
from topspark.cli import saved

_MOST_LISTED = 20


@click.command("infer")
@click.argument("file", type=shared.PATH)
@shared.together(saved.timesteps, saved.assignments)
@click.option("--predictions", type=shared.PATH, help="Write `index,prediction` rows to this CSV.")
@click.option("--all-rows", is_flag=True, help="On the training file, run more than the hold-out.")
@shared.together(shared.data_for_model, shared.compute, shared.test_size)
@shared.together(shared.early_exit, shared.watts, shared.json)
def command(file: Path, **options: Any) -> None:
    """Test or predict with a saved model."""
    from topspark.cli.output import make_way_for, print_table, progress_bars, tell
    from topspark.cli.results import report
    from topspark.jobs import infer
    from topspark.model.file import load_model
    from topspark.report.units import readable

    model = saved.changed(load_model(file), shared.settings_from(options))
    source, compute = shared.source_from(options, model.data), shared.compute_from(options)
    make_way_for(options["predictions"])
    reading = ("data_dir", "label_column", "invert", "all_rows")
    job = {k: options[k] for k in (*reading, "predictions", "test_size", "early_exit", "watts")}
    with progress_bars() as progress:
        result, samples, notes = infer(model, source, compute, progress=progress, **job)
    tell(*notes)
    if samples.labels is not None:
        report(f"{file.name} on {source}", result, options["as_json"])
        return

    # With no labels to score, the predictions are the result.
    names = [model.data.classes[k] if k >= 0 else None for k in result.predictions]
    report(f"{file.name} on {source}", result, options["as_json"], predictions=names)
    if not options["as_json"]:
        listed = ["-" if name is None else str(name) for name in names[:_MOST_LISTED]]
        columns = {"index": [str(i) for i in range(len(listed))], "prediction": listed}
        if samples.names is not None:
            columns["name"] = [readable(name) for name in samples.names[:_MOST_LISTED]]
        print_table("Predictions", list(columns), zip(*columns.values(), strict=True))
        if len(names) > _MOST_LISTED and not options["predictions"]:
            tell(f"These are the first {_MOST_LISTED}. --predictions FILE writes them all.")
