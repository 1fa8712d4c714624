"""Options that several commands share, and what their values turn into."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from topspark.errors import TopSparkError
from topspark.names import BACKENDS, PRESETS, VARIANTS

if TYPE_CHECKING:
    from topspark.backends.compute import Compute
    from topspark.data import DataInfo, Dataset

Decorator = Callable[[Any], Any]
Options = dict[str, Any]

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
SETTING_OPTIONS = ("neurons", "timesteps", "presentations", "rule", "scaling", "seed")
_DEFAULT_DATASET = "mnist-sample"


def together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


data_location = together(
    click.option("--data-dir", type=PATH, help="Where named sets are kept (or TOPSPARK_DATA)."),
    click.option("--label-column", help="A CSV's label column, if it is not called `label`."),
)
data = together(
    click.option(
        "--dataset",
        help="mnist-sample (bundled), mnist, fashion-mnist, another torchvision set, or a path. "
        "Default: a saved model's own named set, else mnist-sample.",
    ),
    data_location,
)
model = together(
    click.option("--preset", type=click.Choice(PRESETS), help="Default: paper; tuned on a path."),
    click.option("--neurons", metavar="N", help="Default: 400."),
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
label_size = click.option("--label-size", type=COUNT, help="Label with the first so many images.")
test_size = click.option("--test-size", type=COUNT, help="Test on the first so many images.")
early_exit = click.option(
    "--early-exit", is_flag=True, help="Stop each test image once its answer is settled."
)
watts = click.option(
    "--watts",
    type=click.FloatRange(0, 1e6, min_open=True),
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


def dataset_from(options: Options, default: str = _DEFAULT_DATASET, seed: int = 0) -> "Dataset":
    """Load the data and pass on its notes. `seed` picks the hold-out, where one is needed."""
    from topspark.cli.output import tell
    from topspark.data import load_dataset

    dataset = load_dataset(
        options["dataset"] or default,
        data_dir=options["data_dir"],
        label_column=options["label_column"],
        seed=seed,
    )
    tell(*dataset.notes)
    return dataset


def seed_from(options: Options) -> int:
    from topspark.model.parameters import checked_value

    return checked_value("seed", settings_from(options).get("seed", 0))


def source_from(options: Options, trained_on: "DataInfo") -> str:
    """The data for a saved model: what the user names, or else the named set it learned from."""
    if not options["dataset"] and not trained_on.builtin:
        raise TopSparkError(f"The model learned from {trained_on.name}. Name data with --dataset.")
    return options["dataset"] or trained_on.name
