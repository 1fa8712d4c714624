import os
from pathlib import Path
from typing import Any

import click

from topspark.cli import options as shared

_WEIGHT = click.FloatRange(0, 1e9)


@click.command("select")
@click.argument("folder", metavar="DIR", type=shared.PATH)
@click.option("--tau", type=_WEIGHT, default=0.0, help="The weight on latency. Default: 0.")
@click.option("--epsilon", type=_WEIGHT, default=0.0, help="The weight on energy. Default: 0.")
@click.option("--min-accuracy", type=float, default=0.0, help="A fraction, on validation images.")
@click.option("--max-latency", help="A share of the baseline's (0.25), or per image (50us).")
@click.option("--max-energy", help="A share of the baseline's (0.25), or per image (2mJ).")
@click.option("--max-memory", help="Of weights and thetas: 100kB, or 25% of the baseline's.")
@click.option("--phase", type=click.Choice(("infer", "train")), default="infer", show_default=True)
@click.option("--dataset", help="Choose for this data set. Default: the sweep's first.")
@click.option("--neurons", type=shared.COUNT, help="Consider only this size.")
@click.option("--rule", help="Consider only this rule.")
@shared.json
def command(folder: Path, as_json: bool, **options: Any) -> int:
    """Choose from a sweep by its score: accuracy - (tau x latency + epsilon x energy).

    Accuracy is on validation images, in percent; latency and energy are shares of the baseline's.
    The exit status is 1 if nothing meets the limits.
    """
    from topspark.cli.output import print_json, print_table, tell
    from topspark.report.limit import parse_limit
    from topspark.sweep.selection import Criteria, select

    for name, unit in (("latency", "s"), ("energy", "J")):
        text = options[f"max_{name}"]
        options[f"max_{name}"] = parse_limit(text, unit, f"--max-{name}", bare_is_share=True)
    options["max_memory"] = parse_limit(options["max_memory"], "B", "--max-memory")
    ranking, table, baseline, notes = select(folder, Criteria(**options))
    tell(baseline, *notes)
    choice = ranking[0] if ranking else None
    if as_json:
        print_json({"choice": choice, "runners_up": ranking[1:], "baseline": baseline})
    elif choice:
        print_table(f"{choice['dataset']}: the choice, then the runners-up", *table)
        # As bytes, so that a file's name is the one on the disk whatever the locale.
        click.echo(b"To train the choice:\n" + os.fsencode(choice["command"]))
    return 0 if choice else 1
