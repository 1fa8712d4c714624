"""What every reader hands over: values and labels as the user stored them, not yet checked."""

import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from topspark.data.arrays import is_frame
from topspark.data.coding import Categories
from topspark.data.types import DataInfo
from topspark.errors import TopSparkError
from topspark.limits import MAX_DATA_BYTES, MAX_INPUTS, require_memory
from topspark.names import CODINGS, INVERSIONS

_BYTES_PER_LABEL = 64  # As Python objects, with their indices.


@dataclass(frozen=True)
class ReadOptions:
    """The user's choices on how data is read. What is left open follows `like`, or the data."""

    label_column: str | None = None
    coding: str = "auto"
    invert: str | None = None
    picture_shape: tuple[int, ...] | None = None  # (height, width), or (height, width, 3).
    like: DataInfo | None = None  # The data that the model learned from, once there is one.
    duration: float | None = None  # Of recordings of events, in their own unit of time.

    def __post_init__(self) -> None:
        if self.coding not in CODINGS:
            raise TopSparkError(f"coding must be {' or '.join(CODINGS)}, not {self.coding!r}.")
        if self.invert not in (None, *INVERSIONS):
            raise TopSparkError(f"invert must be {' or '.join(INVERSIONS)}, not {self.invert!r}.")
        shape = self.picture_shape and tuple(self.picture_shape)
        if shape and (len(shape) < 2 or shape[2:] not in ((), (3,)) or min(shape) < 1):
            raise TopSparkError("Give the picture shape as HEIGHTxWIDTH, with x3 for colour.")
        if self.duration is not None and not 0 < self.duration < math.inf:
            raise TopSparkError(f"duration must be above 0, not {self.duration}.")
        if (like := self.like) and (
            self.coding not in ("auto", like.coding_name)
            or shape not in (None, like.image_shape)
            or self.duration not in (None, like.duration)
        ):
            raise TopSparkError("A saved model keeps its --coding, --picture-shape and --duration.")

    @property
    def wants_spikes(self) -> bool:
        return self.like.spikes if self.like else self.coding == "spikes"


@dataclass(frozen=True)
class Samples:
    values: Any  # (count, *image_shape), on any scale. An empty cell is NaN.
    labels: Any  # One per sample, or None.
    place: str  # Where they came from, for messages.
    columns: tuple[str, ...] = ()
    label_column: str | None = None
    notes: tuple[str, ...] = ()
    names: list[str] | None = None  # Each picture's file name, or each row's id.
    categories: Categories = field(default_factory=dict)
    cell: Callable[[int, int], str] | None = None  # Where a row and a column of `values` are.

    @staticmethod
    def of(values: Any, labels: Any, place: str, reading: ReadOptions) -> "Samples":
        """Samples that the user has in memory."""
        like = reading.like
        if is_frame(values) or (like and like.coding and any(like.coding.categories)):
            from topspark.data.columns import frame_samples

            return frame_samples(values, labels, place, like)
        return Samples(values, labels, place)

    def place_of(self, mask: Any) -> str:
        """Where the first marked value is."""
        row, column = divmod(int(mask.argmax()), mask.shape[1])
        if self.cell:
            return self.cell(row, column)
        return f"{self.place}, sample {row}, value {column} (counted from 0)"


Part = Callable[[ReadOptions], Samples]


@dataclass(frozen=True)
class Source:
    """The parts of a data set, each read only when called for. Undivided data is `train`."""

    name: str
    train: Part | None
    test: Part | None = None
    builtin: bool = False
    is_table: bool = False


def require_inputs(inputs: int, place: object, way_out: str = "Make the samples smaller.") -> None:
    if inputs > MAX_INPUTS:
        raise TopSparkError(
            f"{place} has {inputs:,} values per sample, and the limit is {MAX_INPUTS:,}. {way_out}"
        )


def require_room(shape: tuple[int, ...], bytes_per_value: int, place: object) -> None:
    """Refuse an array of samples by its declared shape, before it is unpacked."""
    require_inputs(math.prod(shape[1:]), place)
    count = math.prod(shape)
    # Each value is held again as a byte, and once more while a test part is held out.
    require_bytes(
        count * bytes_per_value, place, 2 * count + math.prod(shape[:1]) * _BYTES_PER_LABEL
    )


def require_bytes(unpacked: int, place: object, beside: int = 0) -> None:
    if unpacked > MAX_DATA_BYTES:
        raise TopSparkError(
            f"{place} unpacks to {unpacked / 2**30:,.0f} GiB, and the limit is "
            f"{MAX_DATA_BYTES // 2**30} GiB. Use fewer samples."
        )
    require_memory(unpacked + beside, f"Reading {place}", "Use fewer samples.")


@contextmanager
def naming(path: Path | str, *damage: type[Exception]) -> Iterator[None]:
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
