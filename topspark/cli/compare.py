from pathlib import Path

import click

from topspark.cli import options as shared


@click.command("compare")
@click.argument("a", type=shared.PATH)
@click.argument("b", type=shared.PATH)
@click.option(
    "--tolerance", type=float,
    help="The smallest change that matters, as a fraction. Default: 0.05 for times, 0 for counts.",
)  # fmt: skip
@click.option("--fail-on-regression", is_flag=True, help="Exit with 1 if anything is worse in B.")
@shared.json
def command(
    a: Path, b: Path, tolerance: float | None, fail_on_regression: bool, as_json: bool
) -> int:
    """Compare two saved profiles, or two files of counts.

    A is the old one and B the new. Each is a profile.json, the folder that holds it, or the
    output of `topspark kernels --count --json`.
    """
    from dataclasses import asdict

    from topspark.cli.output import print_json, print_table, tell
    from topspark.profile.comparison import compare

    found = compare(a, b, tolerance)
    tell(*(f"warning: {warning}" for warning in found.warnings))
    if as_json:
        kernels = [asdict(change) for change in found.changes]
        print_json({"regression": found.regression, "kernels": kernels, "warnings": found.warnings})
    else:
        print_table("Counts per image" if found.counted else "Time per image", *found.table())
    return int(found.regression and fail_on_regression)
