"""Which row of a table is its header, and which columns are inputs and labels."""

import re
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from topspark.data.source import few
from topspark.data.types import DataInfo
from topspark.errors import TopSparkError

Row = tuple[int, list[str]]  # A line number and the cells on it.

_DRESSED_NUMBER = re.compile(r"\W{0,2}\d[\d\W]*")
_IDENTIFIER = re.compile(r"(?i:index|idx|(.*[ _.-])?id|unnamed: \d+)|.*[a-z]I[dD]")


@dataclass(frozen=True)
class Header:
    first_row: int  # How many rows with content come before the data.
    names: list[str]  # Numbers from 1 when the table has no header.
    inputs: list[int]
    label: int | None
    input_names: tuple[str, ...]  # Empty unless the names can tell the inputs apart.
    notes: tuple[str, ...]


def find_header(
    rows: list[Row], path: Path, label_column: str | None, info: DataInfo | None
) -> Header:
    """Read the layout off a table's first rows. Without `info`, labels are required."""
    remembered = [info.label_column] if info and info.label_column else []
    wanted = [label_column.strip()] if label_column else [*remembered, "label"]
    table = [[cell.strip() for cell in cells] for _, cells in rows]
    start, has_names = _table_start(table, wanted, info)
    names = table[start]
    while not names[-1]:  # Spreadsheets pad every row to the widest.
        names.pop()
    if not has_names:
        names = [str(number + 1) for number in range(len(names))]
        if info and not label_column and len(names) != info.inputs + 1:
            wanted = []

    label = _find_label(names, wanted, path)
    if label is None and (label_column or info is None):
        found = f"its columns are {few(names)}" if has_names else "it has no header"
        raise TopSparkError(
            f"{path} has no column named {wanted[0]!r}: {found}. Choose the labels with "
            f"--label-column {'NAME' if has_names else 'NUMBER (the first is 1)'}."
        )
    others = [i for i in range(len(names)) if i != label]
    trained = set(info.columns if info else ())
    inputs = [
        i
        for i in others
        if not has_names
        or names[i].casefold() in trained
        or _is_input(names[i], (cells[i] for cells in table[start + 1 :] if i < len(cells)))
    ]
    if not inputs:
        raise TopSparkError(f"{path} has no columns of values. Give one column per input.")

    notes = []
    if start:
        notes.append(f"{path} is read from line {rows[start][0]}; above it is a title.")
    if ignored := [names[i] or f"column {i + 1}" for i in sorted(set(others) - set(inputs))]:
        notes.append(f"Left out of {path}, as ids, text or unnamed columns: {few(ignored)}.")
    input_names = tuple(names[i].casefold() for i in inputs)
    if not has_names or len(set(input_names)) < len(inputs):
        input_names = ()
    return Header(start + has_names, names, inputs, label, input_names, tuple(notes))


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _is_input(name: str, first_cells: Iterable[str]) -> bool:
    """False for an index, an id and a column of remarks or file names."""
    if not name or _IDENTIFIER.fullmatch(name):
        return False
    filled = [cell for cell in first_cells if cell]
    # A cell such as "12 %" or "1,234.5" is a value to mend, not a remark.
    return not filled or any(is_number(cell) or _DRESSED_NUMBER.fullmatch(cell) for cell in filled)


def _table_start(
    table: list[list[str]], wanted: list[str], info: DataInfo | None
) -> tuple[int, bool]:
    """The first row below any title, and whether it names the columns."""
    filled = [[cell.casefold() for cell in cells if cell] for cells in table]
    usual = statistics.median_high(map(len, filled))
    wide = [i for i, cells in enumerate(filled) if 2 * len(cells) > usual]
    words = {name.casefold() for name in wanted if not is_number(name)}
    for i in wide:
        if words.intersection(filled[i]):
            return i, True
    # A short row of numbers is a ragged sample, which must not pass for a title.
    start = next(i for i, cells in enumerate(filled) if i in wide or all(map(is_number, cells)))
    cells = filled[start]
    # pandas names columns 0, 1, 2 and so on unless told otherwise.
    counts_up = len(cells) > 3 and cells == [str(number) for number in range(len(cells))]
    as_trained = info is not None and tuple(cells) == info.columns
    return start, counts_up or as_trained or not _are_numbers(cells)


def _are_numbers(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells)) >= len(cells)


def _find_label(names: list[str], wanted: list[str], path: Path) -> int | None:
    for name in wanted:
        matches = [i for i, other in enumerate(names) if other.casefold() == name.casefold()]
        if len(matches) > 1:
            raise TopSparkError(f"{path} has {len(matches)} columns named {name!r}. Keep one.")
        if matches:
            return matches[0]
    return None
