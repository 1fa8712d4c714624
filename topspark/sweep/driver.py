"""A sweep's two phases: compute what is not stored yet, then time it on an idle device."""

from dataclasses import replace

from topspark.backends.energy import STATED
from topspark.model.file import load_model, save_model
from topspark.progress import Progress, no_progress
from topspark.sweep.plan import Plan, Run
from topspark.sweep.store import Store, Timing
from topspark.sweep.timing import hardware, timed
from topspark.sweep.work import Bench, Finished, batches
from topspark.sweep.workers import Workers

# A killed sweep loses the batch in training, so a larger one is not worth its last few percent.
_GPU_BATCH_NETWORKS = 64


def compute_missing(
    plan: Plan, store: Store, workers: Workers, progress: Progress = no_progress
) -> int:
    """Compute and store each run that is new or failed before. Return how many there were."""
    distinct = {run.key: run for run in plan.runs}
    missing = [run for key, run in distinct.items() if not (old := store.outcome(key)) or old.error]
    ended = len(distinct) - len(missing)
    progress("runs", ended, len(distinct))

    def done(finished: Finished) -> None:
        nonlocal ended
        if finished.model:  # First, so that no stored run lacks the model it is timed with.
            save_model(finished.model, store.model_path(finished.key))
        store.put(finished.key, finished.outcome)
        ended += 1
        progress("runs", ended, len(distinct))

    networks = 1
    if workers.alone(_backend_name) == "cuda":
        networks = min(_GPU_BATCH_NETWORKS, -(-len(missing) // workers.devices()))
    workers.perform(batches(missing, plan.data, networks), set(_to_time(plan)), done)
    return len(missing)


def time_missing(
    plan: Plan,
    store: Store,
    workers: Workers,
    watts: float | None = None,
    progress: Progress = no_progress,
) -> list[str]:
    """Time each waiting model in turn, and delete it. Return notes on any that failed."""
    here, runs, notes = workers.alone(hardware), _to_time(plan), []
    for count, (key, run) in enumerate(runs.items(), 1):
        outcome, path = store.outcome(key), store.model_path(key)
        if not outcome:
            continue
        timings = dict(outcome.timings)
        if here in timings and watts:
            seconds = timings[here].seconds
            joules: dict[str, float | None] = {k: watts * s for k, s in seconds.items()}
            timings[here] = Timing(seconds, joules, STATED)
        elif here not in timings and path.exists():
            try:
                where, timing = workers.alone(timed, run, load_model(path), watts)
                timings[where] = timing
            except Exception as error:
                notes.append(f"warning: run {key} could not be timed: {error}")
        if timings != outcome.timings:
            store.put(key, replace(outcome, timings=timings))
        # A baseline stays, to be timed again if the sweep goes on on other hardware.
        if timings and not run.is_unreduced():
            path.unlink(missing_ok=True)
        progress("timing", count, len(runs))
    return notes


def _to_time(plan: Plan) -> dict[str, Run]:
    """Each setting's first seed, by key. The seed hardly moves the cost."""
    firsts: dict[object, Run] = {}
    for run in plan.runs:
        firsts.setdefault(run.setting(), run)
    return {run.key: run for run in firsts.values()}


def _backend_name(bench: Bench) -> str:
    return bench.compute.open().name
