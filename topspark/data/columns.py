"""The columns of a table or a DataFrame as numbers: which are values, categories or mere text."""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from topspark.data.arrays import Array, is_frame, to_host
from topspark.data.source import Samples, few
from topspark.data.types import DataInfo
from topspark.errors import TopSparkError

_EMPTY = ("", "?", "na", "n/a", "#n/a", "nan", "null")
_TRUTHS = {"false": 0.0, "true": 1.0}
# "12 %" and "1,234.5" are values to mend, not remarks. A date or "10-19" is text.
_DRESSED_NUMBER = re.compile(r"(?!\d\d?\.\d\d?\.\d+$)\W{0,2}\d[\d.,'’\s]*[^\w+]{0,2}")  # noqa: RUF001
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_MOST_CATEGORIES = 64


def as_number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("_", "x"))
    except ValueError:
        return None


def column_key(name: object) -> str:
    """What columns are matched by."""
    return str(name).strip().casefold()


def frame_samples(values: Any, labels: Any, place: str, like: DataInfo | None) -> Samples:
    """A DataFrame, or for a model with categories any rows of words and numbers."""
    if not is_frame(values):
        rows = np.array(values, object) if isinstance(values, list | tuple) else to_host(values)
        values = pd.DataFrame(np.atleast_2d(rows))
    # pandas numbers the columns itself where the user gave no names.
    numbers = list(range(values.shape[1]))
    if not (named := set(values.columns) != set(numbers)):
        values = values[numbers]
    frame = values.set_axis(list(map(str, values.columns)), axis=1).infer_objects()
    samples = column_samples(frame, named, place, lambda row: f"row {row} (counted from 0)", like)
    return replace(samples, labels=labels)


def column_samples(
    frame: pd.DataFrame,
    named: bool,
    place: str,
    row_name: Callable[[int], str],
    like: DataInfo | None,
    decimal: str = ".",
) -> Samples:
    """Every column that can be an input, with the categories of `like` if there is one."""
    names = list(frame.columns)
    keys = [column_key(name) for name in names]
    trained = _trained_columns(keys, named, like)

    def cell(row: int, column: int) -> str:
        return f"{place}, {row_name(row)}, column {names[column]!r}"

    marks = _Marks(decimal)
    converted, categories, unused = {}, {}, set()
    for i, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and not trained.get(i):
            continue
        text = _Text(frame.iloc[:, i], partial(cell, column=i))
        if like is None and (found := text.categories()):
            categories[i] = found
        if known := categories.get(i) or trained.get(i):
            converted[i] = text.indices(known)
        elif i in trained or (text.holds_numbers() and not (like and text.holds_truths())):
            converted[i] = text.numbers(marks)
        elif named:
            unused.add(i)
        else:  # It keeps its position, since that is all that identifies the others.
            converted[i] = np.zeros(len(frame), np.uint8)
    inputs = [i for i in range(len(names)) if i not in unused]
    if not inputs:
        raise TopSparkError(f"{place} has no columns of values. Give one column per input.")
    if converted:
        columns = [converted[i] if i in converted else frame.iloc[:, i].to_numpy() for i in inputs]
        values = np.stack(columns, axis=1)
    else:
        values = (frame.iloc[:, inputs] if unused else frame).to_numpy()
    parsed = [k for k, i in enumerate(inputs) if i not in converted]
    marks.require_one(lambda: (values[:, parsed] % 1 > 0).any())

    notes = []
    if unused:
        notes.append(f"Left out of {place}, as text: {few([names[i] for i in sorted(unused)])}.")
    if categories:
        notes.append(f"Taken as categories in {place}: {few([names[i] for i in categories])}.")
    is_matchable = named and len({keys[i] for i in inputs}) == len(inputs)
    return Samples(
        values,
        None,
        place,
        tuple(keys[i] for i in inputs) if is_matchable else (),
        notes=tuple(notes),
        categories={k: categories[i] for k, i in enumerate(inputs) if i in categories},
        cell=lambda row, column: cell(row, inputs[column]),
    )


