"""A profile as tables of text, for the terminal and the page alike."""

from collections.abc import Callable, Sequence

from topspark.profile.session import Profile, RunProfile
from topspark.profile.work import WorkCounts
from topspark.profiling import Reading, Summary
from topspark.report.page import Table
from topspark.report.units import duration, figure, quantity


def _median(summary: Summary | None) -> str:
    return duration(summary.median if summary else None)


def _spread(summary: Summary | None) -> str:
    return figure(summary.spread if summary else None, ".1%")


def runs_table(runs: Sequence[RunProfile]) -> Table:
    header = ["run", "threads", "images a pass", "images/s", "wall per image", "spread"]
    header += ["in kernels", "upload", "download", "compile or load", "events' own time"]
    rows = []
    for run in runs:
        wall, moves = run.wall_per_image, run.transfers
        kernels = [kernel.per_image.median for kernel in run.kernels if kernel.per_image]
        copies = (moves.upload, moves.download) if moves else (None, None)
        rows.append(
            [
                *(run.name, figure(run.threads, "d"), f"{run.images:,}"),
                *(figure(1 / wall.median if wall else None, ",.0f"), _median(wall), _spread(wall)),
                duration(sum(kernels) or None),
                *(duration(copy.median / run.images if copy else None) for copy in copies),
                *(duration(run.compile_seconds), duration(run.event_seconds)),
            ]
        )
    return Table(header, rows)


def kernels_table(runs: Sequence[RunProfile]) -> Table:
    header = ["run", "kernel", "calls a pass", "median call", "spread", "launch", "per image"]
    rows = [
        [
            *(run.name, k.name, f"{k.calls:,}", _median(k.per_call), _spread(k.per_call)),
            *(_median(k.launch), _median(k.per_image), figure(k.share, ".1%")),
            quantity(k.joules_per_image, "J"),
        ]
        for run in runs
        for k in run.kernels
    ]
    return Table([*header, "share", "energy per image"], rows)


def stages_table(runs: Sequence[RunProfile]) -> Table:
    rows = []
    for stages in (run.stages for run in runs if run.stages):
        for name, time in stages.per_image.items():
            rows.append([name, _median(time), _spread(time), f"{time.median / stages.total:.1%}"])
        rows.append(["sum of stages", duration(stages.total), "", ""])
        rows.append(["unprofiled run", duration(stages.unprofiled), "", ""])
        rows.append(["difference", f"{stages.difference:+.1%}", "", ""])
    return Table(["stage", "per image", "spread", "share"], rows)


def work_table(work: WorkCounts) -> Table:
    counts = {
        "steps": work.steps,
        "input spikes": work.input_spikes,
        "output spikes": work.output_spikes,
        "synaptic additions": work.synaptic_additions,
        **{f"synaptic operations, {k}": n for k, n in work.synaptic_operations.items()},
        "membrane updates": work.membrane_updates,
        "weight updates": work.weight_updates,
    }
    sparsities = {
        "activation": work.activation_sparsity,
        "input": work.input_sparsity,
        "connection": work.connection_sparsity,
    }
    rows = [[name, f"{count:,.1f}"] for name, count in counts.items()]
    rows += [[f"{name} sparsity", f"{share:.3%}"] for name, share in sparsities.items()]
    rows.append(["additions that the CPU makes", f"{work.cpu_read_share:.1%}"])
    return Table(["", "value"], [*rows, ["footprint", quantity(work.footprint_bytes, "B")]])


def roofline_table(runs: Sequence[RunProfile]) -> Table:
    rows = [
        [
            *(roof.subject, level.name, quantity(level.bytes_per_image, "B")),
            *(quantity(rate, "B/s") for rate in (level.bytes_per_s, level.ceiling_bytes_per_s)),
            *(f"{level.share:.2%}", level.note or "-"),
        ]
        for run in runs
        for roof in run.rooflines
        for level in roof.levels
    ]
    return Table(["", "from", "per image", "rate", "ceiling", "share", "note"], rows)


_WINDOW_COLUMNS: dict[str, Callable[[Reading], str]] = {
    "window": lambda r: duration(r.seconds),
    "power": lambda r: quantity(r.watts, "W"),
    "method": lambda r: r.method,
    "counter": lambda r: quantity(r.counter_joules, "J"),
    "integrated": lambda r: quantity(r.integrated_joules, "J"),
    "SM MHz": lambda r: figure(r.sm_mhz, ".0f"),
    "memory MHz": lambda r: figure(r.memory_mhz, ".0f"),
    "throttling": lambda r: "-" if r.throttles is None else ", ".join(r.throttles) or "none",
    "other processes": lambda r: figure(r.other_processes, "d"),
}


def windows_table(runs: Sequence[RunProfile]) -> Table:
    idle = next((run.energy.idle for run in runs if run.energy.idle), None)
    readings = {"idle": idle} if idle else {}
    readings |= {r.name: r.energy.busy for r in runs if r.energy.busy}
    rows = [[name, *(show(r) for show in _WINDOW_COLUMNS.values())] for name, r in readings.items()]
    return Table(["", *_WINDOW_COLUMNS], rows)


def energy_table(runs: Sequence[RunProfile]) -> Table:
    rows = [
        [
            *(run.name, quantity(run.energy.joules_per_image, "J")),
            quantity(run.energy.above_idle_joules_per_image, "J"),
            *(run.energy.source, run.energy.kernel_method or "-"),
        ]
        for run in runs
    ]
    return Table(["run", "per image", "above idle", "source", "per kernel"], rows)


def tables(profile: Profile) -> dict[str, Table]:
    """By title. Those with nothing to show are left out."""
    every = {
        "Runs": runs_table(profile.runs),
        "Kernels": kernels_table(profile.runs),
        "CPU stages, on one thread": stages_table(profile.runs),
        "Work per image": work_table(profile.work),
        "Bytes moved": roofline_table(profile.runs),
        "Energy": energy_table(profile.runs),
        "Metered windows": windows_table(profile.runs),
    }
    return {title: table.trimmed() for title, table in every.items() if table.rows}


def headline(profile: Profile) -> str:
    workload, p = profile.workload, profile.workload.model.parameters
    job = "Training" if workload.mode == "train" else "Inference"
    job += " with early exit" * workload.early_exit
    return f"{job} on {workload.dataset.info.name}, N={p.neurons}, T={p.timesteps}"
