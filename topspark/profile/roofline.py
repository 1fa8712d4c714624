"""Counted bytes and operations, set against ceilings that are measured on this machine."""

from dataclasses import dataclass

from topspark.backends.cpu import CpuBackend
from topspark.limits import MAX_PRESENTATIONS
from topspark.profile.work import SYNAPSE_BYTES, WorkCounts
from topspark.profile.workload import Workload
from topspark.profiling import cpu_ceilings, gpu_ceilings
from topspark.profiling.load import UNRELIABLE

_L1_BYTES = 16 * 1024
_SMALLEST_L2_BYTES = 64 * 1024
# Why a share can pass 100%. No cache is nearer than L1.
_EXCESS = {
    "L1": f"{UNRELIABLE}: the ceiling was measured under more load than the work",
    "working set": "over 100%: a nearer cache still held some of these rows",
}


@dataclass
class Level:
    """One level of memory: the bytes that must come from it, and how fast they could."""

    name: str
    bytes_per_image: float
    bytes_per_s: float
    ceiling_bytes_per_s: float
    share: float
    note: str | None


@dataclass(frozen=True)
class Roofline:
    subject: str
    operations_per_s: float  # Synaptic additions.
    ceiling_operations_per_s: float
    levels: list[Level]

    @property
    def nearest(self) -> Level:
        return max(self.levels, key=lambda level: level.share)


def roofline(
    subject: str,
    workload: Workload,
    work: WorkCounts,
    seconds_per_image: float,
    threads: int | None,
    *,
    learning: bool = True,
) -> Roofline:
    """`threads` is None for a GPU. Without `learning`, only the synapses' bytes count."""
    read = 1 if threads is None else work.cpu_read_share
    every_byte = read * work.row_bytes + learning * work.learning_bytes
    weights = SYNAPSE_BYTES * workload.model.weights.size
    if threads is None:
        # A block reads each spike's row afresh, so every one may come from L2.
        fetched, weights = work.row_bytes, weights * workload.networks
    else:
        fetched = read * work.distinct_row_bytes
    weights = max(weights, _SMALLEST_L2_BYTES)
    levels = []
    for name, size, moved in (("L1", _L1_BYTES, every_byte), ("working set", weights, fetched)):
        rate, ceiling = moved / seconds_per_image, _bandwidth(size, threads)
        note = _EXCESS[name] if rate > ceiling else None
        levels.append(Level(name, moved, rate, ceiling, rate / ceiling, note))
    operations = read * work.synaptic_additions / seconds_per_image
    return Roofline(subject, operations, _integer_rate(threads), levels)


def busy_threads(workload: Workload, threads: int) -> int:
    """A group of neurons learns on one thread, and a single large one has some helpers."""
    if workload.mode == "infer":
        return threads
    if (networks := workload.networks * workload.model.group_count) > 1:
        return min(threads, networks)
    return 1 + CpuBackend(threads).load([workload.model.network()]).helpers_for(MAX_PRESENTATIONS)


def _bandwidth(size: int, threads: int | None) -> float:
    if threads is None:
        return gpu_ceilings.read_bandwidth(size)
    return cpu_ceilings.read_bandwidth(size, threads)


def _integer_rate(threads: int | None) -> float:
    return gpu_ceilings.integer_rate() if threads is None else cpu_ceilings.integer_rate(threads)
