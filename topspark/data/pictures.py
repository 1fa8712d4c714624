"""Image files, alone or in a folder with a subfolder per class."""

import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from topspark.data.labels import from_text
from topspark.data.source import Samples, Source, few, reading, require_inputs, require_room
from topspark.errors import TopSparkError

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
# Pillow goes by content, not by name, and hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_TRAIN_FOLDERS = ("train", "training")
_TEST_FOLDERS = ("test", "testing", "val", "valid", "validation")
_SYSTEM_FILES = (".", "__MACOSX", "Thumbs.db", "desktop.ini")
_16_BIT_PER_8_BIT = 257


def open_picture_folder(folder: Path) -> Source:
    inside = {path.name.lower(): path for path in _visible(folder) if path.is_dir()}
    train, test = (
        next((partial(_read_folder, inside[name]) for name in names if name in inside), None)
        for names in (_TRAIN_FOLDERS, _TEST_FOLDERS)
    )
    # Among other names, "train" is a class: the kind that runs on rails.
    if (inside and inside.keys() <= {*_TRAIN_FOLDERS, *_TEST_FOLDERS}) or (train and test):
        return Source(folder.resolve().name, train, test)
    return Source(folder.resolve().name, partial(_read_folder, folder))


def read_picture(path: Path) -> Samples:
    return Samples(_read_file(path)[None], None, str(path))


def grey_values(picture: Image.Image, place: object) -> NDArray[Any]:
    """Brightness from 0 to 255, as bytes unless the picture has finer steps."""
    require_inputs(picture.width * picture.height, place)
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I"):
        return np.asarray(picture, np.float32) / _16_BIT_PER_8_BIT
    if picture.mode == "F":
        return np.asarray(picture)
    if picture.has_transparency_data:
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    return np.asarray(picture.convert("L"))


def stack(pictures: Iterable[tuple[object, NDArray[Any]]], count: int, place: object) -> Any:
    """One array of `count` pictures of one size, each given with its name."""
    values = None
    for index, (name, picture) in enumerate(pictures):
        if values is None:
            first_name = name
            require_room((count, *picture.shape), picture.itemsize, place)
            values = np.zeros((count, *picture.shape), picture.dtype)
        if picture.shape != values.shape[1:]:
            raise TopSparkError(
                f"{name} is {picture.shape[0]}x{picture.shape[1]} pixels, but {first_name} is "
                f"{values.shape[1]}x{values.shape[2]}. Resize the pictures to one size."
            )
        if picture.itemsize > values.itemsize:
            require_room(values.shape, picture.itemsize, place)
            values = values.astype(picture.dtype)
        values[index] = picture
    return values


def _read_folder(folder: Path) -> Samples:
    with reading(folder):
        files = _files_below(folder)
    pictures = [path for path in files if path.suffix.lower() in SUFFIXES]
    in_classes = [path for path in pictures if path.parent != folder]
    chosen = in_classes or pictures
    if not chosen:
        raise TopSparkError(
            f"{folder} holds no IDX files and no pictures. Give a folder with a subfolder of "
            "pictures per class, or the path of a .csv or .npz file."
        )
    labels = from_text([path.relative_to(folder).parts[0] for path in in_classes]) or None
    notes: tuple[str, ...] = ()
    if skipped := sorted(str(path.relative_to(folder)) for path in set(files) - set(chosen)):
        notes = (f"Skipped in {folder}, as not pictures of a class: {few(skipped)}.",)
    values = stack(((path, _read_file(path)) for path in chosen), len(chosen), folder)
    return Samples(values, labels, str(folder), notes=notes)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith(_SYSTEM_FILES))


def _files_below(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Every file in order of its path. Links are followed, but not round in a circle."""
    if (real := folder.resolve()) in above:
        return []
    return [
        file
        for path in _visible(folder)
        for file in (_files_below(path, (*above, real)) if path.is_dir() else [path])
    ]


def _read_file(path: Path) -> NDArray[Any]:
    with (
        reading(path, ValueError, SyntaxError),  # Pillow's words for a broken file.
        warnings.catch_warnings(action="ignore"),  # Of sizes and metadata; our limits are lower.
    ):
        try:
            picture = Image.open(path, formats=_FORMATS)
        except Image.DecompressionBombError as error:
            raise TopSparkError(f"{path} has far too many pixels. Make it smaller.") from error
        with picture:
            if getattr(picture, "is_animated", False):
                raise TopSparkError(f"{path} holds several frames. Save each as its own file.")
            return grey_values(picture, path)
