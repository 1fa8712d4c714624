"""The whole of `topspark profile`: open the back ends, train if need be, measure, and report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from topspark.backends.availability import missing_backends, why_no_emulator
from topspark.backends.compute import Compute
from topspark.backends.protocol import Backend
from topspark.errors import TopSparkError
from topspark.names import VARIANTS
from topspark.profile.document import to_json
from topspark.profile.report import prepare_folder, write_profile
from topspark.profile.session import Profile, launch_once, profile
from topspark.profile.workload import (
    LoadedWorkload,
    Workload,
    each_variant,
    require_seconds,
    trained,
)
from topspark.profiling.noise import timed
from topspark.progress import Progress, no_progress

_LADDER = ("torch", "cpu", "cuda")


def profile_workload(
    workload: Workload,
    compute: Compute,
    *,
    ladder: bool = False,
    out: Path | None = None,
    images: int | None = None,
    seconds: float = 2.0,
    watts: float | None = None,
    progress: Progress = no_progress,
) -> tuple[Profile, dict[str, Any]]:
    """Return the profile, and the content of profile.json. The model may be untrained."""
    require_seconds(seconds)
    backends, notes = _backends(compute, ladder)
    if out:
        prepare_folder(out)
    # Before anything else has run, or the kernels would be in memory already.
    compile_seconds = [timed(lambda b: LoadedWorkload(workload, b)(0), b) for b in backends]
    workload = _ready(workload, progress)
    result = profile(
        workload, backends, images=images, seconds=seconds, watts=watts, progress=progress
    )
    for run, backend, compiling in zip(result.runs, backends, compile_seconds, strict=True):
        run.compile_seconds = None if backend.why_untimed else compiling
        notes += run.warnings()
    notes += {
        f"Kernels are counted and not timed: {b.why_untimed}" for b in backends if b.why_untimed
    }
    variants, section = VARIANTS if ladder else [b.variant for b in backends if b.device], None
    if out and variants and not why_no_emulator():
        from topspark.profile.ladder import ladder_section  # Needs the cuda extra.

        try:
            section = ladder_section(result, variants, progress)
        except Exception as error:  # It must not cost the user the measurements.
            notes.append(f"The CUDA variants could not be counted: {error}")
    document = to_json(result, backends, notes)
    if out:
        write_profile(out, result, document, section)
    return result, document


def launch_for_nsight(
    workload: Workload, compute: Compute, *, ladder: bool = False, images: int | None = None
) -> dict[str, dict[str, int]]:
    """One untimed pass of each variant. Returns its kernels' calls."""
    backends, _ = _backends(compute, ladder)
    if any(not backend.device or backend.why_untimed for backend in backends):
        raise TopSparkError("--once needs --backend cuda on a GPU.")
    workload = _ready(workload, no_progress)
    return {backend.variant: launch_once(workload, backend, images) for backend in backends}


def _backends(compute: Compute, ladder: bool) -> tuple[list[Backend], list[str]]:
    if not ladder:
        chosen = compute.open()  # Opened again by name, without the checks that `auto` adds.
        return [replace(compute, backend=chosen.name).open()], [*chosen.notes]
    if compute.variant:
        raise TopSparkError("--ladder runs every variant. Drop it or --variant.")
    if compute.backend != "auto":
        return each_variant(compute, VARIANTS), []
    missing = {name: why for name, why in missing_backends().items() if name in _LADDER}
    computes = [replace(compute, backend=name) for name in _LADDER if name not in missing]
    backends = [backend for one in computes for backend in each_variant(one, VARIANTS)]
    return backends, [f"Skipped: {why}" for why in missing.values()]


def _ready(workload: Workload, progress: Progress) -> Workload:
    model, dataset = workload.model, workload.dataset
    model = trained(model, dataset, early_exit=workload.early_exit, progress=progress)
    return replace(workload, model=model)
