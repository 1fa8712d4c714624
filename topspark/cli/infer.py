from pathlib import Path
from typing import Any

import click

from topspark.cli import options as shared

_MOST_LISTED = 20


@click.command("infer")
@click.argument("file", type=shared.PATH)
@click.option("--timesteps", type=int, help="Run at this T, with parameters and thetas rescaled.")
@click.option("--predictions", type=shared.PATH, help="Write `index,prediction` rows to this CSV.")
@click.option("--all-rows", is_flag=True, help="On the training file, run more than the hold-out.")
@shared.together(shared.data_for_model, shared.compute, shared.test_size)
@shared.together(shared.early_exit, shared.watts, shared.json)
def command(file: Path, timesteps: int | None, predictions: Path | None, **options: Any) -> None:
    """Test or predict with a saved model."""
    from topspark.cli.output import make_way_for, print_table, progress_bars, tell
    from topspark.cli.results import report
    from topspark.data import load_samples, write_predictions
    from topspark.data.predictions import PREDICTIONS
    from topspark.files import require_writable
    from topspark.jobs import evaluate
    from topspark.model.file import load_model
    from topspark.report.units import readable
    from topspark.simulator import Simulator

    model = load_model(file)
    source = shared.source_from(options, model.data)
    if predictions:
        require_writable(predictions, PREDICTIONS, [source])
        make_way_for(predictions)
    simulator = Simulator(model, shared.compute_from(options))
    if timesteps is not None:
        simulator.timesteps = timesteps
    reading = {name: options[name] for name in ("data_dir", "label_column", "invert", "all_rows")}
    samples, notes = load_samples(source, model.data, **reading)
    samples = samples.sample(options["test_size"])
    tell(*notes)

    with progress_bars() as progress:
        job = {name: options[name] for name in ("early_exit", "watts")}
        result = evaluate(simulator, samples, progress=progress, **job)
    if predictions:
        write_predictions(predictions, result.predictions, model.data, samples.rows, samples.names)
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
        if len(names) > _MOST_LISTED and not predictions:
            tell(f"These are the first {_MOST_LISTED}. --predictions FILE writes them all.")
