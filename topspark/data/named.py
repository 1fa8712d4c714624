"""Data sets known by name: the bundled sample, and those that torchvision can download."""

import os
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import platformdirs

from topspark.data.idx import read_idx_pair
from topspark.data.source import ReadOptions, Samples, Source
from topspark.errors import TopSparkError, import_extra

SAMPLE = "mnist-sample"
_TORCHVISION_NAMES = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST"}
BUILTIN = (SAMPLE, *_TORCHVISION_NAMES)


def data_folder(data_dir: Path | None) -> Path:
    chosen = data_dir or os.environ.get("TOPSPARK_DATA") or platformdirs.user_data_dir("topspark")
    return Path(chosen).expanduser()


def open_builtin(name: str, data_dir: Path | None) -> Source:
    read = partial(_read_builtin, name, data_folder(data_dir))
    return Source(name, partial(read, "train"), partial(read, "t10k"), builtin=True)


def _read_builtin(name: str, root: Path, part: str, reading: ReadOptions) -> Samples:
    if name == SAMPLE:
        folders = [Path(__file__).parent / SAMPLE]
    else:
        folders = [root / name, root / _TORCHVISION_NAMES[name] / "raw"]
    files = _find_files(folders, part)
    cause: object = "Install or download it again."
    if files is None and name != SAMPLE:
        try:
            datasets = import_extra("torchvision.datasets", "torch", "Downloading")
            download(getattr(datasets, _TORCHVISION_NAMES[name]), root)
            files = _find_files(folders, part)
        except TopSparkError as error:
            cause = error
    if files is None:
        raise TopSparkError(
            f"{name} was not found. {cause}\nOr put train-images-idx3-ubyte.gz, "
            "train-labels-idx1-ubyte.gz, t10k-images-idx3-ubyte.gz and t10k-labels-idx1-ubyte.gz "
            f"in {folders[0]} (--data-dir or TOPSPARK_DATA moves {root})."
        )
    return read_idx_pair(files[0], files[1], reading)


def _find_files(folders: list[Path], part: str) -> list[Path] | None:
    for folder in folders:
        found = [
            next((path for path in (folder / name, folder / f"{name}.gz") if path.is_file()), None)
            for name in (f"{part}-images-idx3-ubyte", f"{part}-labels-idx1-ubyte")
        ]
        if None not in found:
            return [path for path in found if path]
    return None


def download(dataset_class: Any, root: Path, **part: object) -> Any:
    """A torchvision data set, fetched into `root` unless it is there already."""
    try:
        with redirect_stdout(sys.stderr):  # Standard output is kept for results.
            return dataset_class(str(root), download=True, **part)
    except (OSError, RuntimeError, EOFError) as error:
        cause = " ".join(str(error).split())[:120]
        raise TopSparkError(
            f"The download into {root} failed ({cause}). Check the network and try again."
        ) from error
