"""Every CUDA kernel compiled with no GPU, at the argument types that its launches really have."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np

from topspark.backends.cuda import CudaBackend
from topspark.backends.devices import Device, Gpu
from topspark.backends.launch import Launch
from topspark.kernels.cuda.compiler import cuda
from topspark.model import Network
from topspark.model.parameters import Parameters


class _Listener(Device):
    """Sizes launches as a GPU would, and notes them down in place of running them."""

    warp = Gpu.warp
    max_threads = Gpu.max_threads

    def __init__(self) -> None:
        super().__init__()
        self.launches: dict[str, Launch] = {}

    def free_bytes(self) -> int:
        return 2**40

    @contextmanager
    def working(self) -> Iterator[None]:
        yield

    def bind(self, launch: Launch) -> Callable[..., None]:
        self.launches[launch.name] = launch
        return lambda *leading: None


def launches_of(variant: str, neurons: int = 400, inputs: int = 784) -> list[Launch]:
    """What the real host code launches to load, train and test a network of this size."""
    listener = _Listener()
    weights, thetas = np.zeros((neurons, inputs), np.float32), np.zeros(neurons, np.float32)
    network = Network(Parameters(neurons=neurons).scaled(), weights, thetas)
    engine = CudaBackend(variant, device=listener).load([network])
    images = np.zeros((2, inputs), np.uint8)
    engine.train(images, np.arange(2)[None], 0)
    engine.infer(images, None)
    return list(listener.launches.values())


def compile_ptx(launch: Launch, capability: tuple[int, int]) -> str:
    with _pretended_card(capability):
        ptx, _ = cuda.compile_ptx(
            launch.kernel.py_func,
            launch.types(),
            cc=capability,
            lineinfo=True,
            launch_bounds=launch.kernel.targetoptions["launch_bounds"],
        )
    return ptx


@contextmanager
def _pretended_card(capability: tuple[int, int]) -> Iterator[None]:
    """Numba asks the driver for the card as soon as a kernel calls a device function."""
    card = SimpleNamespace(compute_capability=capability)
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=card):
        yield
