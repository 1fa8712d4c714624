"""How CUDA code is compiled, and the GPU's instructions for the arithmetic primitives."""

from collections.abc import Callable
from typing import Any

from numba import cuda

from ..arithmetic import divide, mul, nearest_integer

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
MAX_THREADS = 512

if not SIMULATED:
    from numba.cuda import libdevice
    from numba.cuda.extending import overload

    # An explicit rounding mode is what keeps ptxas from contracting a product into an FMA.
    overload(mul, strict=False)(lambda a, b: lambda a, b: libdevice.fmul_rn(a, b))
    overload(divide, strict=False)(lambda a, b: lambda a, b: libdevice.fdiv_rn(a, b))
    overload(nearest_integer, strict=False)(lambda x: lambda x: libdevice.float2int_rn(x))

# Inlined, so that shared arrays stay shared and the `learning` flag folds away.
stage = cuda.jit(device=True, **({} if SIMULATED else {"forceinline": True, "lineinfo": True}))


def kernel(name: str, blocks_per_multiprocessor: int = 1) -> Callable[[Callable[..., None]], Any]:
    """An entry point under `name`, with registers capped so that so many full blocks fit."""

    def compile_lazily(function: Callable[..., None]) -> Any:
        function.__name__ = name
        if SIMULATED:
            return cuda.jit(function)
        jit = cuda.jit(
            lineinfo=True,
            # Nothing is linked in, and without LTO a launch starts from the PTX that tests check.
            lto=False,
            launch_bounds=(MAX_THREADS, blocks_per_multiprocessor),
        )
        return jit(function)

    return compile_lazily
