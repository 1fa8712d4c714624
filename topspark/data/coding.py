"""Giving each column of a table its own range, and coding its value by tuning curves.

Neurons compare patterns and ignore their size. A row of overlapping curves turns a value into a
pattern: the place of the peak. docs/data.md gives the rules, and scripts/tables_study.py measures
them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from topspark.data.arrays import Array, namespace, to_host

# Each column's categories, by its position. Its values are indices into them.
Categories = dict[int, tuple[str, ...]]

_CURVES, FEW_CURVES = 12, 3
_MANY_DIRECTIONS = 10
_REACH = 0.25
_AFFORDABLE_INPUTS = 4096  # Wider tables get fewer curves.
_WIDE, _VERY_WIDE = 100, 500
_TAIL = 0.05
_SAMPLED_VALUES, _LEAST_SAMPLED_ROWS = 2**22, 1000


@dataclass(frozen=True)
class ColumnCoding:
    """How a row of a table becomes inputs. A column that never varied in training gives none."""

    curves: int  # For each column of numbers. One is no curve, but a straight line.
    reach: float  # How far a curve extends to either side, as a share of the column's range.
    ranges: tuple[tuple[float, float], ...]
    categories: tuple[tuple[str, ...], ...]  # Empty for a column of numbers.

    @classmethod
    def fitted(cls, sample: Array, categories: Categories, *, straight: bool) -> Self:
        width = sample.shape[1]
        ranges = tuple((0, 0) if i in categories else _range(sample[:, i]) for i in range(width))
        curves = 1 if straight else min(_CURVES, max(2, _AFFORDABLE_INPUTS // width))
        # Where columns vary independently, even the nearest sample is far in each of them, and
        # narrow curves would not overlap.
        if curves > FEW_CURVES and _directions(sample, ranges) > _MANY_DIRECTIONS:
            curves = FEW_CURVES
        return cls(
            curves,
            max(_REACH, 1 / max(1, curves - 1)),
            ranges,
            tuple(categories.get(i, ()) for i in range(width)),
        )

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        coding = cls(
            int(stored["curves"]),
            float(stored["reach"]),
            tuple((float(low), float(high)) for low, high in stored["ranges"]),
            tuple(tuple(map(str, names)) for names in stored["categories"]),
        )
        spans = [high - low for low, high in coding.ranges]
        if not (
            coding.curves > 0
            and 0 < coding.reach < math.inf
            and len(spans) == len(coding.categories)
            and all(0 <= span < math.inf for span in spans)
        ):
            raise ValueError("the description of the data has an invalid coding")
        return coding

    @cached_property
    def measured(self) -> tuple[Array, Array, Array]:
        """The columns of numbers that give inputs, with the lower and upper ends of each."""
        low, high = np.array(self.ranges, np.float64).T
        columns = np.flatnonzero(high > low)
        return columns, low[columns], high[columns]

    @cached_property
    def _choices(self) -> Array:
        """The column and the index of every category, as two rows."""
        pairs = [(i, k) for i, names in enumerate(self.categories) for k in range(len(names))]
        return np.array(pairs, np.int64).reshape(-1, 2).T

    @property
    def name(self) -> str:
        return "curves" if self.curves > 1 else "ranges"

    @property
    def inputs(self) -> int:
        return len(self.measured[0]) * self.curves + self._choices.shape[1]

    def activities(self, rows: Any) -> Any:
        """Each input's level from 0 to 1: the numbers first, then one input for each category."""
        xp = namespace(rows)
        columns, low, high = map(xp.asarray, self.measured)
        levels = (xp.clip(rows[:, columns], low, high) - low) / (high - low)
        if self.curves > 1:
            centres = xp.arange(self.curves) / (self.curves - 1)
            levels = 1 - xp.abs(levels[:, :, None] - centres) / self.reach
        column, index = xp.asarray(self._choices)
        levels = xp.fmax(levels, 0).reshape(len(rows), -1)  # An empty cell, NaN, becomes 0.
        return xp.concatenate([levels, rows[:, column] == index], axis=1)

    def describe(self) -> str:
        numbers, named = len(self.measured[0]), sum(map(bool, self.categories))
        how = f"{self.curves} tuning curves" if self.curves > 1 else "one input"
        parts = []
        if numbers:
            parts.append(f"{how} for each of {numbers:,} columns of numbers, over its own range")
        if named:
            parts.append(f"one input for each category of {named:,} columns")
        return f"{self.name}: {', and '.join(parts)}"


def sampled(rows: Any, kept: Array) -> Array:
    """Evenly spaced training rows, enough to judge each column by."""
    most = max(_LEAST_SAMPLED_ROWS, _SAMPLED_VALUES // rows.shape[1])
    return to_host(rows[kept[:: -(-len(kept) // most)]])


def suited_coding(sample: Array, low: float, high: float, *, has_gaps: bool) -> str:
    """The coding for a table whose values span low..high. Only pixels share a scale well."""
    width = sample.shape[1]
    if width <= _WIDE:
        return "curves"
    is_sparse = np.mean(sample == np.fmin.reduce(sample)) > 1 / 3
    tops = np.fmax.reduce(sample).astype(np.float64) - low
    is_on_one_scale = not has_gaps and tops.any() and 2 * np.median(tops[tops > 0]) >= high - low
    if is_on_one_scale and (is_sparse or (width > _VERY_WIDE and low >= 0)):
        return "shared"
    return "ranges" if is_sparse else "curves"


def _directions(sample: Array, ranges: tuple[tuple[float, float], ...]) -> float:
    """In about how many independent directions the rows vary: the participation ratio."""
    low, high = np.array(ranges, np.float64).T
    varies = high > low
    levels = (sample.clip(low, high) - low)[:, varies] / (high - low)[varies]
    centred = np.nan_to_num(levels - np.nanmean(levels, axis=0))
    covariance = centred.T @ centred
    # Rounded, so that the last bits of a machine's arithmetic do not decide.
    return round(np.trace(covariance) ** 2 / (np.square(covariance).sum() or 1), 3)


def _range(column: Array) -> tuple[float, float]:
    """The least and the greatest value, but for those far from all but a twentieth of the rest."""
    values = np.sort(column.astype(np.float64))
    values = values[~np.isnan(values)]
    if not len(values):
        return 0, 0
    tail = math.ceil(_TAIL * len(values)) if len(values) >= 10 else 0
    low, high = values[tail], values[-1 - tail]
    if span := high - low:
        values = values[(values >= low - span) & (values <= high + span)]
    return float(values[0]), float(values[-1])
