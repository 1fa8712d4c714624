"""Which row of a table is its header, and which columns hold the labels and the ids."""

import re
import statistics
from dataclasses import dataclass
from pathlib import Path

from topspark.data.columns import as_number, column_key
from topspark.data.source import ReadOptions, few
from topspark.errors import TopSparkError

_IDENTIFIER = re.compile(r"(?i:index|idx|(.*[ _.-])?id|unnamed: \d+)|.*[a-z]I[dD]")
_USUAL_LABELS = ("label", "class", "target", "y")


@dataclass(frozen=True)
class Header:
    start: int  # How many rows with content lie above the table.
    named: bool
    names: list[str]  # Numbers from 1 when the table has no header.
    label: int | None
    ids: list[int]  # And columns with no name.


def find_header(
    head: list[list[str]], path: Path, reading: ReadOptions, named: bool = False
) -> Header:
    """Read the layout off a table's first rows. Without a model, labels are required."""
    like, given = reading.like, (reading.label_column or "").strip()
    trained = set(like.columns if like else ())
    remembered = [like.label_column] if like and like.label_column else []
    wanted = [given] if given else [*remembered, *(n for n in _USUAL_LABELS if n not in trained)]
    table = [[cell.strip() for cell in cells] for cells in head]
    for cells in table:  # numpy.savetxt starts its header with "# ".
        if column_key(cells[0]) not in trained:
            cells[0] = cells[0].removeprefix("# ")
    start, named = (0, True) if named else _table_start(table, wanted, trained)
    names = table[start]
    # Spreadsheets pad every row to the widest.
    rows = [names] if named else table[start:]
    while not any(cells[len(names) - 1 : len(names)] not in ([], [""]) for cells in rows):
        names = names[:-1]
    if not named:
        names = [str(number + 1) for number in range(len(names))]
        if like and not given and len(names) != like.width + 1:
            wanted = []
    elif like and not given and not trained and len(names) == like.width:
        wanted = [*remembered, "label"]  # Every column is needed, so `y` is an input.

    label = _find_label(names, wanted, path, is_new=bool(given) and given not in remembered)
    if label is None and (given or not like):
        found = f"its columns are {few(names)}" if named else "it has no header"
        raise TopSparkError(
            f"{path} has no column named {wanted[0]!r}: {found}. Choose the labels with "
            f"--label-column {'NAME' if named else 'NUMBER (the first is 1)'}."
        )
    ids = [
        i
        for i, name in enumerate(names)
        if i != label
        and column_key(name) not in trained
        and (not name or _IDENTIFIER.fullmatch(name))
    ]
    return Header(start, named, names, label, ids)


def _table_start(table: list[list[str]], wanted: list[str], trained: set[str]) -> tuple[int, bool]:
    """The first row below any title, and whether it names the columns."""
    filled = [[column_key(cell) for cell in cells if cell] for cells in table]
    usual = statistics.median_high(map(len, filled))
    wide = [i for i, cells in enumerate(filled) if 2 * len(cells) > usual]
    for name in (column_key(name) for name in wanted if as_number(name) is None):
        for i in wide:
            if name in filled[i] and not _is_sample(table, i) and (len(name) > 1 or i == wide[0]):
                return i, True
    # A short row of numbers is a ragged sample, which must not pass for a title.
    start = next(i for i, cells in enumerate(filled) if i in wide or not _words(cells))
    cells = filled[start]
    # pandas names columns 0, 1, 2 and so on unless told otherwise.
    counts_up = len(cells) > 3 and cells == [str(number) for number in range(len(cells))]
    as_trained = len(trained.intersection(cells)) >= max(2, 0.9 * len(trained))
    are_words = 2 * len(_words(cells)) > len(cells) and not _is_sample(table, start)
    return start, counts_up or as_trained or are_words


def _words(cells: list[str]) -> list[str]:
    return [cell for cell in cells if as_number(cell) is None]


def _is_sample(table: list[list[str]], row: int) -> bool:
    """Whether most of a row's words recur in their columns, as categories do and names do not."""
    others = [cells for cells in table if cells != table[row]]
    words = [(i, cell) for i, cell in enumerate(table[row]) if cell and as_number(cell) is None]
    recur = [any(cells[i : i + 1] == [word] for cells in others) for i, word in words]
    return 2 * sum(recur) > len(recur)


def _find_label(names: list[str], wanted: list[str], path: Path, is_new: bool) -> int | None:
    keys = [column_key(name) for name in names]
    for name in wanted:
        key = column_key(name).removeprefix("name:")
        if key not in keys or (key == "y" and "x" in keys and len(wanted) > 1):
            continue
        if keys.count(key) > 1:
            raise TopSparkError(f"{path} has {keys.count(key)} columns named {name!r}. Keep one.")
        if name == "class" and "target" in keys and wanted[0] != name and "target" in wanted:
            raise TopSparkError(
                f"{path} has both `class` and `target`. Choose with --label-column."
            )
        found = keys.index(key)
        # Labels in the last column are likelier than in the one before it.
        if is_new and name.isdecimal() and 0 < int(name) < len(keys) > found + 1 != int(name):
            raise TopSparkError(
                f"--label-column {name} could mean the column named {name!r} in {path}, or column "
                f"number {name}, which is named {names[int(name) - 1]!r}. Write --label-column "
                f"name:{name} or --label-column name:{names[int(name) - 1]}."
            )
        return found
    return None
