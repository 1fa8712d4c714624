"""Options that several commands share, and what their values turn into."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from topspark.names import BACKENDS, CODINGS, INVERSIONS, PRESETS, VARIANTS

if TYPE_CHECKING:
    from topspark.backends.compute import Compute
    from topspark.data import DataInfo, Dataset

Decorator = Callable[[Any], Any]
Options = dict[str, Any]

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
SETTING_OPTIONS = ("neurons", "timesteps", "presentations", "rule", "scaling", "seed")
READING_OPTIONS = ("data_dir", "label_column", "coding", "invert", "picture_shape", "duration")
_DEFAULT_DATASET = "mnist-sample"


def together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _not_nan(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    """NaN passes click's ranges, since it fails every comparison."""
    if value is not None and math.isnan(value):
        raise click.BadParameter("nan is not a number.")
    return value


_dataset = click.option(
    "--dataset",
    help="mnist-sample (bundled), mnist, fashion-mnist, another torchvision set, or a path. "
    "Default: a saved model's own named set, else mnist-sample.",
)
_reading = together(
    click.option("--data-dir", type=PATH, help="Where named sets are kept (or TOPSPARK_DATA)."),
    click.option("--label-column", help="A table's labels, if not `label`, `class` or `target`."),
    click.option(
        "--invert", type=click.Choice(INVERSIONS),
        help="Which pictures to invert. Default: dark ink on light paper, but not among photos.",
    ),
)  # fmt: skip
data_location = together(
    _reading,
    click.option(
        "--coding", type=click.Choice(CODINGS),
        help="How values become inputs; spikes takes arrays as (samples, steps, inputs). "
        "Default: what suits the training data.",
    ),
    click.option(
        "--picture-shape", metavar="HxW[x3]",
        help="Resize picture files to this; x3 keeps colour. Default: as most training pictures.",
    ),
    click.option(
        "--duration", type=float, metavar="TIME",
        help="Use the events from time 0 to this, in their own unit. Default: all of them.",
    ),
)  # fmt: skip
data = together(_dataset, data_location)
data_for_model = together(_dataset, _reading)  # A saved model has its coding and its shape.
model = together(
    click.option(
        "--preset", type=click.Choice(PRESETS),
        help="Default: paper; tuned on a path; local on a camera's events.",
    ),
    click.option("--neurons", metavar="N", help="Default: 400, or what suits the data."),
    click.option("--timesteps", metavar="T", help="Steps per image. Default: the preset's."),
    click.option("--presentations", metavar="N", help="Training length. Default: the preset's."),
    click.option("--rule", metavar="[stdp1|stdp2]", help="Default: stdp1."),
    click.option("--scaling", metavar="[topspark|direct]", help="Default: topspark."),
    click.option("--seed", metavar="N", help="Default: 0."),
    click.option(
        "--set", "assignments", multiple=True, metavar="NAME=VALUE",
        help="Any model parameter, before scaling. Repeatable.",
    ),
)  # fmt: skip
threads = click.option("--threads", type=COUNT, help="Default: all usable cores.")
compute = together(
    click.option("--backend", type=click.Choice(BACKENDS), default="auto", show_default=True),
    click.option("--variant", type=click.Choice(VARIANTS), help="The CUDA kernels to use."),
    threads,
    click.option("--batch-size", type=COUNT, help="Images per launch. Never changes a result."),
)
label_size = click.option("--label-size", type=COUNT, help="Label with only so many images.")
test_size = click.option("--test-size", type=COUNT, help="Test on only so many images.")
early_exit = click.option(
    "--early-exit", is_flag=True, help="Stop each test image once its answer is settled."
)
watts = click.option(
    "--watts",
    type=click.FloatRange(0, 1e6, min_open=True),
    callback=_not_nan,
    help="The device's power. Energy is then time x watts, labelled stated-watts.",
)
json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and no more.")


def settings_from(options: Options) -> dict[str, Any]:
    """The model parameters that the user named, with their values still as text."""
    from topspark.model.parameters import split_assignments

    named = {name: options[name] for name in SETTING_OPTIONS if options.get(name) is not None}
    return named | split_assignments(options.get("assignments", ()))


def compute_from(options: Options) -> "Compute":
    from topspark.backends.compute import Compute

    return Compute(*(options[name] for name in ("backend", "variant", "threads", "batch_size")))


def dataset_from(
    options: Options, default: str = _DEFAULT_DATASET, seed: int = 0, like: "DataInfo | None" = None
) -> "Dataset":
    """Load the data and pass on its notes. `seed` picks the hold-out, where one is needed."""
    from topspark.cli.output import tell
    from topspark.data import load_dataset

    reading = {name: options[name] for name in READING_OPTIONS}
    dataset = load_dataset(options["dataset"] or default, seed=seed, like=like, **reading)
    tell(*dataset.notes)
    return dataset


def seed_from(options: Options) -> int:
    from topspark.model.parameters import checked_value

    return checked_value("seed", settings_from(options).get("seed", 0))


def source_from(options: Options, trained_on: "DataInfo") -> str:
    """The data for a saved model: what the user names, or else the named set it learned from."""
    from topspark.jobs.inference import own_source

    return options["dataset"] or own_source(trained_on)
