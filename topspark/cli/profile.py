from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from topspark.cli import options as shared
from topspark.cli import saved
from topspark.errors import TopSparkError

if TYPE_CHECKING:
    from topspark.profile.workload import Workload


@click.command("profile")
@click.option("--out", type=shared.PATH, help="A folder for profile.json, trace.json, report.html.")
@click.option("--mode", type=click.Choice(("infer", "train")), default="infer", show_default=True)
@click.option("--ladder", is_flag=True, help="Every back end and variant, or all of --backend's.")
@click.option("--model", "file", type=shared.PATH, help="A saved model. Default: train one first.")
@click.option("--images", type=shared.COUNT, help="Images in a pass. Default: to suit the variant.")
@click.option(
    "--seconds", type=float, default=2.0, show_default=True,
    help="The time allowed for each measurement.",
)  # fmt: skip
@click.option("--once", is_flag=True, help="One untimed pass in NVTX ranges, for Nsight Compute.")
@shared.together(shared.data, shared.model, shared.compute)
@shared.together(shared.early_exit, shared.watts, shared.json)
def command(out: Path | None, once: bool, ladder: bool, **options: Any) -> None:
    """Measure each kernel's time, work, power and energy."""
    from topspark.cli.output import print_json, print_table, progress_bars, tell
    from topspark.profile.bottleneck import what_limits
    from topspark.profile.job import launch_for_nsight, profile_workload
    from topspark.profile.report import OUTPUTS
    from topspark.profile.tables import headline, tables

    if once and out:
        raise TopSparkError("--once writes nothing. Drop it or --out.")
    compute, workload = shared.compute_from(options), _workload(options)
    if once:
        calls = launch_for_nsight(workload, compute, ladder=ladder, images=options["images"])
        print_json({"launches": calls})
        return
    limits = {name: options[name] for name in ("images", "seconds", "watts")}
    with progress_bars() as progress:
        profile, document = profile_workload(
            workload, compute, ladder=ladder, out=out, progress=progress, **limits
        )
    if options["as_json"]:
        print_json(document)
    else:
        click.echo(f"{headline(profile)}\n{what_limits(profile)}\n")
        for title, table in tables(profile).items():
            print_table(title, *table)
    tell(*document["notes"], *([f"Wrote {', '.join(OUTPUTS)} in {out}."] if out else []))


def _workload(options: shared.Options) -> "Workload":
    from topspark.model import Model
    from topspark.model.file import load_model
    from topspark.model.presets import preset_parameters
    from topspark.profile.workload import Workload

    settings = shared.settings_from(options)
    if options["file"]:
        if options["preset"]:
            raise TopSparkError("A saved model keeps its preset. Drop --preset or --model.")
        model = saved.changed(load_model(options["file"]), settings)
        source = shared.source_from(options, model.data)
        dataset = shared.dataset_from(options, source, model.data.hold_out_seed or 0, model.data)
    else:
        dataset = shared.dataset_from(options, seed=shared.seed_from(options))
        model = Model.untrained(dataset, preset_parameters(dataset, options["preset"], **settings))
    return Workload(model, dataset, options["mode"], options["early_exit"])
