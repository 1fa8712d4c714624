from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from topspark.cli import options as shared
from topspark.errors import TopSparkError

if TYPE_CHECKING:
    from topspark.backends.protocol import Backend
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
def command(out: Path | None, once: bool, **options: Any) -> None:
    """Measure each kernel's time, work, power and energy."""
    from dataclasses import replace

    from topspark.cli.output import print_json, print_table, progress_bars, tell
    from topspark.profile import session
    from topspark.profile.document import to_json
    from topspark.profile.machine import machine
    from topspark.profile.report import FILE_NAMES, prepare_folder, write_profile
    from topspark.profile.tables import headline, tables
    from topspark.profile.workload import require_seconds, trained

    require_seconds(options["seconds"])
    backends, notes = _backends(options)
    if once and (out or any(b.name != "cuda" or b.why_untimed for b in backends)):
        raise TopSparkError("--once needs --backend cuda on a GPU, and writes nothing to --out.")
    workload = _workload(options)
    if out:
        prepare_folder(out)
    with progress_bars() as progress:
        compile_seconds = [session.compile_for(workload, backend) for backend in backends]
        model = trained(
            workload.model, workload.dataset, early_exit=workload.early_exit, progress=progress
        )
        workload = replace(workload, model=model)
        if not once:
            limits = {name: options[name] for name in ("images", "seconds", "watts")}
            profile = session.profile(workload, backends, progress=progress, **limits)
    if once:
        calls = {b.variant: session.launch_once(workload, b, options["images"]) for b in backends}
        print_json({"launches": calls})
        return

    for run, seconds in zip(profile.runs, compile_seconds, strict=True):
        run.compile_seconds = seconds if run.wall_per_image else None
        notes += run.warnings()
    if any(b.why_untimed for b in backends):
        notes.append("CUDA ran in Numba's simulator, so its kernels are counted and not timed.")
    document = to_json(profile, machine(gpu=any(b.card for b in backends)), notes)
    if out:
        write_profile(out, profile, document)
    if options["as_json"]:
        print_json(document)
    else:
        click.echo(f"{headline(profile)}\n")
        for title, table in tables(profile).items():
            print_table(title, *table)
    tell(*notes, *([f"Wrote {', '.join(FILE_NAMES)} in {out}."] if out else []))


def _backends(options: shared.Options) -> tuple[list["Backend"], list[str]]:
    from dataclasses import replace

    from topspark.backends.compute import missing_backends
    from topspark.profile.workload import rungs

    compute = shared.compute_from(options)
    if not options["ladder"]:
        return [compute.open()], []
    if compute.variant:
        raise TopSparkError("--ladder runs every variant. Drop it or --variant.")
    names, missing = [compute.backend], {}
    if compute.backend == "auto":
        missing = missing_backends()
        names = [name for name in ("torch", "cpu", "cuda") if name not in missing]
    computes = [replace(compute, backend=name, variant=v) for name in names for v in rungs(name)]
    return [c.open() for c in computes], [f"Skipped: {reason}" for reason in missing.values()]


def _workload(options: shared.Options) -> "Workload":
    from topspark.model import Model
    from topspark.model.file import load_model
    from topspark.model.presets import preset_parameters
    from topspark.profile.workload import Workload

    if options["early_exit"] and options["mode"] == "train":
        raise TopSparkError("--early-exit is for inference. Drop it or --mode train.")
    settings = shared.settings_from(options)
    if options["file"]:
        model = load_model(options["file"])
        if "timesteps" in settings:
            model = model.at_timesteps(settings.pop("timesteps"))
        if settings or options["preset"]:
            raise TopSparkError("A saved model keeps its settings; only --timesteps can change.")
        source = shared.source_from(options, model.data)
        dataset = shared.dataset_from(options, source, model.data.hold_out_seed or 0)
        if (dataset.info.inputs, dataset.info.classes) != (model.data.inputs, model.data.classes):
            raise TopSparkError(
                f"{source} has other inputs or classes than the model. Name data like "
                f"{model.data.name} with --dataset."
            )
    else:
        dataset = shared.dataset_from(options, seed=shared.seed_from(options))
        model = Model.untrained(dataset, preset_parameters(dataset, options["preset"], **settings))
    return Workload(model, dataset, options["mode"], options["early_exit"])
