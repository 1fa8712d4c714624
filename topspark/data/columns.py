"""The columns of a table or a DataFrame as numbers: which are values, categories or mere text."""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from topspark.data.arrays import is_frame, to_host
from topspark.data.source import Samples, few
from topspark.data.types import DataInfo
from topspark.errors import TopSparkError

EMPTY = ("", "?", "na", "n/a", "#n/a", "nan", "null")
_NOT_DIGITS = {"false": 0.0, "true": 1.0} | dict.fromkeys(EMPTY, math.nan)
# "12 %" and "1,234.5" are values to mend, not remarks. A date or "10-19" is text.
_DRESSED_NUMBER = re.compile(r"(?!\d\d?\.\d\d?\.\d+$)\W{0,2}\d[\d.,'’\s]*[^\w+]{0,2}")  # noqa: RUF001
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_MOST_CATEGORIES = 64
# The first number of each form: with a point, with a comma, and unlike thousands.
_Uses = dict[tuple[bool, bool, bool], str]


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

    def first(text: _Text, code: int, column: int) -> str:
        return cell(int(np.argmax(text.codes == code)), column)

    converted, categories, unused, uses = {}, {}, set(), _Uses()
    for i, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and not trained.get(i):
            continue
        text = _Text(frame.iloc[:, i])
        if like is None and text.categories:
            categories[i] = text.categories
        if known := categories.get(i) or trained.get(i):
            found = [known.index(word) if word in known else math.nan for word in text.words]
            converted[i] = np.array(found, float)[text.codes]
        elif i in trained or (text.holds_numbers and not (like and text.holds_truths)):
            if None in text.numbers:
                code = text.numbers.index(None)
                raise TopSparkError(
                    f"{first(text, code, i)} holds {text.words[code][:40]!r}, not a plain number. "
                    "Mend it, or delete the row or the column."
                )
            for code, word in enumerate(text.words):
                if (form := ("." in word, "," in word, not _THOUSANDS.fullmatch(word))) not in uses:
                    uses[form] = f"{first(text, code, i)} holds {word!r}"
            converted[i] = np.array(text.numbers, float)[text.codes]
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
    _require_one_mark(uses, decimal, lambda: (values[:, parsed] % 1 > 0).any())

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


def _require_one_mark(uses: _Uses, usual: str, has_fractions: Callable[[], bool]) -> None:
    """Hold a whole table to one decimal mark, since the other may separate thousands."""
    if not (odd := [form for form in uses if form[usual == "."]]):
        return
    if any(form[usual == ","] for form in uses) or has_fractions():
        raise TopSparkError(
            f"{uses[odd[0]]}, but other numbers have the decimal mark {usual!r}. "
            "Save the numbers with one decimal mark and no thousands separators."
        )
    if not any(is_decimal for *_, is_decimal in odd):
        raise TopSparkError(
            f"{uses[odd[0]]}, which may be decimals or thousands. "
            "Save the numbers with no thousands separators, or with more decimal places."
        )


class _Text:
    """A column that is not plainly numbers. Each distinct cell is looked at once."""

    def __init__(self, column: pd.Series) -> None:
        self.codes, distinct = pd.factorize(column, use_na_sentinel=False)
        self.words = ["" if pd.isna(cell) else _word(cell) for cell in distinct]
        self.numbers = [_NOT_DIGITS.get(word.lower(), as_number(word)) for word in self.words]
        self.holds_truths = any(word.lower() in ("true", "false") for word in self.words)
        names, filled, numeric = set(), 0, 0
        for word, number, count in zip(
            self.words, self.numbers, np.bincount(self.codes), strict=True
        ):
            if word.lower() not in EMPTY:
                names.add(word)
                filled += count
                numeric += count * bool(number is not None or _DRESSED_NUMBER.fullmatch(word))
        self.holds_numbers = 2 * numeric >= filled > 0
        # Categories are a few words that recur and fill most of the column.
        is_text = isinstance(column.dtype, pd.CategoricalDtype) or 5 * numeric <= 4 * filled
        are_few = 2 <= len(names) <= min(_MOST_CATEGORIES, max(2, filled // 2))
        are_categories = is_text and are_few and 2 * filled > len(column)
        self.categories = tuple(sorted(names)) if are_categories else ()


def _word(cell: object) -> str:
    is_whole = isinstance(cell, float) and cell.is_integer()  # A column with gaps turns 7 into 7.0.
    return unicodedata.normalize("NFC", str(cell).strip().removesuffix(".0" * is_whole))
