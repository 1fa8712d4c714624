"""Runs a stream under a limit, and again at each fixed T for comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from topspark.adapt.agent import Agent
from topspark.adapt.governed import TOLERANCE, Limits, best_fitting, run_stream, trial_images
from topspark.adapt.options import AdaptOptions
from topspark.adapt.plots import stream_figure
from topspark.adapt.stream import Reader
from topspark.backends.compute import Compute
from topspark.errors import TopSparkError
from topspark.files import require_writable
from topspark.model import Model
from topspark.model.file import MODEL, save_model
from topspark.model.parameters import checked_value
from topspark.progress import Progress, no_progress
from topspark.report.page import PLOT, write_png

_USUAL_TIMESTEPS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 250)


class Adaptation(NamedTuple):
    figures: dict[str, Any]  # What `--json` prints.
    notes: list[str]
    model: Model  # As it is at the end.


def adapt(
    model: Model,
    sources: Sequence[str],
    options: AdaptOptions,
    compute: Compute | None = None,
    *,
    plot: Path | None = None,
    out: Path | None = None,
    progress: Progress = no_progress,
) -> Adaptation:
    """Stream the data sets one after another."""
    if plot and plot.suffix.lower() != ".png":
        raise TopSparkError(f"--plot writes a PNG, so its name must end in .png, unlike {plot}.")
    if plot and plot == out:
        raise TopSparkError("--plot and --out name the same file. Give each its own.")
    for path, kind in ((plot, PLOT), (out, MODEL)):
        if path:
            require_writable(path, kind, sources)
    choices, reader = _choices(options, model.parameters.timesteps), Reader(model.data, options)
    images, starts, tests, notes = reader.stream(sources)
    agent, trial = Agent(model, compute or Compute(), options), trial_images(images)
    watts, source = agent.power(trial) if options.energy_budget else (1.0, None)

    accuracies = {t: -1 / t for t in choices}  # Rising with T, ever more slowly.
    if len(choices) > 1 and (training := reader.training_sample(sources[0])):
        accuracies = {t: agent.fresh().accuracy(training, t) or 0.0 for t in choices}
    elif len(choices) > 1:
        notes.append("The training images are not at hand, so a longer T is taken to be better.")
    costs = {t: watts * s for t, s in agent.seconds_per_image(trial, choices).items()}
    longest = costs[choices[-1]]  # What a percentage refers to.
    limits = Limits(
        options.deadline.given(longest) if options.deadline else None,
        options.energy_budget.given(longest * len(images)) if options.energy_budget else None,
        watts,
    )

    governed = run_stream(agent, images, accuracies, costs, limits, progress)
    fixed = {
        t: run_stream(agent.fresh(frozen=True), images, {t: 0}, {t: costs[t]}, limits)
        for t in choices
    }
    last = governed.batches[-1].timesteps
    figures: dict[str, Any] = governed.summary() | {
        "feasible": governed.infeasible_at is None,
        "images": len(images),
        "deadline_seconds": limits.deadline,
        "budget_joules": limits.budget,
        "cut_to": options.cut_to,
        "energy_source": source,
        "backend": agent.simulator.backend.name,
        "best_fixed_timesteps": best_fitting(fixed),
        "fixed": [{"timesteps": t} | log.summary() for t, log in fixed.items()],
        "test_accuracy": {
            name: {"before": agent.fresh().accuracy(t, last), "after": agent.accuracy(t, last)}
            for name, t in tests.items()
        },
        "timesteps": [batch.timesteps for batch in governed.batches],
    }
    if (image := governed.infeasible_at) is not None:
        notes.append(f"Not feasible from image {image:,} on: even the cheapest T costs more.")
    elif not figures["kept"]:
        notes.append("The limit was not kept: costs rose, or varied, by more than T can make up.")
    elif figures.get("budget_used", 1) < 1 - TOLERANCE:
        best = max(accuracies, key=accuracies.__getitem__)
        notes.append(f"Some budget is left: T={best} is the most accurate, so more would not help.")
    if out:
        save_model(agent.simulator.model, out)
    if plot:
        write_png(plot, stream_figure(governed, fixed, starts, learn=options.learn))
    return Adaptation(figures, notes, agent.simulator.model)


def _choices(options: AdaptOptions, trained: int) -> list[int]:
    if options.timesteps:
        return sorted({checked_value("timesteps", t) for t in options.timesteps})
    limited = options.deadline or options.energy_budget
    return [*(t for t in _USUAL_TIMESTEPS if limited and t < trained), trained]
