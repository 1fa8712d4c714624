"""Compiled code, kept in the user's cache folder.

Numba's own cache does not serve. It writes beside the source, where an uninstall leaves it behind;
it misses an edit to a rule in another file; and all forms of a function share one index, which has
no lock. Here each entry is one file, named by all that went into it, and carries a checksum.
"""

import hashlib
import os
import sys
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
import numpy as np
import platformdirs

_CHECKSUM_BYTES = 32
_UNUSED_SECONDS = 30 * 24 * 3600


def cache_folder() -> Path:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen, "topspark") if chosen else platformdirs.user_cache_path("topspark")


@cache
def _digest(folders: tuple[Path, ...]) -> str:
    files = [file for folder in folders for file in sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def source_folders(target: str) -> tuple[Path, ...]:
    """Of the rules, and of the `cpu` or `cuda` kernels."""
    here = Path(__file__).parent
    return here, *sorted({file.parent for file in (here / target).rglob("*.py")})


class Entry:
    """The place of one piece of code. It is made from the source in `folders`, and from `key`."""

    def __init__(self, folders: tuple[Path, ...], name: str, *key: object) -> None:
        made_from = (_digest(folders), sys.version, numba.__version__, np.__version__, key)
        digest = hashlib.sha256(repr(made_from).encode()).hexdigest()[:32]
        self.path = cache_folder() / f"{name}-{digest}.code"

    def read(self) -> bytes | None:
        """None if it is missing or damaged: either way it is compiled again."""
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            self.path.touch()
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return code if checksum == self._checksum(code) else None

    def write(self, code: bytes) -> None:
        """With nowhere to write, each process compiles for itself."""
        folder = self.path.parent
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            scratch = folder / f"{uuid.uuid4().hex}.code"
            scratch.write_bytes(self._checksum(code) + code)
            scratch.replace(self.path)
            for other in folder.glob("*.code"):
                if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                    other.unlink()

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self.path.name.encode() + code).digest()
