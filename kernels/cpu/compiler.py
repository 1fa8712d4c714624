"""How CPU code is compiled. Nothing allocates, so reference counting is switched off."""

from collections.abc import Callable
from typing import Any

from numba import njit

from ..sources import tied_to_sources

_OPTIONS = {"_nrt": False, "error_model": "numpy"}

stage = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point: cached on disk, and run without the GIL."""
    return njit(cache=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(
        tied_to_sources(function)
    )
