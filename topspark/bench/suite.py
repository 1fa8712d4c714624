"""Measures every chosen back end and peer on one trained network after another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from topspark.backends.compute import Compute
from topspark.backends.protocol import Backend
from topspark.bench import rates
from topspark.bench.peers import PeerError, run_peer
from topspark.bench.rates import Windows
from topspark.bench.rows import OUR_BACKENDS, Row, Size, ahead_from, job_of
from topspark.data import Dataset
from topspark.errors import TopSparkError
from topspark.model import Model
from topspark.names import VARIANTS
from topspark.profile.roofline import busy_threads, roofline
from topspark.profile.work import Work, count_work
from topspark.profile.workload import Workload
from topspark.profiling.noise import summarise
from topspark.profiling.timer import NoTimer

_NETWORKS_PER_MULTIPROCESSOR = 2


@dataclass(frozen=True)
class Plan:
    backends: Sequence[str]
    variants: Sequence[str]
    threads: Sequence[int]
    peers: Sequence[str]
    peers_folder: Path
    modes: Sequence[str]
    early_exit: bool
    networks: int | None
    windows: Windows


@dataclass
class Suite:
    plan: Plan
    on_row: Callable[[Row], None] = lambda row: None
    rows: list[Row] = field(default_factory=list)
    crossovers: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def measure(self, size: Size, model: Model, dataset: Dataset) -> None:
        jobs = [Workload(model, dataset, mode) for mode in self.plan.modes]
        if self.plan.early_exit and "infer" in self.plan.modes:
            jobs.append(Workload(model, dataset, "infer", early_exit=True))
        for workload in jobs:
            work = count_work(workload)
            for backend in self._backends(workload):
                self._try(backend, size, workload, work)
            if not workload.early_exit:
                self._peers(size, workload)
            if workload.mode == "train":
                for backend, networks in self._many():
                    many = Workload(model, dataset, "train", networks=networks)
                    self._try(backend, size, many, work)
            elif set(OUR_BACKENDS) <= set(self.plan.backends):
                self._batch_crossover(size, workload)

    def _backends(self, workload: Workload) -> Iterator[Backend]:
        names, fewest = self.plan.backends, min(self.plan.threads)
        if "cpu" in names:
            for threads in sorted({busy_threads(workload, n) for n in self.plan.threads}):
                yield Compute("cpu", threads=threads).open()
        if "cuda" in names:
            yield from (Compute("cuda", variant).open() for variant in self.plan.variants)
        if workload.early_exit:  # The reference runs every step anyway.
            return
        if "torch" in names:
            yield Compute("torch", threads=fewest).open()
        if "torch-compiled" in names and workload.mode == "infer":
            from topspark.bench.compiled_torch import CompiledTorchBackend

            yield CompiledTorchBackend(fewest)

    def _many(self) -> Iterator[tuple[Backend, int]]:
        """Enough networks to fill the hardware, unless the plan says how many."""
        plan, found = self.plan, []
        if "cpu" in plan.backends:
            found.append((Compute("cpu", threads=max(plan.threads)).open(), max(plan.threads)))
        if "cuda" in plan.backends:
            cuda: Any = Compute("cuda", max(plan.variants, key=VARIANTS.index)).open()
            found.append((cuda, _NETWORKS_PER_MULTIPROCESSOR * cuda.device.multiprocessors))
        for backend, filling in found:
            if (networks := plan.networks or filling) > 1:
                yield backend, networks

    def _try(self, backend: Backend, size: Size, workload: Workload, work: Work) -> None:
        # A size that does not fit, or a compiler that PyTorch lacks, must not end a long run.
        excused = Exception if backend.name == "torch" else TopSparkError
        try:
            self._keep(self._row(backend, size, workload, work))
        except excused as error:
            cause = (str(error).strip() or repr(error)).splitlines()[0]
            self._note(f"No {backend.title}, {job_of(workload)}, N={size.neurons}: {cause}")

    def _row(self, backend: Backend, size: Size, workload: Workload, work: Work) -> Row:
        backend.timer, windows = NoTimer(), self.plan.windows
        threads = backend.threads
        rate = rates.images_per_second(workload, backend, windows)
        about = (*size, job_of(workload), backend.name, backend.variant, threads)
        row = Row(*about, rate.median, rate.spread, work.output_spikes, workload.networks)
        if backend.name == "cuda":
            resident = rates.images_per_second(workload, backend, windows, resident=True)
            row.resident_images_per_s = resident.median
        if backend.name in OUR_BACKENDS:
            seconds = 1 / (row.resident_images_per_s or row.images_per_s)
            busy = threads and busy_threads(workload, threads)
            level = roofline("", workload, work, seconds, busy).nearest
            row.ceiling, row.ceiling_share, row.ceiling_note = level.name, level.share, level.note
        if workload.mode == "infer" and not backend.fixed_batch:
            latency = rates.latency(workload, backend, windows.seconds)
            row.latency_median_s, row.latency_p99_s = latency
        return row

    def _peers(self, size: Size, workload: Workload) -> None:
        for peer in self.plan.peers:
            on_gpu = peer == "bindsnet" and "cuda" in self.plan.backends
            on_cpu = not on_gpu or "cpu" in self.plan.backends
            for device in ("cpu",) * on_cpu + ("cuda",) * on_gpu:
                try:
                    found = run_peer(
                        peer, self.plan.peers_folder, workload, device, self.plan.windows
                    )
                except PeerError as error:
                    self._note(f"No {peer} on the {device} at preset {size.preset}: {error}")
                    continue
                rate = summarise(found.pop("rates"))
                about = (*size, workload.mode, peer, device, 1 if device == "cpu" else None)
                self._keep(Row(*about, rate.median, rate.spread, **found))

    def _batch_crossover(self, size: Size, workload: Workload) -> None:
        computes = (
            Compute("cpu", threads=max(self.plan.threads)),
            Compute("cuda", max(self.plan.variants, key=VARIANTS.index)),
        )
        cpu, cuda = (
            rates.seconds_by_batch(workload, compute.open(), self.plan.windows.seconds)
            for compute in computes
        )
        ahead = {batch: cuda[batch] < cpu[batch] for batch in cpu if batch in cuda}
        about = {**size._asdict(), "job": job_of(workload), "measure": "images a call"}
        self.crossovers.append({**about, "from": ahead_from(ahead), "tried": list(ahead)})

    def _keep(self, row: Row) -> None:
        self.rows.append(row)
        self.on_row(row)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
