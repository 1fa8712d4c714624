from pathlib import Path
from typing import Any

import click

from topspark.cli import options as shared
from topspark.errors import TopSparkError


@click.command("train")
@click.option("--out", type=shared.PATH, help="The model file. Default: the file of --resume.")
@click.option("--resume", type=shared.PATH, help="Go on from this model or checkpoint.")
@click.option(
    "--checkpoint-seconds", type=click.FloatRange(min=0), default=10.0, show_default=True,
    help="How often the state of training is saved.",
)  # fmt: skip
@click.option(
    "--validation-size", type=shared.COUNT,
    help="Leave out so many training images, as `sweep` does.",
)  # fmt: skip
@click.option(
    "--evaluate-every", type=shared.COUNT, metavar="N",
    help="Validate after every N presentations, for a learning curve. It changes no result.",
)  # fmt: skip
@shared.together(shared.data, shared.model, shared.compute, shared.label_size, shared.test_size)
@shared.together(shared.early_exit, shared.watts, shared.json)
def command(out: Path | None, resume: Path | None, **options: Any) -> None:
    """Train, label, test and save one model."""
    from topspark import jobs
    from topspark.cli.output import make_way_for, progress_bars, tell
    from topspark.cli.results import report
    from topspark.files import require_writable
    from topspark.jobs.checkpoints import Start, saved_start
    from topspark.model import Model
    from topspark.model.file import MODEL
    from topspark.model.presets import preset_parameters

    if not (out := out or resume):
        raise TopSparkError("Name the model file with --out FILE.")
    require_writable(out, MODEL, [options["dataset"]])
    make_way_for(out)
    compute, settings = shared.compute_from(options), shared.settings_from(options)
    if resume:
        kept = ("dataset", "preset", "validation_size", *shared.READING_OPTIONS)
        start = saved_start(resume, settings=settings, **{k: options[k] for k in kept})
        tell(*start.dataset.notes)
    else:
        dataset, validation = shared.dataset_from(options, seed=shared.seed_from(options)), None
        if options["validation_size"]:
            dataset, validation = dataset.without_validation(options["validation_size"])
        model = Model.untrained(dataset, preset_parameters(dataset, options["preset"], **settings))
        start = Start(model, dataset, validation)

    names = (
        "checkpoint_seconds",
        "evaluate_every",
        "label_size",
        "test_size",
        "early_exit",
        "watts",
    )
    with progress_bars() as progress:
        job = {name: options[name] for name in names} | start._asdict()
        model, result = jobs.train(compute=compute, out=out, progress=progress, **job)
    tell(f"Saved {out}.")
    report(f"{model.data.name}, {len(model.thetas)} neurons", result, options["as_json"])
