"""Measures every chosen back end and peer on one trained network after another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from topspark.backends.availability import missing_backends, simulating, usable_cores
from topspark.backends.compute import Compute
from topspark.backends.protocol import Backend
from topspark.bench import rates
from topspark.bench.options import BenchCase, BenchOptions
from topspark.bench.peers import PEERS, PeerError, run_peer
from topspark.bench.rows import Rate, Size, add_speedups, ahead_from, job_of, neuron_crossovers
from topspark.bench.tables import one_line
from topspark.errors import TopSparkError
from topspark.model import Model
from topspark.names import VARIANTS
from topspark.profile.machine import machine
from topspark.profile.roofline import busy_threads, roofline
from topspark.profile.work import WorkCounts, count_work
from topspark.profile.workload import Workload, each_variant, require_seconds, trained
from topspark.profiling.noise import summarise
from topspark.profiling.timer import NoTimer

_COMPILED_TORCH = "torch-compiled"


def bench(
    cases: Sequence[BenchCase], options: BenchOptions, tell: Callable[[str], object] = print
) -> "Benchmark":
    """`tell` hears of each figure as it is measured."""
    benchmark = Benchmark(options, tell)
    for dataset, preset, p in cases:
        tell(f"Training on {dataset.info.name}: {preset}, N={p.neurons}, T={p.timesteps}.")
        model = trained(Model.untrained(dataset, p), dataset, early_exit=options.early_exit)
        size, modes = (
            Size(dataset.info.name, preset, p.neurons, p.timesteps),
            benchmark.options.modes,
        )
        for mode in modes:
            benchmark.measure(size, Workload(model, dataset, mode))
        if options.early_exit and "infer" in modes:
            benchmark.measure(size, Workload(model, dataset, "infer", early_exit=True))
    add_speedups(benchmark.rows)
    benchmark.crossovers[:0] = neuron_crossovers(benchmark.rows)
    return benchmark


class Benchmark:
    def __init__(self, options: BenchOptions, tell: Callable[[str], object]) -> None:
        self.options, self.notes = _completed(options)
        self.rows: list[Rate] = []
        self.crossovers: list[dict[str, Any]] = []
        self._tell = tell
        threads, variant = max(self.options.threads), max(self.options.variants, key=VARIANTS.index)
        names = (name for name in self.options.backends if name != _COMPILED_TORCH)
        # Each back end with all its threads, or in its best variant.
        self._best = [each_variant(Compute(name, threads=threads), [variant])[0] for name in names]
        self._ours = [backend for backend in self._best if backend.own_kernels]

    def to_json(self) -> dict[str, Any]:
        return machine(self._best) | {
            "window_seconds": self.options.seconds,
            "windows": self.options.windows,
            "rows": list(map(asdict, self.rows)),
            "crossovers": self.crossovers,
            "notes": self.notes,
        }

    def measure(self, size: Size, workload: Workload) -> None:
        work = count_work(workload)
        for backend in self._backends(workload):
            self._try(backend, size, workload, work)
        if not workload.early_exit:
            self._peers(size, workload)
        if workload.mode == "train":
            for backend in self._ours:
                if (networks := self.options.networks or backend.networks_at_once) > 1:
                    self._try(backend, size, replace(workload, networks=networks), work)
        elif len(self._ours) == 2:
            self._batch_crossover(size, workload)

    def _backends(self, workload: Workload) -> Iterator[Backend]:
        fewest = min(self.options.threads)
        for best in self._best:
            if best.device:
                yield from each_variant(Compute(best.name), self.options.variants)
            elif best.own_kernels:
                for threads in sorted({busy_threads(workload, n) for n in self.options.threads}):
                    yield Compute(best.name, threads=threads).open()
            elif not workload.early_exit:  # The reference runs every step anyway.
                yield Compute(best.name, threads=fewest).open()
        if _COMPILED_TORCH in self.options.backends and job_of(workload) == "infer":
            if workload.model.group_count > 1:
                self._note("No compiled PyTorch for patches: it would compile each group apart.")
                return
            from topspark.bench.compiled_torch import CompiledTorchBackend

            yield CompiledTorchBackend(fewest)

    def _try(self, backend: Backend, size: Size, workload: Workload, work: WorkCounts) -> None:
        # A size that does not fit, or a compiler that PyTorch lacks, must not end a long run.
        excused = TopSparkError if backend.own_kernels else Exception
        try:
            self._keep(self._rate(backend, size, workload, work))
        except excused as error:
            cause = (str(error).strip() or repr(error)).splitlines()[0]
            self._note(f"No {backend.title}, {job_of(workload)}, N={size.neurons}: {cause}")

    def _rate(self, backend: Backend, size: Size, workload: Workload, work: WorkCounts) -> Rate:
        backend.timer, threads = NoTimer(), backend.threads
        rate = rates.images_per_second(workload, backend, self.options)
        about = (*size, job_of(workload), backend.name, backend.variant, threads)
        row = Rate(*about, rate.median, rate.spread, work.output_spikes, not backend.own_kernels)
        row.networks = workload.networks
        if backend.device:
            resident = rates.images_per_second(workload, backend, self.options, resident=True)
            row.resident_images_per_s = resident.median
        if backend.own_kernels:
            seconds = 1 / (row.resident_images_per_s or row.images_per_s)
            busy = threads and busy_threads(workload, threads)
            level = roofline("", workload, work, seconds, busy).nearest
            row.ceiling, row.ceiling_share, row.ceiling_note = level.name, level.share, level.note
        if workload.mode == "infer" and not backend.fixed_batch:
            latency = rates.latency(workload, backend, self.options.seconds)
            row.latency_median_s, row.latency_p99_s = latency
        return row

    def _peers(self, size: Size, workload: Workload) -> None:
        ours = ["cuda" if backend.device else "cpu" for backend in self._ours]
        for peer in self.options.peers:
            for device in [device for device in PEERS[peer].devices if device in ours] or ["cpu"]:
                try:
                    found = run_peer(peer, workload, device, self.options)
                except PeerError as error:
                    self._note(f"No {peer} on the {device} at preset {size.preset}: {error}")
                    continue
                rate = summarise(found.pop("rates"))
                about = (*size, workload.mode, peer, device, 1 if device == "cpu" else None)
                self._keep(Rate(*about, rate.median, rate.spread, rival=True, **found))

    def _batch_crossover(self, size: Size, workload: Workload) -> None:
        cpu, gpu = (
            rates.seconds_by_batch(workload, backend, self.options.seconds)
            for backend in sorted(self._ours, key=lambda backend: bool(backend.device))
        )
        ahead = {batch: gpu[batch] < cpu[batch] for batch in cpu if batch in gpu}
        about = {**size._asdict(), "job": job_of(workload), "measure": "images a call"}
        self.crossovers.append({**about, "from": ahead_from(ahead), "tried": list(ahead)})

    def _keep(self, row: Rate) -> None:
        self.rows.append(row)
        self._tell(one_line(row))

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def _completed(options: BenchOptions) -> tuple[BenchOptions, list[str]]:
    """With every empty list filled in, and notes on what was left out."""
    require_seconds(options.seconds)
    usual = ["cpu", "cuda", "torch"]
    missing = {name: why for name, why in missing_backends().items() if name in usual}
    if simulating():
        missing["cuda"] = "The CUDA simulator's speed means nothing. Unset NUMBA_ENABLE_CUDASIM."
    if "torch" in missing:
        missing[_COMPILED_TORCH] = missing["torch"]
    if options.variants and "cuda" not in (options.backends or usual):
        raise TopSparkError("Only the cuda back end has variants. Drop --variant or --backend.")
    for name in [*options.backends, *["cuda"] * bool(options.variants)]:
        if name in missing:
            raise TopSparkError(missing[name])
    notes = [f"Skipped: {why}" for why in dict.fromkeys(missing.values()) if not options.backends]
    if options.seconds < 1:
        notes.append("Windows under a second are for a quick look, not for publishing.")
    # With no GPU there are no graphs to replay, and compiling takes longer than all the rest.
    usual += [_COMPILED_TORCH] * ("cuda" not in missing)
    return replace(
        options,
        backends=options.backends or [name for name in usual if name not in missing],
        variants=options.variants or VARIANTS,
        threads=options.threads or [1, usable_cores()],
        modes=options.modes or ["train", "infer"],
        peers=[peer for peer in options.peers or PEERS if peer != "none"],
    ), notes
