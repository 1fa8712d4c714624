"""The PyTorch reference at its fastest: a step under torch.compile, replayed as a CUDA graph."""

from typing import Any

import torch

from topspark.backends.pytorch import TorchBackend, inference_step
from topspark.backends.reference import Layer

_BATCH = {"cpu": 256, "cuda": 16_384}


class CompiledTorchBackend(TorchBackend):
    """For timing inference only: the compiler fuses multiplies and adds, which changes bits."""

    def __init__(self, threads: int, device: str | None = None) -> None:
        super().__init__(threads, device=device)
        self.batch_size = self.fixed_batch = _BATCH[self.torch_device.type]
        self.variant = f"compiled-{self.torch_device.type}"
        # Each size is compiled anew, and after eight of them Dynamo would silently run eagerly.
        torch.compiler.reset()
        compiled = torch.compile(
            inference_step, mode="reduce-overhead", fullgraph=True, dynamic=False
        )

        def step(*arguments: Any) -> Layer:
            torch.compiler.cudagraph_mark_step_begin()
            with torch.no_grad():
                # The next replay overwrites a graph's outputs, which are that replay's inputs.
                return Layer(*(part.clone() for part in compiled(*arguments)))

        self.step = step
