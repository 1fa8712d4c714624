import math
from pathlib import Path
from typing import Any

import click

from topspark.cli import options as shared
from topspark.errors import TopSparkError

_RUNNERS_UP = 5
_WEIGHT = click.FloatRange(0, 1e9)


@click.command("select")
@click.argument("folder", metavar="DIR", type=shared.PATH)
@click.option("--tau", type=_WEIGHT, default=0.0, help="Eq. 5's weight on latency. Default: 0.")
@click.option("--epsilon", type=_WEIGHT, default=0.0, help="Its weight on energy. Default: 0.")
@click.option("--min-accuracy", type=float, default=0.0, help="A fraction, on validation images.")
@click.option("--max-latency", help="A share of the baseline's (0.25), or per image (50us).")
@click.option("--max-energy", help="A share of the baseline's (0.25), or per image (2mJ).")
@click.option("--phase", type=click.Choice(("infer", "train")), default="infer", show_default=True)
@click.option("--dataset", help="Choose for this data set. Default: the sweep's first.")
@click.option("--neurons", type=shared.COUNT, help="Consider only this size.")
@click.option("--rule", help="Consider only this rule.")
@shared.json
def command(folder: Path, phase: str, as_json: bool, **options: Any) -> int:
    """Choose from a sweep by Eq. 5: accuracy - (tau x latency + epsilon x energy).

    Accuracy is on validation images, in percent; latency and energy are shares of the baseline's.
    The exit status is 1 if nothing meets the limits.
    """
    from topspark.cli.output import print_json, print_table, tell
    from topspark.report.limit import parse_limit
    from topspark.sweep import scores
    from topspark.sweep.report import scored_table
    from topspark.sweep.selection import Wishes, ranked, summary

    if not 0 <= options["min_accuracy"] <= 1:
        raise TopSparkError("--min-accuracy is a fraction from 0 to 1, such as 0.9.")
    if math.isnan(options["tau"] + options["epsilon"]):
        raise TopSparkError("--tau and --epsilon must be numbers, 0 or more.")
    wishes = Wishes(
        options["tau"],
        options["epsilon"],
        options["min_accuracy"],
        parse_limit(options["max_latency"], "s", "--max-latency", bare_is_share=True),
        parse_limit(options["max_energy"], "J", "--max-energy", bare_is_share=True),
    )
    settings = _considered(folder, options)
    note = scores.baseline_note(scores.baseline_of(settings))
    best = ranked(scores.all_normalised(settings, phase), wishes)[: 1 + _RUNNERS_UP]
    summaries = [summary(candidate, wishes) for candidate in best]
    tell(note)
    if not best:
        tell(f"None of the {len(settings)} settings meets the limits. Relax one, or sweep more.")
    if as_json:
        choice = summaries[0] if best else None
        print_json({"choice": choice, "runners_up": summaries[1:], "baseline": note})
    elif best:
        header, rows = scored_table(best, ["timesteps", *scores.varying(settings, "timesteps")])
        cells = [[*row, f"{s['score']:.2f}"] for row, s in zip(rows, summaries, strict=True)]
        title = f"{settings[0].run.dataset}: the choice, then the runners-up"
        print_table(title, [*header, "score"], cells)
        click.echo(f"To train the choice:\n{summaries[0]['command']}")
    return 0 if best else 1


def _considered(folder: Path, options: shared.Options) -> list[Any]:
    from topspark.cli.output import tell
    from topspark.sweep.scores import having, settings_of
    from topspark.sweep.store import Store

    settings = settings_of(Store(folder).rows())
    if not settings:
        raise TopSparkError(f"No run in {folder} has finished. Repeat the sweep to resume it.")
    for name in ("dataset", "neurons", "rule"):
        there, wanted = list(dict.fromkeys(s.fields[name] for s in settings)), options[name]
        if wanted is None and name == "dataset" and len(there) > 1:
            wanted = there[0]  # Accuracies on different data do not compare.
            tell(f"Choosing for {wanted}, the sweep's first data set. --dataset names another.")
        if wanted is not None:
            if wanted not in there:
                listed = ", ".join(map(str, there))
                raise TopSparkError(f"The sweep has no --{name} {wanted}. It has: {listed}.")
            settings = having(settings, **{name: wanted})
    return settings
