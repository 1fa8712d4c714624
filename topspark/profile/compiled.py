"""The compiled resources of the CUDA kernels that each variant launches."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from typing import Any, NamedTuple

from topspark.backends.compute import why_no_cuda
from topspark.backends.launch import Launch
from topspark.backends.offline import compile_ptx, launches_of
from topspark.errors import TopSparkError
from topspark.kernels.cuda.compiler import cuda
from topspark.profiling.resources import ARCHITECTURES, Resources, assemble, occupancy
from topspark.progress import Progress, no_progress

_USUAL_ARCHITECTURES = ("sm_75", "sm_80", "sm_90")


class Compiled(NamedTuple):
    launch: Launch
    variant: str
    arch: str
    ptx: str
    resources: Resources
    cubin: bytes

    def to_json(self) -> dict[str, Any]:
        threads, used = self.launch.threads, self.resources
        return {
            "name": self.launch.name,
            "variant": self.variant,
            "arch": self.arch,
            **asdict(used),
            "threads_per_block": threads,
            "occupancy": occupancy(self.arch, threads, used.registers, used.shared_bytes),
            "launched": as_launched(self.launch) if self.arch == card_architecture() else None,
        }


@cache
def card_architecture() -> str | None:
    if why_no_cuda():
        return None
    return "sm_{}{}".format(*cuda.get_current_device().compute_capability)


def compile_kernels(
    variants: Sequence[str],
    names: Sequence[str] = (),
    architectures: Sequence[str] = (),
    neurons: int = 400,
    inputs: int = 784,
    progress: Progress = no_progress,
) -> list[Compiled]:
    """With no names, every kernel; with no architectures, the usual three and this card's."""
    if unknown := [arch for arch in architectures if arch not in ARCHITECTURES]:
        raise TopSparkError(f"--arch takes {', '.join(ARCHITECTURES)}, not {unknown[0]!r}.")
    usual = {*_USUAL_ARCHITECTURES, card_architecture()}
    architectures = architectures or [arch for arch in ARCHITECTURES if arch in usual]
    launches = [(v, launch) for v in variants for launch in launches_of(v, neurons, inputs)]
    known = dict.fromkeys(launch.name for _, launch in launches)
    if unknown := [name for name in names if name not in known]:
        raise TopSparkError(f"There is no kernel {unknown[0]!r} here, only {', '.join(known)}.")
    launches = [(v, launch) for v, launch in launches if not names or launch.name in names]

    built: dict[tuple[Any, str], tuple[str, Resources, bytes]] = {}  # Variants share kernels.
    compiled = []
    for arch in architectures:
        for variant, launch in launches:
            if (launch.kernel, arch) not in built:
                ptx = compile_ptx(launch, divmod(int(arch.removeprefix("sm_")), 10))
                built[launch.kernel, arch] = (ptx, *assemble(ptx, arch))
            compiled.append(Compiled(launch, variant, arch, *built[launch.kernel, arch]))
            progress("compile", len(compiled), len(architectures) * len(launches))
    return compiled


def as_launched(launch: Launch) -> dict[str, Any]:
    """The driver's own figures for the code that it loads on this card."""
    loaded, card = launch.kernel.compile(launch.types()), cuda.get_current_device()
    blocks = loaded.max_cooperative_grid_blocks(launch.threads) // card.MULTIPROCESSOR_COUNT
    return {
        "registers": int(loaded.regs_per_thread),
        "shared_bytes": int(loaded.shared_mem_per_block),
        "local_bytes": int(loaded.local_mem_per_thread),
        "occupancy": blocks * launch.threads / card.MAX_THREADS_PER_MULTIPROCESSOR,
    }
