"""Choosing, from the training samples alone, how values become inputs."""

from dataclasses import replace

import numpy as np

from topspark.data.arrays import Array, namespace
from topspark.data.coding import ColumnCoding, sampled, suited_coding
from topspark.data.ink import are_drawings, as_pictures
from topspark.data.scaling import checked_span, to_bytes
from topspark.data.source import ReadOptions, Samples, require_inputs
from topspark.data.types import FULL_SCALE, DataInfo
from topspark.errors import TopSparkError
from topspark.limits import require_memory


def with_coding(
    info: DataInfo, samples: Samples, kept: Array, reading: ReadOptions
) -> tuple[DataInfo, tuple[str, ...]]:
    """`info` with a scale, a coding and a rule for ink that suit the rows `kept`, and notes."""
    rows, like = samples.values.reshape(len(samples.values), -1), reading.like
    is_table = sum(side > 1 for side in info.image_shape) < 2
    name = "shared" if like or (reading.coding == "auto" and not is_table) else reading.coding
    *_, gaps = checked_span(rows, samples, allow_gaps=name != "shared")
    xp, sample = namespace(rows), sampled(rows, kept)
    filled = xp.nan_to_num(rows) if gaps else rows
    low = min(0.0, float(filled.min(axis=1)[kept].min()))
    high = float(filled.max(axis=1)[kept].max())
    if name == "auto":
        name = suited_coding(sample, low, high, has_gaps=bool(gaps or samples.categories))

    if name != "shared":
        coding = ColumnCoding.fitted(sample, samples.categories, straight=name == "ranges")
        info = _with_columns(info, coding, sample, samples.place)
        require_memory(
            2 * len(rows) * info.inputs, f"Coding {samples.place}", "Use --coding ranges."
        )
        said = coding.describe()
    elif samples.categories:
        raise TopSparkError(f"{samples.place} has categories, which share no scale. Drop --coding.")
    elif high == low:
        raise TopSparkError(f"Every training value in {samples.place} is {high:g}. Check the data.")
    else:
        info = replace(info, scale=high - low, offset=low)
        said = f"shared: one input for each column, all on the scale {low:g}..{high:g}"
    invert = reading.invert or (like.invert if like else "auto")
    if invert == "auto" and not like:
        invert = _inversion(to_bytes(sample, info), info)
    info = replace(info, invert=invert)
    note = f"{samples.place} is coded as {said}. --coding chooses another way."
    return info, gaps + (note,) * (is_table and not like)


def _with_columns(info: DataInfo, coding: ColumnCoding, sample: Array, place: str) -> DataInfo:
    if not coding.inputs:
        raise TopSparkError(f"Every training sample in {place} is the same. Check the data.")
    require_inputs(coding.inputs, f"{place}, once coded,", "Use fewer columns, or --coding ranges.")
    columns, _, high = coding.measured
    if high.max(initial=0) <= 0:
        return replace(info, coding=coding, typical_peak=0)
    peaks = np.fmin(np.nan_to_num(sample[:, columns]), high).max(axis=1).clip(0)
    typical = int(FULL_SCALE * np.median(peaks) / high.max())
    return replace(info, coding=coding, scale=float(high.max()), typical_peak=typical)


def _inversion(images: Array, info: DataInfo) -> str:
    """Among photos, one that happens to have a white background stays as it is."""
    if info.coding:
        return "never"
    pictures = as_pictures(images, info.image_shape)
    if pictures is None:  # Rows that are mostly 0 may be drawings, and be asked about pictures.
        return "auto" if 2 * np.count_nonzero(images) < images.size else "never"
    return "auto" if are_drawings(pictures) else "never"
