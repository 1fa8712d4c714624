"""How CPU code is compiled. Nothing allocates, so reference counting is switched off."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from ..cache import Entry, source_folders

_SOURCES = source_folders("cpu")
OPTIONS = {"_nrt": False, "error_model": "numpy"}


class _UserCache(caching.NullCache):
    """What a Numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, folders: tuple[Path, ...], name: str, key: object) -> None:
        self._folders, self._name, self._key = folders, name, key

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Loading needs no more of the slow `context.refresh()`.
        code = self._entry(signature, context.codegen()).read()
        return code and compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        self._entry(signature, result.codegen).write(serialize.dumps(result._reduce()))

    def _entry(self, signature: Any, codegen: Any) -> Entry:
        return Entry(self._folders, self._name, self._key, signature, codegen.magic_tuple())


def kernel(
    function: Callable[..., Any], key: object = None, folders: tuple[Path, ...] = _SOURCES
) -> Any:
    """An entry point: cached on disk, and run without the GIL.

    Where one function is compiled in several forms, `key` holds the values that tell them apart.
    """
    dispatcher = njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(function)
    dispatcher._cache = _UserCache(folders, function.__name__, key)
    return dispatcher
