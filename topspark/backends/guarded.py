"""The GPU as `auto` uses it: checked against the CPU first, and left for the CPU on any fault."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from topspark.backends.protocol import NO_TRACE, Backend, Engine, Responses, Trace
from topspark.data.arrays import Array
from topspark.model import Network
from topspark.model.parameters import Parameters
from topspark.model.readout import Readout
from topspark.profiling.spans import SpanTimer
from topspark.profiling.timer import NoTimer

T = TypeVar("T")

_TRIAL_IMAGES, _TRIAL_NETWORKS = 24, 2


def fault_note(error: Exception) -> str:
    cause = " ".join(str(error).split())[:300].removesuffix(" Use --backend cpu.")
    return f"The job goes on with the CPU. {cause or type(error).__name__}"


class GuardedBackend(Backend):
    """Has the attributes of whichever back end is in use."""

    def __init__(self, gpu: Backend, cpu: Backend) -> None:
        self.gpu, self.cpu = gpu, cpu
        self._use(gpu)

    def load(self, networks: Sequence[Network]) -> Engine:
        return _GuardedEngine(self, networks)

    def span_timer(self) -> SpanTimer:
        return self.in_use.span_timer()

    def give_up(self, error: Exception) -> None:
        self._use(self.cpu)
        self.notes = (fault_note(error),)

    def _use(self, backend: Backend) -> None:
        self.in_use = backend
        for name in (*Backend.__annotations__, "own_kernels", "networks_at_once"):
            setattr(self, name, getattr(backend, name))


class _GuardedEngine:
    """Keeps the networks on the host too, so that the CPU can take over in any call."""

    def __init__(self, guard: GuardedBackend, networks: Sequence[Network]) -> None:
        self._guard, self._networks = guard, list(networks)
        self._loaded: tuple[Backend, Engine] | None = None
        self._tried: set[str] = set()

    def train(
        self, images: Array, orders: Array, first_presentation: int, trace: Trace = NO_TRACE
    ) -> None:
        def learned(engine: Engine, orders: Array, trace: Trace = NO_TRACE) -> list[Network]:
            engine.train(images, orders, first_presentation, trace)
            return engine.networks()

        def trial(engine: Engine) -> list[Array]:
            networks = learned(engine, orders[:_TRIAL_NETWORKS, :_TRIAL_IMAGES])
            return [array for network in networks for array in (network.weights, network.thetas)]

        self._try_once("training", orders.size, trial)
        self._networks = self._guarded(lambda engine: learned(engine, orders, trace))

    def label(self, images: Array, labels: Array, classes: int) -> Array:
        few = slice(_TRIAL_IMAGES)
        self._try_once(
            "labelling", len(images), lambda e: [e.label(images[few], labels[few], classes)]
        )
        return self._guarded(lambda engine: engine.label(images, labels, classes))

    def infer(self, images: Array, readout: Readout | None, trace: Trace = NO_TRACE) -> Responses:
        job = "inference" if readout else "spiking"
        self._try_once(job, len(images), lambda e: e.infer(images[:_TRIAL_IMAGES], readout))
        return self._guarded(lambda engine: engine.infer(images, readout, trace))

    def retune(self, parameters: Parameters, thetas: Array) -> None:
        self._networks[0] = self._networks[0]._replace(parameters=parameters, thetas=thetas.copy())
        self._guarded(lambda engine: engine.retune(parameters, thetas))

    def networks(self) -> list[Network]:
        return [
            n._replace(weights=n.weights.copy(), thetas=n.thetas.copy()) for n in self._networks
        ]

    def _guarded(self, work: Callable[[Engine], T]) -> T:
        backend = self._guard.in_use
        backend.timer = self._guard.timer
        try:
            if self._loaded is None or self._loaded[0] is not backend:
                self._loaded = backend, backend.load(self._networks)
            return work(self._loaded[1])
        except Exception as error:
            if backend is self._guard.cpu:
                raise
            self._guard.give_up(error)
        return self._guarded(work)

    def _try_once(self, job: str, images: int, trial: Callable[[Engine], Sequence[Array]]) -> None:
        guard = self._guard
        if not images or job in self._tried or guard.in_use is guard.cpu:
            return
        self._tried.add(job)
        networks = self._networks[:_TRIAL_NETWORKS]
        guard.gpu.timer = NoTimer()
        try:
            found, expected = (trial(backend.load(networks)) for backend in (guard.gpu, guard.cpu))
            if not all(map(np.array_equal, found, expected)):
                raise ArithmeticError(f"The GPU gave other bits in {job}. Run `topspark verify`.")
        except Exception as error:
            guard.give_up(error)
        guard.cpu.timer.reset()
