from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from topspark.cli import options as shared
from topspark.cli.lists import list_option, split_list
from topspark.errors import TopSparkError

if TYPE_CHECKING:
    from topspark.sweep.plan import Plan

_MOST_LISTED = 40


@click.command("sweep")
@click.option("--out", type=shared.PATH, required=True, help="The folder. A stored run is reused.")
@click.option("--paper", is_flag=True, help="Reproduce the paper's evaluation.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@list_option("--dataset", help="Names or paths. Default: mnist-sample.")
@list_option("--preset", help="paper, tuned. Default: paper; tuned on a path.")
@shared.together(*(click.option(f"--{name}", metavar="LIST") for name in shared.SETTING_OPTIONS))
@click.option(
    "--set", "assignments", multiple=True, metavar="NAME=LIST",
    help="Any model parameter, before scaling. Repeatable.",
)  # fmt: skip
@list_option(
    "--early-exit", is_flag=False, flag_value="on", default="off", metavar="[LIST]",
    help="off, on. Alone, it means on.",
)  # fmt: skip
@click.option("--validation-size", type=shared.COUNT, help="Default: a tenth of the training set.")
@shared.together(shared.label_size, shared.test_size, shared.data_location, shared.compute)
@shared.together(shared.watts, shared.json)
def command(out: Path, paper: bool, scheduler: str | None, **options: Any) -> int:
    """Run a grid of settings, and write results.csv and report.html.

    A LIST is comma-separated, as in --timesteps 10,30,350, and defaults as in `train`. The exit
    status is 1 if a run failed.
    """
    from topspark.cli.output import print_json, print_table, progress_bars, tell
    from topspark.sweep.job import sweep
    from topspark.sweep.report import family_table, family_title
    from topspark.sweep.scores import families, settings_of

    plan, compute, watts = _plan(paper, options), shared.compute_from(options), options["watts"]
    with progress_bars() as progress:
        counts, stored, records = sweep(
            plan, out, compute, scheduler=scheduler, watts=watts, progress=progress, tell=tell
        )
    tell(", ".join(f"{count} {name}" for name, count in counts.items()) + f". See {out}.")
    if options["as_json"]:
        print_json(counts | {"runs": records})
    elif len(records) <= _MOST_LISTED:
        for family in families(settings_of(stored)).values():
            print_table(family_title(family), *family_table(family))
    return 1 if counts["failed"] else 0


def _plan(paper: bool, options: shared.Options) -> "Plan":
    from topspark.sweep.paper import DATASETS, paper_plan, paper_requests
    from topspark.sweep.plan import grid, planned
    from topspark.sweep.validation import DataOptions

    axes = {name: split_list(text) for name, text in shared.settings_from(options).items()}
    datasets, presets, switches = options["dataset"], options["preset"], options["early_exit"]
    if unknown := set(switches) - {"off", "on"}:
        raise TopSparkError(f"--early-exit takes off, on or off,on, not {unknown.pop()!r}.")
    early_exits = [switch == "on" for switch in switches]
    reading = DataOptions(*(options[name] for name in DataOptions._fields))
    if not paper:
        requests = grid(datasets or ["mnist-sample"], presets or [None], early_exits, **axes)
        return planned(requests, reading)
    if presets not in ([], ["paper"]):
        raise TopSparkError("--paper uses preset paper. Add others by a second sweep into --out.")
    return paper_plan(paper_requests(datasets or DATASETS, early_exits, **axes), reading)
