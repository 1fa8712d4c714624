from typing import Any

import click

from topspark.cli import options as shared


@click.command("run")
@shared.together(shared.data, shared.model, shared.compute, shared.label_size, shared.test_size)
@shared.together(shared.early_exit, shared.watts, shared.json)
def command(**options: Any) -> None:
    """Compare the baseline, direct reduction, TopSpark and tuned.

    The first three use --preset (default: paper) and every setting. The tuned column takes only
    --neurons, --presentations and --seed.
    """
    from topspark.cli.output import print_json, progress_bars, tell
    from topspark.cli.results import print_results
    from topspark.jobs import train
    from topspark.model import Model
    from topspark.model.presets import compared_parameters

    compute = shared.compute_from(options)
    dataset = shared.dataset_from(options, seed=shared.seed_from(options))
    plans = compared_parameters(dataset, options["preset"], **shared.settings_from(options))
    job = {name: options[name] for name in ("label_size", "test_size", "early_exit", "watts")}
    results = {}
    for name, parameters in plans.items():
        with progress_bars(f"{name:9}") as progress:
            model = Model.untrained(dataset, parameters)
            _, results[name] = train(model, dataset, compute, progress=progress, **job)
    for name, result in results.items():
        tell(*(f"warning ({name}): {warning}" for warning in result.warnings))
    if options["as_json"]:
        print_json({"runs": {name: result.to_json() for name, result in results.items()}})
    else:
        print_results(f"{dataset.info.name}, {plans['baseline'].neurons} neurons", results)
