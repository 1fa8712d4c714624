"""Files of named arrays: NumPy's .npz and .npy, read without pickle, and MATLAB's .mat."""

import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from topspark.data.layout import part_of, words_of
from topspark.data.source import (
    Part,
    ReadOptions,
    Samples,
    Source,
    few,
    naming,
    require_bytes,
    require_room,
)
from topspark.errors import TopSparkError

SUFFIXES = (".npz", ".npy", ".mat")
# zipfile raises RuntimeError for a password or an unknown compression.
_DAMAGE = (zipfile.BadZipFile, ValueError, RuntimeError, TokenError)
_ROLES = {
    "x": ("x", "images", "imgs", "data", "features", "fea"),
    "y": ("y", "labels", "label", "targets", "target", "gnd"),
}


@dataclass(frozen=True)
class _Stored:
    name: str  # What tells its part and its role.
    place: str
    read: Callable[[], NDArray[Any]]
    is_matlab: bool = False


def open_arrays(name: str, paths: list[Path]) -> Source:
    """The arrays of one file, or of a folder's files, sorted into parts by their names."""
    arrays = [array for path in paths for array in _arrays_in(path, named=len(paths) > 1)]
    if len(paths) == 1 and paths[0].suffix.lower() == ".npy":
        return Source(name, partial(_read_pair, arrays[0], None))

    def find(part: str | None, role: str) -> _Stored | None:
        found = [a for a in arrays if (part_of(a.name), _role_of(a.name)) == (part, role)]
        # x_train is preferred to a longer name, such as x_train_raw.
        found = [a for a in found if a.name.lower() in (role, f"{role}_{part}")] or found
        if len(found) > 1:
            raise TopSparkError(
                f"{name} holds both {found[0].place} and {found[1].place}. Keep only one."
            )
        return found[0] if found else None

    def reader(part: str | None) -> Part | None:
        x, y = find(part, "x"), find(part, "y")
        if y and not x:
            missing = f"x_{part}" if part else "x"
            raise TopSparkError(f"There is {y.place} but no {missing}. Add that array.")
        return partial(_read_pair, x, y) if x else None

    if not any(_role_of(array.name) for array in arrays):
        raise TopSparkError(
            f"{name} holds the arrays [{few([array.name for array in arrays])}]. "
            "Name them x and y, or x_train, y_train, x_test and y_test."
        )
    if train := reader("train"):
        return Source(name, train, reader("test") or reader("val"))
    return Source(name, reader(None), reader("test"))


def _role_of(name: str) -> str | None:
    """The last word that names a role decides, as in `data-train-labels`."""
    roles = [role for word in words_of(name) for role in _ROLES if word in _ROLES[role]]
    return roles[-1] if roles else None


def _read_pair(x: _Stored, y: _Stored | None, reading: ReadOptions) -> Samples:
    values, labels = x.read(), y.read() if y else None
    if x.is_matlab and labels is not None:
        # MATLAB has no vectors, and often keeps a sample in each column or each page.
        labels = labels.squeeze()
        if labels.ndim == 2 and labels.shape[1] == values.shape[-1] > len(labels):
            labels = labels.T
        if labels.ndim and len(values) != len(labels) == values.shape[-1]:
            values = np.moveaxis(values, -1, 0)
    return Samples(values, labels, x.place)


def _arrays_in(path: Path, *, named: bool) -> list[_Stored]:
    """With `named`, the name of the file counts as a part of each array's."""
    suffix, prefix = path.suffix.lower(), f"{path.stem} " * named
    if suffix == ".npy":
        return [_Stored(path.stem, str(path), partial(_read_npy, path))]
    if suffix == ".mat":
        return [
            _Stored(prefix + key, f"{key} in {path}", partial(_read_mat, path, key, shape), True)
            for key, shape, _ in _matlab(path, "whosmat")
        ]
    with naming(path, *_DAMAGE), zipfile.ZipFile(path) as archive:
        keys = {member.removesuffix(".npy"): member for member in archive.namelist()}
    return [
        _Stored(prefix + key, f"{key} in {path}", partial(_read_member, path, member))
        for key, member in keys.items()
    ]


def _matlab(path: Path, function: str, **options: Any) -> Any:
    import scipy.io

    with naming(path, ValueError, TypeError, IndexError, scipy.io.matlab.MatReadError):
        try:
            return getattr(scipy.io, function)(str(path), **options)
        except NotImplementedError as error:
            raise TopSparkError(f"{path} is in MATLAB's format 7.3. Save it with -v7.") from error


def _read_mat(path: Path, key: str, shape: tuple[int, ...]) -> NDArray[Any]:
    require_bytes(8 * math.prod(shape), f"{key} in {path}")
    array = _matlab(path, "loadmat", variable_names=[key])[key]
    if array.dtype.kind in "OU":  # Words: a cell array, or rows of characters padded with spaces.
        return np.array(["".join(map(str, np.ravel(cell))).strip() for cell in array.ravel()])
    return array.toarray() if hasattr(array, "toarray") else array


def _read_npy(path: Path) -> NDArray[Any]:
    with naming(path, *_DAMAGE), path.open("rb") as file:
        return _read_array(file, str(path))


def _read_member(path: Path, member: str) -> NDArray[Any]:
    with naming(path, *_DAMAGE), zipfile.ZipFile(path) as zipped, zipped.open(member) as file:
        return _read_array(file, f"{member.removesuffix('.npy')} in {path}")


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
