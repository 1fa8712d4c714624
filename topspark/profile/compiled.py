"""The compiled resources of the CUDA kernels that each variant launches."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from topspark.backends.availability import first_card, why_no_cuda
from topspark.backends.cuda import CudaBackend
from topspark.backends.devices import Device
from topspark.backends.gpu import Gpu
from topspark.backends.launch import Launch
from topspark.backends.offline import compile_ptx, supported_capabilities
from topspark.errors import TopSparkError
from topspark.limits import require_memory
from topspark.model import Network
from topspark.model.parameters import Parameters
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
            "launched": Gpu().as_loaded(self.launch) if self.arch == card_architecture() else None,
        }


def card_architecture() -> str | None:
    card = None if why_no_cuda() else first_card()
    return "sm_{}{}".format(*card.capability) if card else None


class _Listener(Device):
    """Notes launches down in place of running them."""

    xp = np

    def __init__(self) -> None:
        self.launches: dict[str, Launch] = {}

    def free_bytes(self) -> int:
        return 2**40

    def write(self, target: Any, values: Any) -> None:
        pass

    def starter(self, launch: Launch) -> Callable[..., None]:
        self.launches[launch.name] = launch
        return lambda *leading: None


def launches_of(variant: str, neurons: int = 400, inputs: int = 784) -> list[Launch]:
    """What the real host code launches to load, train and test a network of this size."""
    require_memory(2 * neurons * inputs, "A network of this size", "Use fewer --neurons.")
    listener = _Listener()
    weights, thetas = np.zeros((neurons, inputs), np.float32), np.zeros(neurons, np.float32)
    network = Network(Parameters(neurons=neurons).scaled(), weights, thetas)
    engine = CudaBackend(variant, device=listener).load([network])
    images = np.zeros((2, inputs), np.uint8)
    engine.train(images, np.arange(2)[None], 0)
    engine.infer(images, None)
    return list(listener.launches.values())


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
    if "sm_70" in architectures and (7, 0) not in supported_capabilities():
        raise TopSparkError("CUDA 13 does not compile for sm_70. The cuda12 extra does.")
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
