"""Turning values on any scale into the bytes that set the input rates."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topspark.data.arrays import as_numbers, namespace
from topspark.data.ink import SUSPECT, with_light_ink
from topspark.data.source import ReadOptions, Samples, few
from topspark.data.spikes import are_spikes, recorded
from topspark.data.types import FULL_SCALE, DataInfo
from topspark.errors import TopSparkError

# Halves round up. The excess is above float32's error, so 0.7 of 1 rounds as 7 of 10 does.
_ROUNDING = 0.5 + 2**-12
# Scaling goes through float64, so it takes a few rows at a time.
_VALUES_AT_ONCE = 2**18
# Neighbouring conventions (0..1, 0..16, 0..255) are 16 times apart, well past both factors.
_TOO_BRIGHT = 2
_TOO_FAINT = 8
_BYTE = np.dtype(np.uint8)


def to_images(values: Any, info: DataInfo) -> NDArray[np.uint8]:
    """One sample or many as (count, inputs) bytes, coded as the training data was.

    For a model of spikes, they become `Recordings`.
    """
    if type(values) is np.ndarray and values.shape in info.plain_shapes:
        image = _plain_image(values, info)
        if image is not None:
            return image
    reading = ReadOptions(like=info)
    samples = Samples.of(values, None, "The input", reading)
    if are_spikes(samples.values, reading):
        return recorded(samples, reading).values
    array = as_numbers(samples.values, samples.place)
    samples = replace(samples, values=array)
    if array.shape == info.image_shape or array.shape == (info.width,):
        samples = replace(samples, values=array[None])
    elif info.width != info.inputs and array.dtype == _BYTE and array.shape[-1:] == (info.inputs,):
        return _usable(array.reshape(-1, info.inputs))  # A split's images, which are coded.
    return conform(samples, info)[0]


def _plain_image(array: NDArray[Any], info: DataInfo) -> NDArray[np.uint8] | None:
    """`conform` for one picture in the fewest NumPy calls, or None if it needs a closer look."""
    row, scale = array if array.shape == (1, array.size) else array.reshape(1, -1), info.scale
    if array.dtype == _BYTE and scale == FULL_SCALE:
        image, peak = _usable(row), row.item(row.argmax())
    elif array.dtype.kind in "fiu":
        peak = row.item(row.argmax())
        if not (row.item(row.argmin()) >= 0 and peak <= scale):  # NaN fails both.
            return None
        image = _rounded(np.divide(row, scale, dtype=np.float64))
    else:
        return None
    may_be_paper = info.invert == "auto" and (image.item(0) >= SUSPECT or image.item(-1) >= SUSPECT)
    return None if may_be_paper or _is_faint(peak, info) else image


def conform(samples: Samples, info: DataInfo) -> tuple[NDArray[np.uint8], tuple[str, ...]]:
    """Samples as bytes, if they have the size and the scale of the training data, with notes."""
    if info.spikes:
        return samples.values, ()
    samples = _in_column_order(samples, info)
    shape = samples.values.shape
    require_shape(shape, info, samples.place)
    rows = samples.values.reshape(shape[0], info.width)
    if not len(rows):
        return namespace(rows).empty((0, info.inputs), np.uint8), ()
    low, high, gaps = checked_span(rows, samples, allow_gaps=bool(info.coding))
    if not info.coding and low < 0 == info.offset:
        raise TopSparkError(
            f"{samples.place_of(rows < 0)} is negative, and no training value was. "
            f"Rescale it to 0..{info.scale:g}."
        )
    if _is_on_another_scale(rows, high, info):
        top = info.offset + info.scale
        target = "the same units" if info.coding else f"{info.offset:g}..{top:g}"
        raise TopSparkError(
            f"{samples.place} has values up to {high:g}, but the training data's reach {top:g}. "
            f"Rescale it to {target}."
        )
    images, notes = coded(rows, shape[1:], info, samples.place)
    return images, gaps + notes


def coded(
    rows: Any, shape: tuple[int, ...], info: DataInfo, place: str
) -> tuple[NDArray[np.uint8], tuple[str, ...]]:
    """Checked rows as bytes, and a note if any were inverted."""
    images = to_bytes(rows, info)
    if info.invert != "auto":
        return FULL_SCALE - images if info.invert == "always" else images, ()
    images, count = with_light_ink(images, info.image_shape if info.picture_shape else shape)
    note = (
        f"{count:,} of {len(images):,} pictures in {place} are dark on an even, light background, "
        "and were inverted. --invert never leaves them as they are."
    )
    return images, (note,) * bool(count)


def require_shape(shape: tuple[int, ...], info: DataInfo, place: str) -> None:
    if shape[1:] == info.image_shape:
        return
    if len(shape) < 2:
        shape = (1, *shape)
    elif math.prod(shape[1:]) == info.width:
        given, trained = ([n for n in sides if n > 1] for sides in (shape[1:], info.image_shape))
        # Flat samples say nothing of their layout, but 4x8 pictures are not 8x4 ones.
        if given == trained or len(given) < 2 or len(trained) < 2:
            return
    raise TopSparkError(
        f"{place} has {_size(shape[1:])} per sample, but the training data has "
        f"{_size(info.image_shape)}. Give samples of that size, or train a model for these."
    )


def checked_span(
    rows: Any, samples: Samples, *, allow_gaps: bool
) -> tuple[float, float, tuple[str, ...]]:
    """The least and the greatest value, none being infinite, and a note if any is missing."""
    xp = namespace(rows)
    low, high = float(rows.min()), float(rows.max())
    if math.isfinite(low) and math.isfinite(high):
        return low, high, ()
    if (infinite := xp.isinf(rows)).any():
        raise TopSparkError(
            f"{samples.place_of(infinite)} is infinite. Mend it or drop the sample."
        )
    gaps = xp.isnan(rows)
    if not allow_gaps or gaps.all():
        raise TopSparkError(
            f"{samples.place_of(gaps)} is NaN or empty. Fill it in or drop the sample."
        )
    note = (
        f"Values that are empty, or of a category not seen in training, give no input: "
        f"{int(gaps.sum()):,} of {rows.size:,}, first in {samples.place_of(gaps)}."
    )
    return float(xp.nanmin(rows)), float(xp.nanmax(rows)), (note,)


def to_bytes(rows: Any, info: DataInfo) -> NDArray[np.uint8]:
    """Map the training data's range to 0..255, and clip what lies outside."""
    xp, low, span = namespace(rows), info.offset, info.scale
    if rows.dtype == _BYTE and (low, span) == (0, FULL_SCALE) and not info.coding:
        return _usable(rows)
    images = xp.empty((len(rows), info.inputs), np.uint8)
    step = max(1, _VALUES_AT_ONCE // max(info.inputs, info.width))
    for start in range(0, len(rows), step):
        some = rows[start : start + step].astype(np.float64)
        levels = info.coding.activities(some) if info.coding else (some - low).clip(0, span) / span
        images[start : start + step] = _rounded(levels)
    return images


def _rounded(levels: Any) -> Any:
    levels *= FULL_SCALE
    levels += _ROUNDING
    return levels.astype(np.uint8)


def _usable(images: Any) -> Any:
    if not isinstance(images, np.ndarray):
        return namespace(images).ascontiguousarray(images)
    # Numba would compile its kernels a second time for a read-only array.
    return images if images.flags.carray else images.copy()


def _in_column_order(samples: Samples, info: DataInfo) -> Samples:
    """A table with its columns where the training table had them."""
    if not samples.columns or not info.columns or samples.columns == info.columns:
        return samples
    position = {name: i for i, name in enumerate(samples.columns)}
    missing = [name for name in info.columns if name not in position]
    extra = sorted(position.keys() - set(info.columns))
    if missing or extra:
        faults = [f"lacks {few(missing)}"] * bool(missing) + [f"adds {few(extra)}"] * bool(extra)
        raise TopSparkError(
            f"{samples.place} has {len(position)} input columns and the training data has "
            f"{len(info.columns)}: it {' and '.join(faults)}. Give it the same columns."
        )
    order, cell = [position[name] for name in info.columns], samples.cell
    return replace(
        samples,
        values=samples.values[:, order],
        cell=cell and (lambda row, column: cell(row, order[column])),
    )


def _is_on_another_scale(rows: Any, peak: float, info: DataInfo) -> bool:
    """A few outliers are only clipped; another scale moves most of the values."""
    if not info.coding:
        if peak - info.offset <= _TOO_BRIGHT * info.scale:
            return not info.offset and _is_faint(peak, info)
        far = rows > info.offset + _TOO_BRIGHT * info.scale
        return 2 * int(far.sum()) > int((rows > 0).sum())
    columns, low, high = map(namespace(rows).asarray, info.coding.measured)
    values = rows[:, columns]
    far = (values > high + _TOO_BRIGHT * (high - low)) | (values < low - _TOO_BRIGHT * (high - low))
    if 2 * int(far.sum()) > max(4, int((far | (values != 0)).sum())):
        return True
    # One short row may well be small in every column.
    is_faint = values.size >= 32 and _is_faint(peak, info)
    return is_faint and float((values * _TOO_FAINT > high).mean()) < 0.01


def _is_faint(peak: float, info: DataInfo) -> bool:
    return 0 < peak * _TOO_FAINT < info.scale * info.typical_peak / FULL_SCALE


def _size(shape: tuple[int, ...]) -> str:
    sides = f" ({'x'.join(map(str, shape))})" if len(shape) > 1 else ""
    return f"{math.prod(shape)} values{sides}"
