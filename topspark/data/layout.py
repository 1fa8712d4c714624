"""What the names in a folder say about the data in it."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from topspark.data.labels import from_text
from topspark.data.source import ReadOptions, Samples, few, naming
from topspark.errors import TopSparkError

_PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
_SYSTEM_FILES = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")
_NOTES = ("readme", "license", "licence")
_PARTS = {
    "train": ("train", "training", "tra", "trn"),
    "test": ("test", "testing", "tes", "tst"),
    "val": ("val", "valid", "validation"),
}


def words_of(name: str) -> list[str]:
    """`x_train`, `XTrain`, `Xtrain` and `trainX` all hold the words x and train."""
    spaced = re.sub(
        r"(?i)(train(?:ing)?|test(?:ing)?)(?=[xy]\b)|\b([xy])(?=train|test)", r"\g<0> ", name
    )
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", spaced)]


def part_of(name: str) -> str | None:
    """The part that a name speaks of: train, test or val. The last such word decides."""
    parts = [part for word in words_of(name) for part in _PARTS if word in _PARTS[part]]
    return parts[-1] if parts else None


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in _PICTURES


def is_recording(path: Path) -> bool:
    return path.suffix.lower() == ".bin"


def _is_sample(path: Path) -> bool:
    return is_picture(path) or is_recording(path)


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith(_SYSTEM_FILES))


def innermost(folder: Path, reading: ReadOptions) -> Path:
    """The folder below any that only wrap it, as unpacking an archive leaves them."""
    classes = set(map(str, reading.like.classes)) if reading.like else set()
    while True:
        inside = [path for path in visible(folder) if not path.name.lower().startswith(_NOTES)]
        folders = [path for path in inside if path.is_dir()]
        if len(folders) != 1 or any("idx" in path.name for path in inside if path.is_file()):
            return folder
        only = folders[0]
        below = visible(only)
        is_class = only.name in classes or (
            any(map(_is_sample, below)) and not any(path.is_dir() for path in below)
        )
        is_part = only.name.lower() in chain(*_PARTS.values()) and not part_of(folder.name)
        is_beside_data = any(
            part_of(path.name) or _is_sample(path) for path in inside if path != only
        )
        if is_class or is_part or is_beside_data or folder.resolve().is_relative_to(only.resolve()):
            return folder
        folder = only


def class_files(
    given: Path, reading: ReadOptions, is_wanted: Callable[[Path], bool], kind: str
) -> tuple[list[Path], Samples]:
    """The files in a folder's subfolders, or else in itself, and all about them but values."""
    with naming(given):
        folder = innermost(given, reading)
        files = list(files_below(folder))
    wanted = list(filter(is_wanted, files))
    in_classes = [path for path in wanted if path.parent != folder]
    chosen = in_classes or wanted
    if not chosen:
        raise TopSparkError(
            f"{folder} holds no IDX files and no {kind}. Give a folder with a subfolder of "
            f"{kind} per class, or with a training and a test file, or the path of one file."
        )
    labels = from_text([path.relative_to(folder).parts[0] for path in in_classes]) or None
    skipped = sorted(str(path.relative_to(folder)) for path in set(files) - set(chosen))
    notes = (f"Skipped in {folder}, as not {kind} of a class: {few(skipped)}.",) * bool(skipped)
    names = [path.relative_to(given).as_posix() for path in chosen]
    return chosen, Samples(None, labels, str(folder), notes=notes, names=names)


def files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file in order of its path. Links are followed, but not round in a circle."""
    if (real := folder.resolve()) not in above:
        for path in visible(folder):
            yield from files_below(path, (*above, real)) if path.is_dir() else [path]
