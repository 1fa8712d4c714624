"""A sweep: compute the runs that are not stored yet, time them on an idle device, and report."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from topspark.backends.compute import Compute
from topspark.backends.energy import STATED
from topspark.errors import import_extra
from topspark.model import Model
from topspark.model.file import load_model, save_model
from topspark.model.parameters import Parameters
from topspark.model.synapses import footprint_bytes
from topspark.progress import Progress, no_progress
from topspark.sweep import work
from topspark.sweep.plan import Plan, Run
from topspark.sweep.report import require_report_writable, write_report
from topspark.sweep.store import OUTDATED, CostPerImage, Store, StoredRun
from topspark.sweep.timing import hardware, measure_cost, same_device
from topspark.sweep.workers import LocalWorkers, Workers


class SweepResult(NamedTuple):
    counts: dict[str, int]  # Of the runs asked for: computed, reused and failed.
    stored: list[StoredRun]  # With those of earlier sweeps into the folder.
    records: list[dict[str, Any]]  # The rows of results.csv.


def sweep(
    plan: Plan,
    out: Path,
    compute: Compute | None = None,
    *,
    scheduler: str | None = None,
    watts: float | None = None,
    progress: Progress = no_progress,
    tell: Callable[[str], object] = lambda note: None,
) -> SweepResult:
    """`scheduler` is the address of a Dask cluster. `tell` gets each note as it arises."""
    store, compute = Store(out), compute or Compute()
    require_report_writable(store, plan)
    for note in dict.fromkeys(note for data in plan.data.values() for note in data.dataset.notes):
        tell(note)
    if scheduler:
        import_extra("distributed", "dask", "--scheduler")
        from topspark.sweep.cluster import cluster_workers

        tell(f"Using the workers of {scheduler}. With none, the sweep waits for one.")
        opened: Any = cluster_workers(scheduler, plan.data, compute)
    else:
        tell(f"Back end: {compute.open().name}.")
        opened = nullcontext(LocalWorkers(plan.data, compute))
    with opened as workers:
        store.add(plan.runs, paper=plan.paper)
        if outdated := _retire_outdated(plan, store, workers, progress):
            tell(f"The code now gives other results, so {outdated} runs moved to {OUTDATED}.")
        _add_footprints(plan, store)
        computed = _compute_missing(plan, store, workers, progress)
        _time_missing(plan, store, workers, watts, progress, tell)

    stored, keys = store.stored_runs(), {run.key for run in plan.runs}
    errors = [outcome.error for run, outcome in stored if run.key in keys and outcome.error]
    for error in dict.fromkeys(errors):
        tell(f"warning: a run failed: {error}")
    counts = {"computed": computed, "reused": len(keys) - computed, "failed": len(errors)}
    return SweepResult(counts, stored, write_report(store))


def _retire_outdated(plan: Plan, store: Store, workers: Workers, progress: Progress) -> int:
    """Earlier sweeps' runs on the same data too, since the reports set them beside the new ones."""
    stored = {
        run.key: (run, outcome.probe)
        for run, outcome in store.stored_runs()
        if run.data in plan.data and not outcome.error
    }
    unprobed = any(probe is None for _, probe in stored.values())
    unprobed_stand = unprobed and workers.alone(work.format_1_stands)
    outdated = 0
    for count, (key, (run, probe)) in enumerate(stored.items(), 1):
        if not (workers.alone(work.probe_of, run) == probe if probe else unprobed_stand):
            store.retire(key)
            outdated += 1
        progress("checking", count, len(stored))
    return outdated


def _add_footprints(plan: Plan, store: Store) -> None:
    """To runs of format 1. Their weights had all their bits, so their shape alone decides."""
    for run, outcome in store.stored_runs():
        if run.data in plan.data and not (outcome.error or outcome.footprint_bytes):
            model = Model.untrained(plan.data[run.data].dataset, Parameters(**run.parameters))
            store.put(run.key, replace(outcome, footprint_bytes=footprint_bytes(model)))


def _compute_missing(plan: Plan, store: Store, workers: Workers, progress: Progress) -> int:
    """Compute and store each run that is new or failed before. Return how many there were."""
    distinct = {run.key: run for run in plan.runs}
    missing = [run for key, run in distinct.items() if not (old := store.outcome(key)) or old.error]
    ended = len(distinct) - len(missing)
    progress("runs", ended, len(distinct))

    def done(finished: work.Finished) -> None:
        nonlocal ended
        if finished.model:  # First, so that no stored run lacks the model it is timed with.
            save_model(finished.model, store.model_path(finished.key))
        store.put(finished.key, finished.outcome)
        ended += 1
        progress("runs", ended, len(distinct))

    networks = min(workers.alone(work.networks_in_a_batch), -(-len(missing) // workers.devices()))
    workers.perform(work.batches(missing, plan.data, networks), set(_to_time(plan)), done)
    return len(missing)


def _time_missing(
    plan: Plan,
    store: Store,
    workers: Workers,
    watts: float | None,
    progress: Progress,
    tell: Callable[[str], object],
) -> None:
    """Time each waiting model in turn, and delete it."""
    here, runs = workers.alone(hardware), _to_time(plan)
    for count, (key, run) in enumerate(runs.items(), 1):
        outcome, path = store.outcome(key), store.model_path(key)
        if not outcome:
            continue
        timings = dict(outcome.timings)
        for where, (seconds, *_) in outcome.timings.items():
            if watts and same_device(where, here):
                joules: Any = {phase: watts * s for phase, s in seconds.items()}
                timings[where] = CostPerImage(seconds, joules, STATED)
        if here not in timings and path.exists():
            try:
                timings |= workers.alone(measure_cost, run, load_model(path), watts)
            except Exception as error:
                tell(f"warning: run {key} could not be timed: {error}")
        if timings != outcome.timings:
            store.put(key, replace(outcome, timings=timings))
        # A baseline stays, to be timed again if the sweep goes on with other hardware or code.
        if timings and not run.is_unreduced():
            path.unlink(missing_ok=True)
        progress("timing", count, len(runs))


def _to_time(plan: Plan) -> dict[str, Run]:
    """Each setting's first seed, by key. The seed hardly moves the cost."""
    firsts: dict[object, Run] = {}
    for run in plan.runs:
        firsts.setdefault(run.setting(), run)
    return {run.key: run for run in firsts.values()}
