"""One measured rate, and what follows from setting rates side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from topspark.profile.workload import Workload


class Size(NamedTuple):
    dataset: str
    preset: str
    neurons: int
    timesteps: int


@dataclass
class Rate:
    """docs/bench.md explains each field."""

    dataset: str
    preset: str
    neurons: int
    timesteps: int
    job: str
    backend: str
    variant: str
    threads: int | None  # None on a GPU.
    images_per_s: float
    spread: float
    spikes_per_image: float
    rival: bool = False  # PyTorch or a peer.
    networks: int = 1
    resident_images_per_s: float | None = None
    ceiling: str | None = None
    ceiling_share: float | None = None
    ceiling_note: str | None = None
    latency_median_s: float | None = None
    latency_p99_s: float | None = None
    version: str | None = None
    settings: str | None = None
    speedups: dict[str, float] = field(default_factory=dict)

    @property
    def size(self) -> Size:
        return Size(self.dataset, self.preset, self.neurons, self.timesteps)


def job_of(workload: Workload) -> str:
    if workload.networks > 1:
        return "train many"
    return workload.mode + " early exit" * workload.early_exit


def add_speedups(rows: Sequence[Rate]) -> None:
    """Set ours against each rival on the same hardware, and more threads against one."""
    for row in (row for row in rows if not row.rival):
        # Rivals train one network at a time, and run every step.
        job = row.job.split()[0]
        for other in (other for other in rows if other.size == row.size):
            ratio = row.images_per_s / other.images_per_s
            if other.rival:
                if (other.job, other.threads) == (job, row.threads):
                    row.speedups[f"{other.backend} {other.variant}"] = ratio
            elif (other.job, other.threads) == (row.job, 1) and (row.threads or 1) > 1:
                row.speedups["1 thread"] = ratio


def neuron_crossovers(rows: Sequence[Rate]) -> list[dict[str, object]]:
    """The fewest neurons from which the best GPU rate stays above the best CPU rate, or None."""

    def series(row: Rate) -> tuple[str, str, int, str]:
        return row.dataset, row.preset, row.timesteps, row.job

    found = []
    for key, group in groupby(sorted(rows, key=series), series):
        cpu, gpu = dict[int, float](), dict[int, float]()
        for row in (row for row in group if not row.rival):
            best = cpu if row.threads else gpu
            best[row.neurons] = max(best.get(row.neurons, 0), row.images_per_s)
        if sizes := sorted(cpu.keys() & gpu.keys()):
            ahead = {n: gpu[n] > cpu[n] for n in sizes}
            names = ("dataset", "preset", "timesteps", "job")
            about = dict(zip(names, key, strict=True))
            found.append({**about, "measure": "neurons", "from": ahead_from(ahead), "tried": sizes})
    return found


def ahead_from(ahead: dict[int, bool]) -> int | None:
    """The smallest size that is ahead, as are all larger ones."""
    last_behind = max((size for size in ahead if not ahead[size]), default=0)
    return min((size for size in ahead if size > last_behind), default=None)
