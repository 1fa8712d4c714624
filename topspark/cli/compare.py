from pathlib import Path

import click

from topspark.cli import options as shared
from topspark.errors import TopSparkError


@click.command("compare")
@click.argument("a", type=shared.PATH)
@click.argument("b", type=shared.PATH)
@click.option(
    "--tolerance", type=float, default=0.05, show_default=True,
    help="The smallest change that counts, as a fraction, however low the noise.",
)  # fmt: skip
@click.option("--fail-on-regression", is_flag=True, help="Exit with 1 if anything is slower in B.")
@shared.json
def command(a: Path, b: Path, tolerance: float, fail_on_regression: bool, as_json: bool) -> int:
    """Compare two saved profiles, kernel by kernel.

    A is the old one and B the new. Each is a profile.json, or the folder that holds it.
    """
    from dataclasses import asdict

    from topspark.cli.output import print_json, print_table, tell
    from topspark.profile.comparison import compare, differing_conditions
    from topspark.profile.document import read_profile
    from topspark.report.units import duration, figure

    if not 0 <= tolerance <= 1:
        raise TopSparkError(
            f"--tolerance is a fraction from 0 to 1, such as 0.05, not {tolerance}."
        )
    before, after = read_profile(a), read_profile(b)
    changes, warnings = compare(before, after, tolerance), differing_conditions(before, after)
    regression = any(change.verdict == "slower" for change in changes)
    tell(*(f"warning: {warning}" for warning in warnings))
    if as_json:
        kernels = [asdict(change) for change in changes]
        print_json({"regression": regression, "kernels": kernels, "warnings": warnings})
    else:
        rows = (
            [
                *(c.run, c.kernel, duration(c.before), duration(c.after)),
                *(figure(c.change, "+.1%"), figure(c.noise, ".1%"), c.verdict),
            ]
            for c in changes
        )
        print_table("Time per image", ["run", "kernel", "A", "B", "change", "noise", "B is"], rows)
    return int(regression and fail_on_regression)
