"""What the names in a folder say about the data in it."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from topspark.data.source import Reading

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


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith(_SYSTEM_FILES))


def innermost(folder: Path, reading: Reading) -> Path:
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
            any(map(is_picture, below)) and not any(path.is_dir() for path in below)
        )
        is_part = only.name.lower() in chain(*_PARTS.values()) and not part_of(folder.name)
        is_beside_data = any(
            part_of(path.name) or is_picture(path) for path in inside if path != only
        )
        if is_class or is_part or is_beside_data or folder.resolve().is_relative_to(only.resolve()):
            return folder
        folder = only


def files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file in order of its path. Links are followed, but not round in a circle."""
    if (real := folder.resolve()) not in above:
        for path in visible(folder):
            yield from files_below(path, (*above, real)) if path.is_dir() else [path]
