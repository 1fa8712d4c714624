"""How CUDA code is compiled, and the GPU's instructions for the arithmetic primitives."""

from collections.abc import Callable, Sequence
from typing import Any

from numba import cuda

from ..arithmetic import divide, mul, nearest_integer, root

SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
MAX_THREADS = 512

if not SIMULATED:
    from numba.cuda import libdevice
    from numba.cuda.extending import overload

    # An explicit rounding mode is what keeps ptxas from contracting a product into an FMA.
    overload(mul, strict=False)(lambda a, b: lambda a, b: libdevice.fmul_rn(a, b))
    overload(divide, strict=False)(lambda a, b: lambda a, b: libdevice.fdiv_rn(a, b))
    overload(root, strict=False)(lambda x: lambda x: libdevice.fsqrt_rn(x))
    overload(nearest_integer, strict=False)(lambda x: lambda x: libdevice.float2int_rn(x))

# Inlined, so that shared arrays stay shared and the `learning` flag folds away.
stage = cuda.jit(device=True, **({} if SIMULATED else {"forceinline": True, "lineinfo": True}))


_STAGE_NAMES: dict[tuple[str, int], str] = {}


def counted_as(name: str) -> Callable[[Callable[..., Any]], Any]:
    """As `stage`, and `topspark kernels --count` lists its instructions under `name`."""

    def register(function: Callable[..., Any]) -> Any:
        code = function.__code__
        _STAGE_NAMES.update({(code.co_filename, n): name for _, _, n in code.co_lines() if n})
        return stage(function)

    return register


def stage_of(lines: Sequence[tuple[str, int]]) -> str:
    """The innermost named stage, among a source line and its callers."""
    return next((_STAGE_NAMES[line] for line in lines if line in _STAGE_NAMES), "control")


def kernel(
    name: str, form: object = (), threads: int = MAX_THREADS, blocks_per_multiprocessor: int = 1
) -> Callable[[Callable[..., None]], Any]:
    """An entry point under `name`, with registers capped so that so many full blocks fit.

    Where one function is compiled in several forms, `form` holds the values that tell them apart.
    """

    def compile_lazily(function: Callable[..., None]) -> Any:
        function.__name__ = name
        if SIMULATED:
            return cuda.jit(function)
        dispatcher = cuda.jit(launch_bounds=(threads, blocks_per_multiprocessor))(function)
        dispatcher.form = form
        return dispatcher

    return compile_lazily