def _trained_columns(
    keys: list[str], named: bool, like: DataInfo | None
) -> dict[int, tuple[str, ...]]:
    """The positions of the columns that the model knows, each with its categories or none."""
    if like is None:
        return {}
    categories = like.coding.categories if like.coding else [()] * like.width
    if named and like.columns:
        known = dict(zip(like.columns, categories, strict=True))
        return {i: known[key] for i, key in enumerate(keys) if key in known}
    if len(keys) != like.width:
        return {}
    is_idle = [low == high for low, high in like.coding.ranges] if like.coding else []
    return {
        i: names
        for i, names in enumerate(categories)
        if names or named or not any(is_idle[i : i + 1])
    }


class _Marks:
    """Holds a whole table to one decimal mark, since the other may separate thousands."""

    def __init__(self, usual: str) -> None:
        self._usual, self._unusual = usual, "," if usual == "." else "."
        self._first_use: dict[str, Callable[[], str]] = {}
        self._is_decimal = False

    def note(self, word: str, where: Callable[[], str]) -> None:
        for mark in ".,":
            if mark in word:
                self._first_use.setdefault(mark, lambda: f"{where()} holds {word!r}")
        self._is_decimal |= self._unusual in word and not _THOUSANDS.fullmatch(word)

    def require_one(self, has_fractions: Callable[[], bool]) -> None:
        if not (use := self._first_use.get(self._unusual)):
            return
        if self._usual in self._first_use or has_fractions():
            raise TopSparkError(
                f"{use()}, but other numbers have the decimal mark {self._usual!r}. "
                "Save the numbers with one decimal mark and no thousands separators."
            )
        if not self._is_decimal:
            raise TopSparkError(
                f"{use()}, which may be decimals or thousands. "
                "Save the numbers with no thousands separators, or with more decimal places."
            )


class _Text:
    """A column that is not plainly numbers. Each distinct cell is looked at once."""

    def __init__(self, column: pd.Series, where: Callable[[int], str]) -> None:
        self._codes, distinct = pd.factorize(column, use_na_sentinel=False)
        self._where, self._counts = where, np.bincount(self._codes)
        self._is_declared = isinstance(column.dtype, pd.CategoricalDtype)
        self._words = ["" if pd.isna(cell) else _word(cell) for cell in distinct]
        self._values = [
            math.nan if word.lower() in _EMPTY else _TRUTHS.get(word.lower(), as_number(word))
            for word in self._words
        ]

    def categories(self) -> tuple[str, ...]:
        """A few words that recur and fill most of the column, or else nothing."""
        words = {word for word in self._words if word.lower() not in _EMPTY}
        filled = self._cells(lambda word, _: word in words)
        is_text = self._is_declared or 5 * self._numeric() <= 4 * filled
        are_few = 2 <= len(words) <= min(_MOST_CATEGORIES, max(2, filled // 2))
        are_categories = is_text and are_few and 2 * filled > len(self._codes)
        return tuple(sorted(words)) if are_categories else ()

    def holds_numbers(self) -> bool:
        filled = self._cells(lambda word, _: word.lower() not in _EMPTY)
        return 2 * self._numeric() >= filled > 0

    def holds_truths(self) -> bool:
        return any(word.lower() in _TRUTHS for word in self._words)

    def indices(self, categories: tuple[str, ...]) -> Array:
        index = {word: i for i, word in enumerate(categories)}
        return np.array([index.get(word, math.nan) for word in self._words], float)[self._codes]

    def numbers(self, marks: _Marks) -> Array:
        for k, (word, value) in enumerate(zip(self._words, self._values, strict=True)):
            where = partial(self._first, k)
            if value is None:
                raise TopSparkError(
                    f"{where()} holds {word[:40]!r}, not a plain number. "
                    "Mend it, or delete the row or the column."
                )
            marks.note(word, where)
        return np.array(self._values, float)[self._codes]

    def _first(self, k: int) -> str:
        return self._where(int(np.argmax(self._codes == k)))

    def _numeric(self) -> int:
        return self._cells(
            lambda word, value: (
                value == value if value is not None else _DRESSED_NUMBER.fullmatch(word)
            )
        )

    def _cells(self, test: Callable[[str, float | None], object]) -> int:
        passes = [bool(test(*pair)) for pair in zip(self._words, self._values, strict=True)]
        return int(self._counts[np.array(passes, bool)].sum())


def _word(cell: object) -> str:
    is_whole = isinstance(cell, float) and cell.is_integer()  # A column with gaps turns 7 into 7.0.
    return unicodedata.normalize("NFC", str(cell).strip().removesuffix(".0" * is_whole))
