"""Folders of IDX files, the format of MNIST, gzipped or not."""

import gzip
import math
import re
import struct
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topspark.data.source import Part, ReadOptions, Samples, Source, few, naming, require_room
from topspark.errors import TopSparkError

# Also takes `train-images.idx3-ubyte` and `emnist-digits-test-images-idx3-ubyte.gz`.
_FILE_NAME = re.compile(
    r"(?!\.)(?:.*?(?P<part>train|t10k|test))?.*?(?P<kind>images|labels)[-._]idx\d(?:-\w+)?(?:\.gz)?",
    re.IGNORECASE,
)
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_BYTES_AT_ONCE = 2**22


def open_idx_folder(folder: Path) -> Source | None:
    """The folder's parts, or None if it holds no IDX images."""
    files: dict[tuple[str, str], Path] = {}
    for path in sorted(folder.iterdir()):
        if path.is_file() and (match := _FILE_NAME.fullmatch(path.name)):
            part = "train" if (match["part"] or "train").lower() == "train" else "test"
            chosen = files.setdefault((part, match["kind"].lower()), path)
            # torchvision keeps each file beside its own archive; the unpacked one sorts first.
            if path.name.removesuffix(".gz") != chosen.name.removesuffix(".gz"):
                raise TopSparkError(
                    f"{folder} holds more than one data set ({few([chosen.name, path.name])}). "
                    "Give each its own folder."
                )

    def reader(part: str) -> Part | None:
        images, labels = files.get((part, "images")), files.get((part, "labels"))
        if labels and not images:
            return partial(_refuse_lone_labels, labels)
        return partial(read_idx_pair, images, labels) if images else None

    return Source(folder.resolve().name, reader("train"), reader("test")) if files else None


def read_idx_pair(images: Path, labels: Path | None, reading: ReadOptions) -> Samples:
    values = _read_array(images)
    if "emnist" in re.split(r"[^a-z]", images.name.lower()) and values.ndim == 3:
        values = emnist_upright(values, images.resolve().parent.name, reading)
    return Samples(values, _read_array(labels) if labels else None, str(images))


def emnist_upright(values: NDArray[Any], name: str, reading: ReadOptions) -> NDArray[Any]:
    """EMNIST is stored transposed. It stays so only for an old model that learned it that way."""
    like = reading.like
    if like and not like.upright and (like.name == name or "emnist" in like.name.lower()):
        return values
    return values.swapaxes(1, 2)


def _refuse_lone_labels(labels: Path, reading: ReadOptions) -> Samples:
    raise TopSparkError(f"{labels} has no images file beside it. Add that file.")


def _read_array(path: Path) -> NDArray[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with naming(path, struct.error), opener(path, "rb") as file:
        zero, type_code, rank = struct.unpack(">HBB", file.read(4))
        if zero != 0 or type_code not in _DTYPES or not 1 <= rank <= 4:
            raise TopSparkError(
                f"{path} is not an IDX file. If it is gzipped, end its name in .gz."
            )
        shape = struct.unpack(f">{rank}I", file.read(4 * rank))
        dtype = np.dtype(_DTYPES[type_code])
        require_room(shape, dtype.itemsize, path)
        buffer = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
        filled = 0
        # In pieces, because gzip would hold a second copy of whatever one call asks for.
        while count := file.readinto(buffer[filled : filled + _BYTES_AT_ONCE]):
            filled += count
        if filled < len(buffer):
            raise EOFError(f"it ends after {filled:,} of {len(buffer):,} bytes of data")
        if file.read(1):
            raise OSError(f"it goes on after the {shape[0]:,} samples that its header states")
    return buffer.view(dtype).reshape(shape)
