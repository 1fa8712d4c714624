"""Telling dark ink on light paper from other pictures, and turning it light: only light spikes."""

from typing import Any

import numpy as np

from topspark.data.arrays import Array, namespace, to_host

_LIGHT, _DARK = 144, 48  # The darkest grey that passes for paper, and the lightest for none.
_EVEN = 24  # How far the pixels of one background may differ.
SUSPECT = _LIGHT - _EVEN  # A picture whose first and last bytes are darker is not on paper.
_EVEN_SHARE = 0.5  # Of the border. Ink may cross the rest.
_DRAWINGS_SHARE = 0.75
_LEAST_SIDE = 5
_PIXELS_AT_ONCE = 2**22


def as_pictures(rows: Any, shape: tuple[int, ...]) -> Any:
    """A view of samples of that shape as (count, height, width, channels), or None if not 2-D."""
    sides = [side for side in shape if side > 1]
    if len(sides) == 2:
        return rows.reshape(len(rows), *sides, 1)
    if len(sides) == 3 and sides[2] <= 4:
        return rows.reshape(len(rows), *sides)
    if len(sides) == 3 and sides[0] <= 4:  # PyTorch's order.
        return rows.reshape(len(rows), *sides).transpose(0, 2, 3, 1)
    return None


def are_drawings(pictures: Array) -> bool:
    """Whether nearly all have an even background, dark or light, as photos do not."""
    level, is_even = _background(pictures)
    return bool(np.mean(is_even & ((level <= _DARK) | (level >= _LIGHT))) >= _DRAWINGS_SHARE)


def has_dark_border(pictures: Array) -> bool:
    grey = pictures.mean(axis=3)
    return bool(np.hstack(_sides(grey)).mean() < 0.9 * grey.mean())


def with_light_ink(images: Any, shape: tuple[int, ...]) -> tuple[Any, int]:
    """Rows of bytes with those on paper inverted, so that the paper is 0, and how many were."""
    pictures = as_pictures(images, shape)
    if pictures is None or min(pictures.shape[1:3]) < _LEAST_SIDE:
        return images, 0
    suspects = np.flatnonzero(to_host((images[:, 0] >= SUSPECT) | (images[:, -1] >= SUSPECT)))
    inverted, step = 0, max(1, _PIXELS_AT_ONCE // images.shape[1])
    for start in range(0, len(suspects), step):
        which = suspects[start : start + step]
        some = as_pictures(to_host(images[which]), shape)
        grey = some.mean(axis=3)
        level, is_even = _background(some)
        has_ink = grey.min(axis=(1, 2)) < level - 2 * _EVEN
        is_lightest = (grey > level[:, None, None] + _EVEN).mean(axis=(1, 2)) < 0.01
        if not (on_paper := is_even & (level >= _LIGHT) & has_ink & is_lightest).any():
            continue
        paper = _typical(_corners(some[on_paper]))[:, None, None].clip(1).astype(np.float32)
        ink = np.rint((1 - some[on_paper] / paper).clip(0) * 255).astype(np.uint8)
        images = images if inverted else images.copy()  # They may be the caller's own.
        as_pictures(images, shape)[which[on_paper]] = namespace(images).asarray(ink)
        inverted += len(ink)
    return images, inverted


def _background(pictures: Array) -> tuple[Array, Array]:
    """Each picture's level of grey in the corners, and whether its border keeps to that."""
    corners = _corners(pictures)
    level = _typical(corners.mean(axis=2))

    def share(pixels: Array) -> Array:
        return (np.abs(pixels.mean(axis=2) - level[:, None]) <= _EVEN).mean(axis=1)

    sides = np.array([share(side) for side in _sides(pictures)])
    # A sky, too, fills much of the border, but not some of every side.
    is_even = (sides.mean(axis=0) >= _EVEN_SHARE) & (sides.min(axis=0) >= _EVEN_SHARE / 2)
    return level, is_even & (share(corners) >= 0.75)


def _typical(corners: Array) -> Array:
    return np.sort(corners, axis=1)[:, 2]


def _corners(pictures: Array) -> Array:
    return pictures[:, [0, 0, -1, -1], [0, -1, 0, -1]]


def _sides(pictures: Array) -> list[Array]:
    return [pictures[:, 0], pictures[:, -1], pictures[:, :, 0], pictures[:, :, -1]]
