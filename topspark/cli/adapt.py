from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from topspark.cli import options as shared
from topspark.cli import saved
from topspark.cli.lists import list_option


@click.command("adapt")
@click.argument("file", type=shared.PATH)
@click.option("--deadline", help="For each image: 80us, or 60% of the longest T's time.")
@click.option("--energy-budget", help="For the stream: 2J, 500mJ, or 40% of the longest T's.")
@click.option("--cut-to", type=float, default=1.0, help="Midway, cut the limit to this share.")
@click.option("--cut-at", type=float, default=0.5, help="Where in the stream. Default: 0.5.")
@list_option("--timesteps", help="The T to pick from. Default: up to the model's.")
@click.option("--then", metavar="DATASET", help="Go on with this data after --dataset.")
@click.option("--images", type=shared.COUNT, help="So many of each data set. Default: all, once.")
@click.option("--learn", is_flag=True, help="Stream training images, and learn from each.")
@click.option(
    "--labelled-every", type=shared.COUNT, default=10, show_default=True,
    help="With --learn, one image in so many comes with its label.",
)  # fmt: skip
@click.option("--plot", type=shared.PATH, help="Write T, budget and accuracy over time to a PNG.")
@click.option("--out", type=shared.PATH, help="Save the model as it is at the end.")
@saved.assignments
@shared.together(
    shared.data_for_model, shared.compute, shared.early_exit, shared.watts, shared.json
)
def command(file: Path, plot: Path | None, out: Path | None, **options: Any) -> int:
    """Run a stream under a deadline or an energy budget, changing T as it goes.

    The exit status is 1 if the limit was not kept, or no T could keep it.
    """
    from topspark.adapt.job import adapt
    from topspark.adapt.options import AdaptOptions
    from topspark.adapt.tables import tables
    from topspark.cli.output import print_json, print_table, progress_bars, tell
    from topspark.model.file import load_model
    from topspark.model.parameters import split_assignments
    from topspark.report.limit import parse_limit

    options["deadline"] = parse_limit(options["deadline"], "s", "--deadline")
    options["energy_budget"] = parse_limit(options["energy_budget"], "J", "--energy-budget")
    asked = AdaptOptions(**{field.name: options[field.name] for field in fields(AdaptOptions)})
    model = saved.changed(load_model(file), split_assignments(options["assignments"]))
    compute = shared.compute_from(options)
    sources = [shared.source_from(options, model.data), *filter(None, [options["then"]])]
    with progress_bars() as progress:
        figures, notes, _ = adapt(
            model, sources, asked, compute, plot=plot, out=out, progress=progress
        )
    if options["as_json"]:
        print_json(figures)
    else:
        for title, table in tables(figures).items():
            print_table(title, *table)
    tell(*notes)
    return 0 if figures["feasible"] and figures["kept"] else 1
