"""Images a second over windows of time, and the latency of single images."""

import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from topspark.backends.protocol import Backend
from topspark.profile.workload import Loaded, Workload
from topspark.profiling.noise import Summary, count_lasting, repeat_until_steady, summarise, timed
from topspark.simulator import Simulator

_LARGEST_CALL_BYTES = 2**28
# With fewer, the 99th percentile would be the slowest call.
_CALLS_FOR_P99 = 200
_LATENCY_IMAGES = 1000
_BATCHES = tuple(4**power for power in range(8))


class Windows(NamedTuple):
    seconds: float = 1.0
    number: int = 3


def images_per_second(
    workload: Workload, backend: Backend, windows: Windows, *, resident: bool = False
) -> Summary:
    """Summed over the networks. A call is a quarter of a window, as a job's pieces are."""
    run = Loaded(workload, backend, resident=resident)
    # Whole batches only, where a last, short one would be compiled anew.
    unit = backend.fixed_batch or 1
    item_bytes = workload.images.shape[1] if workload.mode == "infer" else 8 * workload.networks
    most = max(1, _LARGEST_CALL_BYTES // (item_bytes * unit))
    images = unit * count_lasting(lambda units: run(units * unit), windows.seconds / 4, most)
    run(images)
    rates = [window_rate(partial(run, images), windows.seconds) for _ in range(windows.number)]
    return summarise([rate * images * workload.networks for rate in rates])


def window_rate(
    call: Callable[[], object], seconds: float, clock: Callable[[], float] = time.perf_counter
) -> float:
    """Calls a second, over whole calls that fill at least `seconds`."""
    start, calls, spent = clock(), 0, 0.0
    while spent < seconds:
        call()
        calls, spent = calls + 1, clock() - start
    return calls / spent


def latency(workload: Workload, backend: Backend, seconds: float) -> tuple[float, float | None]:
    """The median and 99th percentile of `Simulator.predict` on one image, in seconds."""
    simulator, scale = Simulator(workload.model, backend), workload.model.data.scale
    images = workload.images[:_LATENCY_IMAGES]
    if scale != np.iinfo(images.dtype).max:  # `predict` takes the scale of the user's own data.
        images = images * (scale / np.iinfo(images.dtype).max)
    rows, times = cycle(images[:, None]), []
    predict = partial(simulator.predict, early_exit=workload.early_exit)
    predict(next(rows))
    window_rate(lambda: times.append(timed(partial(predict, next(rows)))), seconds)
    p99 = float(np.percentile(times, 99)) if len(times) >= _CALLS_FOR_P99 else None
    return summarise(times).median, p99


def seconds_by_batch(workload: Workload, backend: Backend, seconds: float) -> dict[int, float]:
    """The median time of one call, for growing numbers of images."""
    run, medians = Loaded(workload, backend), {}
    for batch in _BATCHES:
        run(batch)
        times = repeat_until_steady(partial(timed, partial(run, batch)), seconds / len(_BATCHES))
        medians[batch] = summarise(times).median
        if medians[batch] > seconds / 4:
            break
    return medians
