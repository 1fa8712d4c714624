"""What every reader hands over: values and labels as the user stored them, not yet checked."""

import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from topspark.errors import TopSparkError
from topspark.limits import MAX_DATA_BYTES, MAX_INPUTS, require_memory

_BYTES_PER_LABEL = 64  # As Python objects, with their indices.


@dataclass(frozen=True)
class Samples:
    values: Any  # (count, *image_shape), on any scale.
    labels: Any  # One per sample, or None.
    place: str  # Where they came from, for messages.
    columns: tuple[str, ...] = ()
    label_column: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """The parts of a data set, each read only when called for. Undivided data is `train`."""

    name: str
    train: Callable[[], Samples] | None
    test: Callable[[], Samples] | None = None
    builtin: bool = False


def require_inputs(inputs: int, place: object) -> None:
    if inputs > MAX_INPUTS:
        raise TopSparkError(
            f"{place} has {inputs:,} values per sample, and the limit is {MAX_INPUTS:,}. "
            "Make the samples smaller."
        )


def require_room(shape: tuple[int, ...], bytes_per_value: int, place: object) -> None:
    """Refuse an array of samples by its declared shape, before it is unpacked."""
    require_inputs(math.prod(shape[1:]), place)
    count = math.prod(shape)
    if count * bytes_per_value > MAX_DATA_BYTES:
        raise TopSparkError(
            f"{place} unpacks to {count * bytes_per_value / 2**30:,.0f} GiB, and the limit is "
            f"{MAX_DATA_BYTES // 2**30} GiB. Use fewer samples."
        )
    # Each value is held again as a byte, and once more while a test part is held out.
    needed = count * (bytes_per_value + 2) + math.prod(shape[:1]) * _BYTES_PER_LABEL
    require_memory(needed, f"Reading {place}", "Use fewer samples.")


@contextmanager
def reading(path: Path | str, *damage: type[Exception]) -> Iterator[None]:
    """Name the file when the system or a decoder gives up on it."""
    failures: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error, *damage)
    try:
        yield
    except TopSparkError:
        raise
    except PermissionError as error:
        raise TopSparkError(f"{error.filename} may not be read. Check its permissions.") from error
    except failures as error:
        cause = " ".join(str(error).split())[:120]
        raise TopSparkError(
            f"{path} is truncated or damaged ({cause}). Copy or save it again."
        ) from error


def few(items: list[Any]) -> str:
    """The start of a list, short enough for a message."""
    return ", ".join(repr(item)[:40] for item in items[:4]) + (", ..." if len(items) > 4 else "")
