from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from topspark.cli import options as shared
from topspark.errors import TopSparkError, import_extra

if TYPE_CHECKING:
    from topspark.sweep.plan import Plan
    from topspark.sweep.workers import Workers

_MOST_LISTED = 40


@click.command("sweep")
@click.option("--out", type=shared.PATH, required=True, help="The folder. A stored run is reused.")
@click.option("--paper", is_flag=True, help="Reproduce the paper's evaluation.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--dataset", metavar="LIST", help="Names or paths. Default: mnist-sample.")
@click.option("--preset", metavar="LIST", help="paper, tuned. Default: paper; tuned on a path.")
@shared.together(*(click.option(f"--{name}", metavar="LIST") for name in shared.SETTING_OPTIONS))
@click.option(
    "--set", "assignments", multiple=True, metavar="NAME=LIST",
    help="Any model parameter, before scaling. Repeatable.",
)  # fmt: skip
@click.option(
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
    from topspark.cli.output import print_json, progress_bars, tell
    from topspark.sweep.driver import compute_missing, time_missing
    from topspark.sweep.report import write_report
    from topspark.sweep.store import Store

    plan, store = _plan(paper, options), Store(out)
    tell(*dict.fromkeys(note for data in plan.data.values() for note in data.dataset.notes))
    with _workers(scheduler, plan, options) as workers:
        store.add(plan.runs, paper=paper)
        with progress_bars() as progress:
            computed = compute_missing(plan, store, workers, progress)
            tell(*time_missing(plan, store, workers, options["watts"], progress))
    records = write_report(store)

    keys = {run.key for run in plan.runs}
    errors = [row.outcome.error for row in store.rows() if row.run.key in keys]
    failures = [error for error in errors if error]
    counts = {"computed": computed, "reused": len(keys) - computed, "failed": len(failures)}
    tell(*(f"warning: a run failed: {error}" for error in dict.fromkeys(failures)))
    tell(", ".join(f"{count} {name}" for name, count in counts.items()) + f". See {out}.")
    if options["as_json"]:
        print_json(counts | {"runs": records})
    elif len(records) <= _MOST_LISTED:
        _print_settings(store.rows())
    return 1 if failures else 0


def _plan(paper: bool, options: shared.Options) -> "Plan":
    from topspark.sweep import paper as study
    from topspark.sweep.plan import DataOptions, grid, planned

    axes = {name: _items(text) for name, text in shared.settings_from(options).items()}
    named = options["dataset"]
    datasets = [named] if named and Path(named).exists() else named and _items(named)
    switches = _items(options["early_exit"])
    if not set(switches) <= {"off", "on"}:
        raise TopSparkError(f"--early-exit takes off, on or off,on, not {options['early_exit']!r}.")
    early_exits = [switch == "on" for switch in switches]
    reading = DataOptions(*(options[name] for name in DataOptions._fields))
    if not paper:
        presets = _items(options["preset"]) if options["preset"] else [None]
        return planned(grid(datasets or ["mnist-sample"], presets, early_exits, **axes), reading)
    if options["preset"] not in (None, "paper"):
        raise TopSparkError("--paper uses preset paper. Add others by a second sweep into --out.")
    requests = study.paper_requests(datasets or study.DATASETS, early_exits, **axes)
    return planned(requests, reading._replace(label_size=reading.label_size or study.LABEL_SIZE))


def _items(text: str) -> list[Any]:
    items = list(dict.fromkeys(item.strip() for item in text.split(",")))
    if "" in items:
        raise TopSparkError(f"The list {text!r} has an empty item. Write it as a,b,c.")
    return items


def _workers(
    scheduler: str | None, plan: "Plan", options: shared.Options
) -> AbstractContextManager["Workers"]:
    from topspark.cli.output import tell
    from topspark.sweep.workers import LocalWorkers

    compute = shared.compute_from(options)
    if not scheduler:
        tell(f"Back end: {compute.open().name}.")
        return nullcontext(LocalWorkers(plan.data, compute))
    import_extra("distributed", "dask", "--scheduler")
    from topspark.sweep.cluster import cluster_workers

    tell(f"Using the workers of {scheduler}. With none, the sweep waits for one.")
    return cluster_workers(scheduler, plan.data, compute)


def _print_settings(rows: Any) -> None:
    from topspark.cli.output import print_table
    from topspark.sweep.report import family_table, family_title
    from topspark.sweep.scores import families, settings_of

    for family in families(settings_of(rows)).values():
        print_table(family_title(family), *family_table(family))
