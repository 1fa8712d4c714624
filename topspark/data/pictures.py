"""Image files, alone or in a folder with a subfolder per class."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from topspark.data.ink import as_pictures
from topspark.data.layout import class_files, is_picture
from topspark.data.source import ReadOptions, Samples, naming, require_room
from topspark.errors import TopSparkError
from topspark.limits import MAX_INPUTS

# Pillow goes by content, not by name, and hands some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_16_BIT_PER_8_BIT = 257
_DARK_INK = 100
_SHRUNK_SIDE = 64  # For pictures that are over the limit, or large and of no one size.

Opener = Callable[[Any], AbstractContextManager[Image.Image]]


def read_picture(path: Path, reading: ReadOptions) -> Samples:
    values, notes = stack([path], _opened, path, reading)
    return Samples(values, None, str(path), notes=notes, names=[path.name])


def read_picture_folder(given: Path, reading: ReadOptions) -> Samples:
    paths, samples = class_files(given, reading, is_picture, "pictures")
    values, notes = stack(paths, _opened, samples.place, reading)
    return replace(samples, values=values, notes=notes + samples.notes)


def stack(
    keys: Sequence[Any], opened: Opener, place: object, reading: ReadOptions
) -> tuple[NDArray[Any], tuple[str, ...]]:
    """One array of all the pictures, from 0 to 255, and a note if any were resized."""
    like = reading.like
    if reading.wants_spikes:
        raise TopSparkError(f"{place} holds pictures, and spikes are due. Give recordings.")
    if like and like.picture_shape:
        shape = like.image_shape
    else:
        shape = reading.picture_shape or _suited_shape(keys, opened, colour=not like)
    require_room((len(keys), *shape), 1, place)
    values, resized = np.zeros((len(keys), *shape), np.uint8), 0

    def slots() -> NDArray[Any]:
        pictures = as_pictures(values, shape)
        return values.reshape(len(keys), *shape[:2], -1) if pictures is None else pictures

    height, width, channels = slots().shape[1:]
    for index, key in enumerate(keys):
        with opened(key) as picture:
            resized += _size(picture) != (height, width)
            pixels = _pixels(picture, height, width, colour=channels == 3)
        if pixels.itemsize > values.itemsize:
            require_room(values.shape, pixels.itemsize, place)
            values = values.astype(pixels.dtype)
        slots()[index] = pixels.reshape(height, width, -1)
    note = f"{resized:,} of {len(keys):,} pictures in {place} were resized to {height}x{width}."
    return values, (note,) * bool(resized)


def _suited_shape(keys: Sequence[Any], opened: Opener, *, colour: bool) -> tuple[int, ...]:
    """The commonest size, with three channels if `colour` is allowed and any picture has some."""
    sizes: Counter[tuple[int, int]] = Counter()
    channels = 1
    for key in keys:
        with opened(key) as picture:
            sizes[_size(picture)] += 1
            if colour and channels == 1 and Image.getmodebase(picture.mode) != "L":
                pixels = np.asarray(_opaque(picture).convert("RGB"))
                channels = 3 if (pixels != pixels[..., :1]).any() else 1
    size, count = sizes.most_common(1)[0]
    if size[0] * size[1] * channels > MAX_INPUTS or 2 * count < len(keys):
        factor = min(1, _SHRUNK_SIDE / max(size))
        size = (max(1, round(size[0] * factor)), max(1, round(size[1] * factor)))
    return (*size, 3) if channels == 3 else size


def _size(picture: Image.Image) -> tuple[int, int]:
    """Height and width once upright, without decoding."""
    # Not the picture's own getexif, which for a PNG decodes it all.
    is_turned = Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
    return picture.size if is_turned else (picture.height, picture.width)


def _pixels(picture: Image.Image, height: int, width: int, *, colour: bool) -> NDArray[Any]:
    """From 0 to 255, as bytes unless the picture has finer steps."""
    picture.draft(None, (2 * max(height, width),) * 2)  # A large JPEG decodes faster shrunk.
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I"):
        picture = Image.fromarray(np.asarray(picture, np.float32) / _16_BIT_PER_8_BIT)
    elif picture.mode != "F":
        picture = _opaque(picture).convert("RGB" if colour else "L")
    if picture.size != (width, height):
        shrinks = picture.width >= width and picture.height >= height
        way = Image.Resampling.BOX if shrinks else Image.Resampling.BILINEAR
        picture = picture.resize((width, height), way)
    return np.asarray(picture)


def _opaque(picture: Image.Image) -> Image.Image:
    """What is transparent becomes black, or white behind dark ink, which black would hide."""
    if not picture.has_transparency_data:
        return picture
    picture = picture.convert("RGBA")
    alpha = np.asarray(picture.getchannel("A"))
    ink = np.asarray(picture.convert("L"))[alpha > alpha.max() // 2]
    behind = "white" if ink.max(initial=0) < _DARK_INK and alpha.any() else "black"
    return Image.alpha_composite(Image.new("RGBA", picture.size, behind), picture)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with (
        naming(path, ValueError, SyntaxError),  # Pillow's words for a broken file.
        warnings.catch_warnings(action="ignore"),  # Of large sizes and odd metadata.
    ):
        try:
            picture = Image.open(path, formats=_FORMATS)
        except Image.DecompressionBombError as error:
            raise TopSparkError(f"{path} has far too many pixels. Make it smaller.") from error
        with picture:
            # A phone's JPEG keeps a preview or a depth map as its second frame.
            if getattr(picture, "is_animated", False) and picture.format != "MPO":
                raise TopSparkError(f"{path} holds several frames. Save each as its own file.")
            yield picture
