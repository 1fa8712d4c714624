"""NumPy's .npz and .npy files, read without pickle."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from topspark.data.source import Samples, Source, few, reading, require_room
from topspark.errors import TopSparkError

# zipfile raises RuntimeError for a password or an unknown compression.
_DAMAGE = (zipfile.BadZipFile, ValueError, RuntimeError, TokenError)


def open_npz(path: Path) -> Source:
    with reading(path, *_DAMAGE), zipfile.ZipFile(path) as archive:
        members = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}

    def reader(part: str) -> Callable[[], Samples] | None:
        x, y = members.get(f"x{part}"), members.get(f"y{part}")
        if y and not x:
            raise TopSparkError(f"{path} has y{part} but no x{part}. Add that array.")
        return partial(_read_pair, path, x, y) if x else None

    source = Source(path.name, reader("_train") or reader(""), reader("_test"))
    if not source.train and not source.test:
        raise TopSparkError(
            f"{path} holds the arrays [{few(list(members))}]. "
            "Name them x and y, or x_train, y_train, x_test and y_test."
        )
    return source


def read_npy(path: Path) -> Samples:
    with reading(path, *_DAMAGE), path.open("rb") as file:
        return Samples(_read_array(file, str(path)), None, str(path))


def _read_pair(path: Path, x: str, y: str | None) -> Samples:
    def place(member: str) -> str:
        return f"{member.removesuffix('.npy')} in {path}"

    def read(member: str) -> NDArray[Any]:
        with reading(path, *_DAMAGE), zipfile.ZipFile(path) as zipped, zipped.open(member) as file:
            return _read_array(file, place(member))

    return Samples(read(x), read(y) if y else None, place(x))


def _read_array(file: IO[bytes], place: str) -> NDArray[Any]:
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise TopSparkError(
            f"{place} holds pickled objects, which could run code. Save it again with "
            ".astype(str) for words or .astype(float) for numbers."
        )
    require_room(shape, dtype.itemsize, place)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
