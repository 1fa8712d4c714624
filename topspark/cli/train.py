from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from topspark.cli import options as shared
from topspark.errors import TopSparkError

if TYPE_CHECKING:
    from topspark.data import Dataset
    from topspark.model import Model


@click.command("train")
@click.option("--out", type=shared.PATH, help="The model file. Default: the file of --resume.")
@click.option("--resume", type=shared.PATH, help="Go on from this model or checkpoint.")
@click.option(
    "--checkpoint-seconds", type=click.FloatRange(min=0), default=10.0, show_default=True,
    help="How often the state of training is saved to --out.",
)  # fmt: skip
@click.option(
    "--validation-size", type=shared.COUNT,
    help="Leave out so many training images, as `sweep` does.",
)  # fmt: skip
@shared.together(shared.data, shared.model, shared.compute, shared.label_size, shared.test_size)
@shared.together(shared.early_exit, shared.watts, shared.json)
def command(out: Path | None, resume: Path | None, **options: Any) -> None:
    """Train, label, test and save one model."""
    from topspark.cli.output import progress_bars, tell
    from topspark.cli.results import report
    from topspark.files import require_writable
    from topspark.jobs import train
    from topspark.model import Model
    from topspark.model.file import MODEL
    from topspark.model.presets import preset_parameters

    if not (out := out or resume):
        raise TopSparkError("Name the model file with --out FILE.")
    require_writable(out, MODEL, [options["dataset"]])
    compute = shared.compute_from(options)
    if resume:
        model, dataset = _resumed(resume, options)
    else:
        dataset = _training_data(options, seed=shared.seed_from(options))
        parameters = preset_parameters(dataset, options["preset"], **shared.settings_from(options))
        model = Model.untrained(dataset, parameters)

    names = ("checkpoint_seconds", "label_size", "test_size", "early_exit", "watts")
    with progress_bars() as progress:
        job = {name: options[name] for name in names}
        model, result = train(model, dataset, compute, out=out, progress=progress, **job)
    tell(f"Saved {out}.")
    report(f"{dataset.info.name}, {model.parameters.neurons} neurons", result, options["as_json"])


def _training_data(options: shared.Options, **source: Any) -> "Dataset":
    from topspark.sweep.validation import set_aside

    dataset, size = shared.dataset_from(options, **source), options["validation_size"]
    return set_aside(dataset, size)[0] if size else dataset


def _resumed(path: Path, options: shared.Options) -> tuple["Model", "Dataset"]:
    """The saved model, with a new length if one is given. Any other setting must be its own."""
    from dataclasses import asdict, replace

    from topspark.model.file import load_model
    from topspark.model.presets import preset_parameters

    model = load_model(path)
    options["label_column"] = options["label_column"] or model.data.label_column
    options["validation_size"] = options["validation_size"] or model.data.validation_size
    source = shared.source_from(options, model.data)
    dataset = _training_data(options, default=source, seed=model.data.hold_out_seed or 0)
    saved, settings = model.parameters, shared.settings_from(options)
    asked = saved.changed(**settings)
    if options["preset"]:
        shape = {"neurons": saved.neurons, "rule": saved.rule, "seed": saved.seed}
        length = {"timesteps": saved.timesteps, "presentations": saved.presentations}
        asked = preset_parameters(dataset, options["preset"], **(shape | length | settings))
    for name, value in asdict(saved).items():
        if name != "presentations" and getattr(asked, name) != value:
            raise TopSparkError(
                f"{path} was trained with {name}={value}, not {getattr(asked, name)}. "
                "With --resume, only --presentations can change."
            )
    if "presentations" in settings and asked.presentations < model.presented:
        raise TopSparkError(f"{path} has had {model.presented:,} presentations. Ask for more.")
    return replace(model, parameters=asked), dataset
