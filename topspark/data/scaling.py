"""Turning values on any scale into the bytes that set the input rates."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topspark.data.arrays import as_numbers, namespace
from topspark.data.types import FULL_SCALE, DataInfo
from topspark.errors import TopSparkError

# Halves round up. The excess is above float32's error, so 0.7 of 1 rounds as 7 of 10 does.
_ROUNDING = 0.5 + 2**-12
# Scaling goes through float64, so it takes a few rows at a time.
_VALUES_AT_ONCE = 2**18
# Neighbouring conventions (0..1, 0..16, 0..255) are 16 times apart, well past both factors.
_TOO_BRIGHT = 2
_TOO_FAINT = 8


def to_images(values: Any, info: DataInfo) -> NDArray[np.uint8]:
    """One image or many as (count, inputs) bytes, on the scale of the training data."""
    array = as_numbers(values, "The input")
    if array.shape == info.image_shape or array.shape == (info.inputs,):
        array = array[None]
    return conform(array, info, "The input")


def conform(array: Any, info: DataInfo, place: str) -> NDArray[np.uint8]:
    """Samples as bytes, if they have the size and the scale of the training data."""
    require_shape(array.shape, info, place)
    rows = array.reshape(len(array), info.inputs)
    peak = checked_peak(rows, place)
    if _is_on_another_scale(rows, peak, info):
        raise TopSparkError(
            f"{place} has values up to {peak:g}, but the training data's reach {info.scale:g}. "
            f"Rescale it to 0..{info.scale:g}."
        )
    return to_bytes(rows, info.scale)


def require_shape(shape: tuple[int, ...], info: DataInfo, place: str) -> None:
    if shape[1:] == info.image_shape:
        return
    if len(shape) < 2:
        shape = (1, *shape)
    elif math.prod(shape[1:]) == info.inputs:
        given, trained = ([n for n in sides if n > 1] for sides in (shape[1:], info.image_shape))
        # Flat samples say nothing of their layout, but 4x8 pictures are not 8x4 ones.
        if given == trained or len(given) < 2 or len(trained) < 2:
            return
    raise TopSparkError(
        f"{place} has {_size(shape[1:])} per sample, but the training data has "
        f"{_size(info.image_shape)}. Give samples of that size, or train a model for these."
    )


def checked_peak(rows: Any, place: str) -> float:
    """The largest value, once all are known to be finite and not negative."""
    if rows.size == 0:
        return 0.0
    peak = float(rows.max())
    if rows.dtype.kind in "bu" or (peak < math.inf and rows.min() >= 0):
        return peak
    sample, column = divmod(int(usable(rows).argmin()), rows.shape[1])
    value = float(rows[sample, column])
    raise TopSparkError(
        f"{place}, sample {sample}, value {column} (counted from 0) {why_unusable(value)}"
    )


def usable(values: Any) -> Any:
    return (values >= 0) & (values < math.inf)


def why_unusable(value: float) -> str:
    if math.isfinite(value):
        return f"is negative ({value:g}). Values set spike rates: shift them to start at 0."
    return f"is {'NaN' if math.isnan(value) else 'infinite'}. Fill it in or drop the sample."


def to_bytes(rows: Any, scale: float) -> NDArray[np.uint8]:
    """Map 0..scale to 0..255, and clip what lies above."""
    xp = namespace(rows)
    if rows.dtype == np.uint8 and scale == FULL_SCALE:
        images = xp.ascontiguousarray(rows)
        # Numba would compile its kernels a second time for a read-only array.
        return images.copy() if xp is np and not images.flags.writeable else images
    images = xp.empty(rows.shape, np.uint8)
    step = max(1, _VALUES_AT_ONCE // rows.shape[1])
    for start in range(0, len(rows), step):
        fractions = xp.minimum(rows[start : start + step].astype(np.float64), scale) / scale
        images[start : start + step] = (fractions * FULL_SCALE + _ROUNDING).astype(np.uint8)
    return images


def _is_on_another_scale(rows: Any, peak: float, info: DataInfo) -> bool:
    if peak > _TOO_BRIGHT * info.scale:
        # A few outliers are only clipped; another scale lifts most of the values.
        return 2 * int((rows > _TOO_BRIGHT * info.scale).sum()) > int((rows > 0).sum())
    return 0 < peak * _TOO_FAINT < info.scale * info.typical_peak / FULL_SCALE


def _size(shape: tuple[int, ...]) -> str:
    sides = f" ({'x'.join(map(str, shape))})" if len(shape) > 1 else ""
    return f"{math.prod(shape)} values{sides}"
