"""Choosing the reader for a name or a path. Each is imported only when needed, to start fast."""

import os
import re
from functools import partial
from pathlib import Path

from topspark.data.idx import open_idx_folder
from topspark.data.named import BUILTIN, data_folder, open_builtin
from topspark.data.source import Source, reading
from topspark.data.types import DataInfo
from topspark.errors import TopSparkError

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SET_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]*")


def open_source(
    source: str | Path, data_dir: Path | None, label_column: str | None, info: DataInfo | None
) -> Source:
    """`info` is the model's when the data is for testing it, and None for training."""
    name = str(source)
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for "~draft.csv")
    with reading(path):
        if path.suffix.lower() in _TABLE_SUFFIXES and path.is_file():
            from topspark.data.table import read_table

            return Source(path.name, partial(read_table, path, label_column, info))
        if source in BUILTIN or not name or not path.exists():
            opened = _open_named(name, data_dir)
        else:
            opened = _open_folder(path) if path.is_dir() else _open_file(path)
    if label_column:
        raise TopSparkError(f"--label-column is for CSV files, and {name} is none. Leave it out.")
    return opened


def _open_named(name: str, data_dir: Path | None) -> Source:
    if name.lower() in BUILTIN:
        return open_builtin(name.lower(), data_dir)
    if _SET_NAME.fullmatch(name):
        from topspark.data.torchvision_sets import open_torchvision_set

        if opened := open_torchvision_set(name, data_folder(data_dir)):
            return opened
    raise TopSparkError(
        f"There is no file, folder or data set {name!r}. Give a path, one of "
        f"{', '.join(BUILTIN)}, or the name of a torchvision set."
    )


def _open_folder(folder: Path) -> Source:
    if opened := open_idx_folder(folder):
        return opened
    from topspark.data.pictures import open_picture_folder

    return open_picture_folder(folder)


def _open_file(path: Path) -> Source:
    from topspark.data import npz, pictures

    suffix = path.suffix.lower()
    if suffix == ".npz":
        return npz.open_npz(path)
    if suffix == ".npy":
        return Source(path.name, partial(npz.read_npy, path))
    if suffix in pictures.SUFFIXES:
        return Source(path.name, partial(pictures.read_picture, path))
    raise TopSparkError(
        f"{path} is not a kind of file that TopSpark reads. Give a .csv, .npz or picture file, "
        "or a folder of IDX files or pictures."
    )
