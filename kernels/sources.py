"""Keeps Numba's disk cache honest.

Numba checks only the file that holds a cached function, so an edit to a rule in another file
would go on running the old code. A digest of all kernel sources in the name prevents that.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _digest() -> str:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def cached_on_disk(jit: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """`jit(function)`, cached beside the source or, if that is read-only, in the user's cache."""
    function.__qualname__ = f"{function.__name__}_{_digest()}"
    dispatcher = jit(function)
    with suppress(RuntimeError):  # With nowhere to write, each process compiles for itself.
        dispatcher.enable_caching()
    return dispatcher
