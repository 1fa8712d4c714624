"""Choosing the reader for a name or a path. Each is imported only when needed, to start fast."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from topspark.data import nmnist, npz
from topspark.data.idx import open_idx_folder
from topspark.data.layout import (
    files_below,
    innermost,
    is_picture,
    is_recording,
    part_of,
    visible,
    words_of,
)
from topspark.data.named import BUILTIN, data_folder, open_builtin
from topspark.data.source import Part, ReadOptions, Source, few, naming
from topspark.errors import TopSparkError

_SET_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]*")


def open_source(source: str | Path, data_dir: Path | None, reading: ReadOptions) -> Source:
    name = str(source)
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for "~draft.csv")
    with naming(path):
        if source in BUILTIN or not name or not path.exists():
            opened = _open_named(name, data_dir)
        else:
            opened = _open_folder(path, reading) if path.is_dir() else _open_file(path, reading)
    if reading.label_column and not opened.is_table:
        raise TopSparkError(f"--label-column is for tables, and {name} is none. Leave it out.")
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


def _open_folder(given: Path, reading: ReadOptions) -> Source:
    folder, name = innermost(given, reading), given.resolve().name
    if opened := open_idx_folder(folder):
        return opened
    inside = visible(folder)
    folders = [path for path in inside if path.is_dir()]
    # A folder is a part only if its name ends in one: `seg_train` is, `train station` is not.
    parts = [path for path in folders if part_of("".join(words_of(path.name)[-1:]))]
    kinds = {part_of(path.name) for path in parts}
    # Among other names, "train" is a class: the kind that runs on rails.
    is_plain = all(len(words_of(path.name)) == 1 for path in parts)
    if ("train" in kinds and len(kinds) > 1) or (parts == folders and is_plain and parts):
        return Source(name, *_divided(parts, folder, _class_folders))
    if any(map(is_picture, files_below(folder))):
        return Source(name, _pictures(given))
    if arrays := [path for path in inside if path.suffix.lower() in npz.SUFFIXES]:
        return npz.open_arrays(name, arrays)
    files = [path for path in inside if path.is_file() and not is_recording(path)]
    train, test = _divided(files, folder, _table)
    if train or test:
        return Source(name, train, test, is_table=True)
    return Source(name, _class_folders(given))


def _divided(
    paths: list[Path], folder: Path, opened: Callable[[Path], Part]
) -> tuple[Part | None, Part | None]:
    """The one for training and the one for testing, or for validation if none is for testing."""

    def only(part: str) -> Part | None:
        found = [path for path in paths if part_of(path.name) == part]
        found = [path for path in found if path.name.lower() == part] or found
        if len(found) > 1:
            raise TopSparkError(
                f"{folder} has more than one {part} part ({few([path.name for path in found])}). "
                "Keep one there, with the labels in it."
            )
        return opened(found[0]) if found else None

    return only("train"), only("test") or only("val")


def _open_file(path: Path, reading: ReadOptions) -> Source:
    if is_recording(path) and reading.wants_spikes:
        return Source(path.name, partial(nmnist.read_recording, path))
    if path.suffix.lower() in npz.SUFFIXES:
        return npz.open_arrays(path.name, [path])
    if is_picture(path):
        from topspark.data.pictures import read_picture

        return Source(path.name, partial(read_picture, path))
    if not path.is_file():
        raise TopSparkError(f"{path} is a pipe or a device. Save the data as a file first.")
    return Source(path.name, _table(path), is_table=True)


def _class_folders(folder: Path) -> Part:
    """Of pictures, or else of recordings."""
    if any(map(is_picture, files_below(folder))) or not any(map(is_recording, files_below(folder))):
        return _pictures(folder)
    return partial(nmnist.read_recording_folder, folder)


def _pictures(folder: Path) -> Part:
    from topspark.data.pictures import read_picture_folder

    return partial(read_picture_folder, folder)


def _table(path: Path) -> Part:
    from topspark.data.table import read_table

    return partial(read_table, path)
