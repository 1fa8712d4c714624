from typing import TYPE_CHECKING, Any

import click

from topspark.cli import options as shared

if TYPE_CHECKING:
    from topspark.verification import Check

_NO_ENERGY = "none: a verification is too short to meter; use `topspark profile`"


@click.command("verify")
@shared.together(shared.data, shared.model, shared.compute, shared.json)
def command(**options: Any) -> int:
    """Compare every back end with the CPU's, bit for bit.

    Spikes, potentials and traces are compared at every step, then weights, thetas and
    predictions, over --presentations images (24, or 4 with the emulator). --backend or --variant
    picks one to compare. With no GPU, the CUDA kernels run on the emulator. The exit status is 1
    on any difference or fault.
    """
    from dataclasses import asdict

    from topspark.backends.availability import simulating
    from topspark.cli.output import print_json, print_table, progress_bars, tell
    from topspark.model.parameters import checked_value
    from topspark.verification import cuda_coverage, runnable_backends, standard_cases, verify

    computes, skipped = runnable_backends(shared.compute_from(options))
    settings = shared.settings_from(options)
    usual = 4 if any(compute.backend == "emulator" for compute in computes) else 24
    images = max(1, checked_value("presentations", settings.pop("presentations", usual)))
    cases = standard_cases(shared.dataset_from(options), options["preset"], images, **settings)
    tell(*(f"Skipped: {reason}" for reason in skipped))

    checks = []
    with progress_bars() as progress:
        for check in verify(cases, computes):
            checks.append(check)
            progress("verify", len(checks), len(cases) * len(computes))
    identical = not any(check.differences for check in checks)
    if options["as_json"]:
        details: dict[str, Any] = {
            "checks": [asdict(check) for check in checks],
            "skipped": skipped,
        }
        details["cuda"] = cuda_coverage(computes)
        energy = {"joules": None, "energy_source": _NO_ENERGY}
        print_json({"identical": identical, "simulated": simulating(), **details, **energy})
    else:
        header = ["case", "back end", "spikes", "bits", "kernel time"]
        print_table("Against one CPU thread", header, map(_row, checks))
        click.echo(f"Energy source: {_NO_ENERGY}")
        click.echo(cuda_coverage(computes))
    return 0 if identical else 1


def _row(check: "Check") -> list[str]:
    times = "\n".join(f"{kernel.name} {kernel.seconds * 1000:.1f} ms" for kernel in check.kernels)
    verdict = "\n".join(check.differences) or "same"
    return [
        check.case,
        f"{check.backend} {check.variant}",
        str(check.spikes),
        verdict,
        times or "-",
    ]
