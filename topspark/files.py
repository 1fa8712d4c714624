"""Writing output files so that a failure or a kill never damages an existing one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from topspark.errors import TopSparkError


def require_writable(path: Path) -> None:
    """Fail now, not after the work, if `path` cannot be written."""
    if path.is_dir():
        raise TopSparkError(f"{path} is a folder. Give the name of a file.")
    if not path.parent.is_dir():
        raise TopSparkError(f"The folder {path.parent} does not exist. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise TopSparkError(f"The folder {path.parent} is read-only. Choose another.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path`, in one step, if the block succeeds."""
    require_writable(path)
    path = path.resolve()  # Write through a link, and keep the link.
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
