"""How CPU code is compiled. Nothing allocates, so reference counting is switched off."""

from collections.abc import Callable
from typing import Any

from numba import njit

from ..sources import cached_on_disk

_OPTIONS = {"_nrt": False, "error_model": "numpy"}

stage = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point: cached on disk, and run without the GIL."""
    return cached_on_disk(njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS), function)
