import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from topspark.cli import options as shared
from topspark.errors import TopSparkError


@click.command("adapt")
@click.argument("file", type=shared.PATH)
@click.option("--deadline", help="For each image: 80us, or 60% of the longest T's time.")
@click.option("--energy-budget", help="For the stream: 2J, 500mJ, or 40% of the longest T's.")
@click.option("--cut-to", type=float, default=1.0, help="Midway, cut the limit to this share.")
@click.option("--cut-at", type=float, default=0.5, help="Where in the stream. Default: 0.5.")
@click.option("--timesteps", metavar="LIST", help="The T to pick from. Default: up to the model's.")
@click.option("--then", metavar="DATASET", help="Go on with this data after --dataset.")
@click.option("--images", type=shared.COUNT, help="So many of each data set. Default: all, once.")
@click.option("--learn", is_flag=True, help="Stream training images, and learn from each.")
@click.option(
    "--labelled-every", type=shared.COUNT, default=10, show_default=True,
    help="With --learn, one image in so many comes with its label.",
)  # fmt: skip
@click.option("--plot", type=shared.PATH, help="Write T, budget and accuracy over time to a PNG.")
@click.option("--out", type=shared.PATH, help="Save the model as it is at the end.")
@shared.together(shared.data, shared.compute, shared.early_exit, shared.watts, shared.json)
def command(file: Path, learn: bool, plot: Path | None, out: Path | None, **options: Any) -> int:
    """Run a stream under a deadline or an energy budget, changing T as it goes.

    The exit status is 1 if the limit was not kept, or no T could keep it.
    """
    from topspark.adapt import course as adapt
    from topspark.adapt.agent import Agent, Habits
    from topspark.adapt.plots import stream_figure
    from topspark.adapt.stream import Reader
    from topspark.cli.output import print_json, progress_bars, tell
    from topspark.model.file import load_model, save_model
    from topspark.report.limit import parse_limit
    from topspark.report.page import write_png

    deadline = parse_limit(options["deadline"], "s", "--deadline", bare_is_share=False)
    budget = parse_limit(options["energy_budget"], "J", "--energy-budget", bare_is_share=False)
    _check(options, limits=bool(deadline) + bool(budget), learn=learn)
    model = load_model(file)
    sources = [shared.source_from(options, model.data), *filter(None, [options["then"]])]
    _check_outputs(plot, out, sources)
    choices = _choices(options["timesteps"], model.parameters.timesteps, bool(deadline or budget))
    reader = Reader(model.data, options["data_dir"], options["label_column"])
    images, starts, tests, notes = reader.stream(sources, options["images"], learn=learn)
    habits = Habits(options["early_exit"], learn, options["labelled_every"], bool(deadline))
    agent = Agent(model, shared.compute_from(options), habits)
    terms, source = adapt.Terms(cut_to=options["cut_to"], cut_at=options["cut_at"]), None
    if budget:
        watts, source = agent.power(adapt.trial_images(images), options["watts"])
        terms = replace(terms, watts=watts)
    training = reader.training_sample(sources[0]) if len(choices) > 1 else None
    if not training and len(choices) > 1:
        notes.append("The training images are not at hand, so a longer T is taken to be better.")
    tell(*notes)

    profile = adapt.profiled(agent, choices, images, training)
    terms = adapt.limited(terms, deadline, budget, profile, len(images.images))
    with progress_bars() as progress:
        governed = adapt.run_stream(agent, images, profile, terms, progress)
    fixed = adapt.fixed_courses(agent, images, profile, terms)
    last = governed.steps[-1].timesteps
    result = governed.summary() | {
        "feasible": governed.infeasible_at is None,
        "images": len(images.images),
        "deadline_seconds": terms.deadline,
        "budget_joules": terms.budget,
        "cut_to": terms.cut_to,
        "energy_source": source,
        "backend": agent.simulator.backend.name,
        "best_fixed_timesteps": adapt.best_fitting(fixed),
        "fixed": [{"timesteps": t} | course.summary() for t, course in fixed.items()],
        "test_accuracy": {
            name: {"before": agent.fresh().accuracy(t, last), "after": agent.accuracy(t, last)}
            for name, t in tests.items()
        },
        "timesteps": [step.timesteps for step in governed.steps],
    }
    if plot:
        write_png(plot, stream_figure(governed, fixed, starts, learn=learn))
    if out:
        save_model(agent.simulator.model, out)
    if options["as_json"]:
        print_json(result)
    else:
        _print(result)
    best = max(profile.accuracies, key=profile.accuracies.__getitem__)
    tell(*_verdicts(result, governed.infeasible_at, best))
    return 0 if result["feasible"] and result["kept"] else 1


