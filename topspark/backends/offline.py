"""Compiling a CUDA kernel, at the argument types that its launch really has. It needs no GPU."""

import re
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from importlib import metadata
from types import SimpleNamespace
from typing import Any
from unittest import mock

from topspark.backends.launch import Launch
from topspark.kernels.cache import Entry, source_folders
from topspark.kernels.cuda.compiler import cuda
from topspark.profiling.resources import assemble

_SOURCES = source_folders("cuda")
_ptx: dict[tuple[Any, tuple[int, int]], str] = {}


def compile_ptx(launch: Launch, capability: tuple[int, int]) -> str:
    """A kernel is always launched with the same types, so it is compiled once for each card."""
    if (key := (launch.kernel, capability)) not in _ptx:
        _ptx[key] = _kept(launch, capability, "ptx", lambda: _compiled(launch, capability)).decode()
    return _ptx[key]


def compile_cubin(launch: Launch, capability: tuple[int, int]) -> bytes:
    """Machine code, which unlike PTX also loads under a driver older than the compiler."""
    arch = "sm_{}{}".format(*capability)
    return _kept(
        launch, capability, "cubin", lambda: assemble(compile_ptx(launch, capability), arch)[1]
    )


def supported_capabilities() -> tuple[tuple[int, int], ...]:
    from numba.cuda.cudadrv import nvrtc

    return tuple(nvrtc.get_supported_ccs())


def _kept(launch: Launch, capability: object, kind: str, make: Callable[[], bytes]) -> bytes:
    if (form := vars(launch.kernel).get("form")) is None:  # Not ours, so its source is not watched.
        return make()
    # The folders' names count too, as the code says which file each line is from.
    key = (kind, form, launch.types(), capability, _compilers(), _SOURCES)
    entry = Entry(_SOURCES, launch.name, *key)
    if (code := entry.read()) is None:
        entry.write(code := make())
    return code


@cache
def _compilers() -> tuple[object, ...]:
    from numba.cuda.cudadrv.nvvm import NVVM

    return metadata.version("numba-cuda"), NVVM().get_version(), NVVM().get_ir_version()


def _compiled(launch: Launch, capability: tuple[int, int]) -> bytes:
    # Numba asks the driver for the card as soon as a kernel calls a device function.
    card = SimpleNamespace(compute_capability=capability)
    with (
        mock.patch("numba.cuda.dispatcher.get_current_device", return_value=card),
        _only_line_numbers(),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".*Could not find source")  # Formulas have no file.
        ptx, _ = cuda.compile_ptx(
            launch.kernel.py_func,
            launch.types(),
            cc=capability,
            lineinfo=True,
            launch_bounds=launch.kernel.targetoptions["launch_bounds"],
        )
    # Numba's name spells out every type. Profilers show this one.
    return ptx.replace(re.findall(r"\.entry\s+([$\w]+)", ptx)[0], launch.name).encode()


def _only_line_numbers() -> AbstractContextManager[Any]:
    """With line numbers, Numba also describes every variable and type, for a debugger.

    That doubles the time to compile. And NVVM can leave such a note after a branch, and then
    loses the branch's target.
    """
    from numba.cuda.debuginfo import CUDADIBuilder

    describe_signature = CUDADIBuilder._di_subroutine_type
    return mock.patch.multiple(
        CUDADIBuilder,
        mark_variable=lambda *_, **__: None,
        update_variable=lambda *_, **__: None,
        _di_subroutine_type=lambda self, line, function, _: describe_signature(
            self, line, SimpleNamespace(args=()), {}
        ),
    )
