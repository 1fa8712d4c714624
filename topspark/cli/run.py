from typing import Any

import click

from topspark.cli import options as shared


@click.command("run")
@shared.together(shared.data, shared.model, shared.compute, shared.label_size, shared.test_size)
@shared.together(shared.early_exit, shared.watts, shared.json)
def command(**options: Any) -> None:
    """Show what TopSpark saves: one network at many steps and at few, beside a tuned one.

    The baseline, direct and topspark columns use --preset (default: paper) and every setting.
    The tuned column takes only --neurons, --presentations and --seed.
    """
    from topspark.cli.output import progress_bars
    from topspark.cli.results import report_comparison
    from topspark.jobs import compare_networks

    compute, settings = shared.compute_from(options), shared.settings_from(options)
    dataset = shared.dataset_from(options, seed=shared.seed_from(options))
    job = {k: options[k] for k in ("preset", "label_size", "test_size", "early_exit", "watts")}
    with progress_bars() as progress:
        results = compare_networks(dataset, compute, settings=settings, progress=progress, **job)
    title = f"{dataset.info.name}, {results['baseline'].parameters['neurons']} neurons"
    report_comparison(title, results, options["as_json"])