def _check(options: shared.Options, limits: int, learn: bool) -> None:
    if limits == 2 or not (limits or learn):
        raise TopSparkError("Give either --deadline or --energy-budget, or --learn with no limit.")
    if not 0 < options["cut_to"] <= 1 or not 0 < options["cut_at"] < 1:
        raise TopSparkError("--cut-to and --cut-at are shares between 0 and 1, such as 0.5.")
    if math.isnan(options["watts"] or 0):
        raise TopSparkError("--watts must be a positive number.")


def _check_outputs(plot: Path | None, out: Path | None, sources: list[str]) -> None:
    from topspark.files import require_writable
    from topspark.model.file import MODEL
    from topspark.report.page import PLOT

    if plot and plot.suffix.lower() != ".png":
        raise TopSparkError(f"--plot writes a PNG, so its name must end in .png, unlike {plot}.")
    for path, kind in ((plot, PLOT), (out, MODEL)):
        if path:
            require_writable(path, kind, sources)


def _choices(listed: str | None, trained: int, limited: bool) -> list[int]:
    from topspark.adapt.course import default_choices
    from topspark.model.parameters import checked_value

    if listed:
        return sorted({checked_value("timesteps", item) for item in listed.split(",")})
    return default_choices(trained) if limited else [trained]


def _verdicts(result: dict[str, Any], infeasible_at: int | None, best: int) -> list[str]:
    from topspark.adapt.course import TOLERANCE

    if infeasible_at is not None:
        return [f"Not feasible from image {infeasible_at:,} on: even the cheapest T costs more."]
    if not result["kept"]:
        return ["The limit was not kept: costs rose, or varied, by more than a change of T mends."]
    if result.get("budget_used", 1) < 1 - TOLERANCE:
        return [f"Some budget is left: T={best} is the most accurate, so more would not help."]
    return []


def _print(result: dict[str, Any]) -> None:
    from topspark.cli.output import print_table
    from topspark.report.units import figure

    runs = {"governed": result} | {f"fixed T={run['timesteps']}": run for run in result["fixed"]}
    columns = {"accuracy": ".2%", "mean_timesteps": ".1f", "budget_used": ".1%"}
    columns = {k: spec for k, spec in (columns | {"late_fraction": ".2%"}).items() if k in result}
    rows = [
        [name, *(figure(run[k], s) for k, s in columns.items()), "yes" if run["kept"] else "no"]
        for name, run in runs.items()
    ]
    title = f"{result['images']:,} images"
    if deadline := result["deadline_seconds"]:
        title += f", {1e6 * deadline:,.1f} us each"
    if budget := result["budget_joules"]:
        title += f", {budget:.4g} J in all ({result['energy_source']})"
    if result["cut_to"] < 1:
        title += f", then cut to {result['cut_to']:.0%}"
    print_table(title, ["", *(k.replace("_", " ") for k in columns), "limit kept"], rows)
    if tests := result["test_accuracy"]:
        rows = [[name, *(figure(v, ".2%") for v in test.values())] for name, test in tests.items()]
        print_table("Test accuracy", ["", "before the stream", "after it"], rows)
