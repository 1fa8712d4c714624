"""Keeps Numba's disk cache honest.

Numba checks only the file that holds a cached function, so an edit to a rule in another file
would go on running the old code. A digest of all kernel sources in the name prevents that.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _digest() -> str:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def tied_to_sources(function: Callable[..., Any]) -> Callable[..., Any]:
    function.__qualname__ = f"{function.__name__}_{_digest()}"
    return function
