"""The one guard on output files: nothing of the user's is replaced, and nothing half written."""

import os
import re
import shutil
import stat
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from topspark.errors import TopSparkError

_HEAD_BYTES = 4096


class Kind(NamedTuple):
    """What a writer makes, and how it knows an earlier output, which it may replace."""

    name: str  # With its article: "a TopSpark model".
    recognises: Callable[[Path], bool]

    @classmethod
    def starting(cls, name: str, pattern: bytes) -> Self:
        """Files whose first bytes match a regular expression, in which `.` is any byte."""

        def recognises(path: Path) -> bool:
            with path.open("rb") as file:
                return bool(re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL))

        return cls(name, recognises)


def resolved(path: str | Path) -> Path:
    """Where a path really leads, with `~` and links followed."""
    return Path(os.path.realpath(_expanded(path)))


def is_stream(path: str | Path) -> bool:
    """Whether output goes into the path and cannot replace it: a pipe, a terminal, /dev/stdout."""
    try:
        status = _expanded(path).stat()
    except OSError:
        return False
    is_special = stat.S_ISFIFO(status.st_mode) or stat.S_ISCHR(status.st_mode)
    return is_special or standard_descriptor(path) is not None


def standard_descriptor(path: str | Path) -> int | None:
    """1 or 2 if the path is where standard output or standard error goes."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(_expanded(path).stat(), os.fstat(descriptor)):
                return descriptor
    return None


def require_writable(
    path: str | Path, kind: Kind, inputs: Iterable[str | Path | None] = ()
) -> None:
    """Fail now, not after the work, if `path` is one of the job's inputs or may not be written."""
    for source in filter(None, inputs):
        with suppress(OSError):  # A data set's name is no file, and the output may not be one yet.
            if _expanded(source).is_file() and _expanded(source).samefile(_expanded(path)):
                raise TopSparkError(f"That would overwrite the input {path}. Choose another name.")
    if not is_stream(path):
        _new_scratch(path, kind).unlink()
    elif not os.access(_expanded(path), os.W_OK) and not standard_descriptor(path):
        raise TopSparkError(f"{path} is read-only. Choose another name.")


@contextmanager
def replacing(path: str | Path, kind: Kind) -> Iterator[Path]:
    """Yield a scratch file that becomes `path`, in one step, if the block succeeds."""
    if is_stream(path):
        with tempfile.TemporaryDirectory() as folder:  # Some writers seek, and a pipe cannot.
            yield (scratch := Path(folder, "output"))
            with scratch.open("rb") as written, _open_stream(_expanded(path)) as stream:
                shutil.copyfileobj(written, stream)
        return
    scratch, target = _new_scratch(path, kind), resolved(path)  # A link stays a link.
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        with suppress(OSError):  # There may be no earlier file, or no permissions on this disk.
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _new_scratch(path: str | Path, kind: Kind) -> Path:
    """An empty file beside `path`, if it may be replaced. Only making one shows that we can."""
    target = resolved(path)
    try:
        with suppress(FileNotFoundError):
            status = target.stat()
            if stat.S_ISDIR(status.st_mode):
                raise TopSparkError(f"{path} is a folder. Give the name of a file.")
            if not stat.S_ISREG(status.st_mode) or (status.st_size and not kind.recognises(target)):
                raise TopSparkError(
                    f"{path} exists and is not {kind.name}, so TopSpark will not overwrite it. "
                    "Choose another name, or move it away."
                )
            if not os.access(target, os.W_OK):
                raise TopSparkError(f"{path} is read-only. Choose another name.")
        if not target.parent.is_dir():
            raise TopSparkError(f"The folder {target.parent} does not exist. Create it first.")
        scratch = target.with_name(f".{uuid.uuid4().hex}.tmp")
        scratch.touch(exist_ok=False)
    except OSError as error:
        raise TopSparkError(
            f"{path} cannot be written ({error.strerror}). Choose another place."
        ) from error
    return scratch


def _expanded(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path's own raises on "~draft.csv".


def _open_stream(path: Path) -> BinaryIO:
    if (descriptor := standard_descriptor(path)) is None:
        return path.open("wb")
    # Opening it anew would start a redirected file over, and lose what was printed before.
    sys.stdout.flush()
    return os.fdopen(descriptor, "wb", closefd=False)
