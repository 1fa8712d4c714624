"""Images a second over windows of time, and the latency of single images."""

from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from topspark.backends.protocol import Backend
from topspark.bench.options import BenchOptions
from topspark.profile.workload import LoadedWorkload, Workload
from topspark.profiling.noise import Summary, repeat_until_steady, summarise, sustained_rate, timed
from topspark.simulator import Simulator

_LARGEST_CALL_BYTES = 2**28
# With fewer, the 99th percentile would be the slowest call.
_CALLS_FOR_P99 = 200
_LATENCY_IMAGES = 1000
_BATCHES = tuple(4**power for power in range(8))


def images_per_second(
    workload: Workload, backend: Backend, options: BenchOptions, *, resident: bool = False
) -> Summary:
    """Summed over the networks."""
    run = LoadedWorkload(workload, backend, resident=resident)
    # Whole batches only, where a last, short one would be compiled anew.
    unit = backend.fixed_batch or 1
    item_bytes = workload.images.shape[1] if workload.mode == "infer" else 8 * workload.networks
    most = max(1, _LARGEST_CALL_BYTES // (item_bytes * unit))
    rate = sustained_rate(lambda units: run(units * unit), options.seconds, options.windows, most)
    return replace(rate, median=rate.median * unit * workload.networks)


def latency(workload: Workload, backend: Backend, seconds: float) -> tuple[float, float | None]:
    """The median and 99th percentile of `Simulator.predict` on one image, in seconds."""
    simulator, data = Simulator(workload.model, backend), workload.model.data
    images = workload.samples[:_LATENCY_IMAGES]
    # `predict` takes the scale of the user's own data.
    if data.coding_name == "shared" and data.scale != 255:
        images = images * (data.scale / 255) + data.offset
    rows = cycle([images[k : k + 1] for k in range(len(images))])
    predict = partial(simulator.predict, early_exit=workload.early_exit)
    predict(next(rows))
    times = repeat_until_steady(lambda: timed(predict, next(rows)), seconds, least=1, precision=0)
    p99 = float(np.percentile(times, 99)) if len(times) >= _CALLS_FOR_P99 else None
    return summarise(times).median, p99


def seconds_by_batch(workload: Workload, backend: Backend, seconds: float) -> dict[int, float]:
    """The median time of one call, for growing numbers of images."""
    run, medians = LoadedWorkload(workload, backend), {}
    for batch in _BATCHES:
        run(batch)
        times = repeat_until_steady(partial(timed, run, batch), seconds / len(_BATCHES))
        medians[batch] = summarise(times).median
        if medians[batch] > seconds / 4:
            break
    return medians
