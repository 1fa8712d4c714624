"""CSV files with a row per sample, as programs and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import IO

import clevercsv
import numpy as np
from numpy.typing import NDArray

from topspark.data.labels import from_text
from topspark.data.scaling import usable, why_unusable
from topspark.data.source import Samples, reading, require_room
from topspark.data.table_header import Header, Row, find_header, is_number
from topspark.data.types import DataInfo, Label
from topspark.errors import TopSparkError

_HEAD_ROWS = 50
_SNIFFED_CHARACTERS = 2**15
_LONGEST_LINE = 2**22  # 64 characters for each of the most inputs.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_ROWS_TO_TRUST_A_PATTERN = 10


def read_table(path: Path, label_column: str | None, info: DataInfo | None) -> Samples:
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        line_count = sum(1 for _ in _lines(file, path))
        delimiter = _delimiter(file, path)
        rows = _rows(file, path, delimiter)
        head = list(islice(rows, _HEAD_ROWS))
        if not head:
            raise TopSparkError(f"{path} is empty. Give a header and a row per sample.")
        header = find_header(head, path, label_column, info)
        require_room((line_count, len(header.inputs)), 8, path)
        values = np.empty((line_count, len(header.inputs)))
        numbers = _NumberReader(path, header, delimiter)
        lines: list[int] = []
        labels = []
        for line, cells in chain(head[header.first_row :], rows):
            _require_width(cells, len(header.names), f"{path}, line {line}")
            values[len(lines)] = numbers.read(line, cells)
            lines.append(line)
            labels.append("" if header.label is None else cells[header.label].strip())
    if not lines:
        raise TopSparkError(f"{path} has a header but no samples. Give a row per sample.")
    numbers.require_unambiguous()
    values = values[: len(lines)]
    _refuse_bookkeeping(values, header, path, lines[-1], is_training=info is None)
    return Samples(
        values,
        _labels(labels, lines, path),
        str(path),
        header.input_names,
        None if header.label is None else header.names[header.label],
        header.notes,
    )


def _lines(file: IO[str], path: Path) -> Iterator[str]:
    file.seek(0)
    try:
        while line := file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise TopSparkError(f"{path} has a line of over 4 MiB. Give a row per sample.")
            if "\0" in line:
                raise UnicodeError
            yield line
    except UnicodeError as error:
        raise TopSparkError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _delimiter(file: IO[str], path: Path) -> str:
    sample = ""
    for count, line in enumerate(filter(str.strip, _lines(file, path))):
        if count >= _HEAD_ROWS or (count > 2 and len(sample) > _SNIFFED_CHARACTERS):
            break
        sample += line
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or ","


def _rows(file: IO[str], path: Path, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(_lines(file, path), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise TopSparkError(f"{path}, line {line}: {error}. Check its quotation marks.") from error


def _require_width(cells: list[str], width: int, place: str) -> None:
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise TopSparkError(
            f"{place} has {len(cells)} cells, but the table has {width} columns. "
            "Mend or delete that row."
        )


class _NumberReader:
    """Reads rows of numbers, and holds the whole file to one decimal mark."""

    def __init__(self, path: Path, header: Header, delimiter: str) -> None:
        self._path = path
        self._header = header
        # Spreadsheets separate by semicolons where the comma is the decimal mark.
        self._unusual_mark = "." if delimiter == ";" else ","
        self._first_use: dict[str, str] = {}
        self._is_decimal = False
        # Pictures repeat a few values, and looking one up is far quicker than parsing it.
        self._parse = lru_cache(maxsize=1024)(float)

    def read(self, line: int, row: list[str]) -> NDArray[np.float64]:
        cells = [row[i] for i in self._header.inputs]
        text = "".join(cells)
        for mark in ".,":
            if mark in text:
                self._note_mark(mark, line, cells)
        plain = [cell.replace(",", ".") for cell in cells] if "," in text else cells
        try:
            values = np.fromiter(map(self._parse, plain), np.float64, len(plain))
        except ValueError:
            column = next(i for i, cell in enumerate(plain) if not is_number(cell))
            cell = cells[column].strip()
            fault = f"holds {cell[:40]!r}, not a plain number" if cell else "is empty"
            raise TopSparkError(
                f"{self._place(line, column)} {fault}. Mend it, or delete the row or the column."
            ) from None
        if not usable(values).all():
            column = int(usable(values).argmin())
            raise TopSparkError(f"{self._place(line, column)} {why_unusable(values[column])}")
        return values

    def require_unambiguous(self) -> None:
        if len(self._first_use) > 1:
            raise TopSparkError(
                f"{self._first_use['.']}, but {self._first_use[',']}. "
                "Save the numbers with one decimal mark and no thousands separators."
            )
        if self._unusual_mark in self._first_use and not self._is_decimal:
            raise TopSparkError(
                f"{self._first_use[self._unusual_mark]}, which may be decimals or thousands. "
                "Save the numbers with no thousands separators, or with more decimal places."
            )

    def _note_mark(self, mark: str, line: int, cells: list[str]) -> None:
        if mark not in self._first_use:
            column = next(i for i, cell in enumerate(cells) if mark in cell)
            self._first_use[mark] = f"{self._place(line, column)} holds {cells[column]!r}"
        if mark == self._unusual_mark and not self._is_decimal:
            marked = (cell.strip() for cell in cells if mark in cell)
            self._is_decimal = not all(map(_THOUSANDS.fullmatch, marked))

    def _place(self, line: int, column: int) -> str:
        name = self._header.names[self._header.inputs[column]]
        return f"{self._path}, line {line}, column {name!r}"


def _labels(texts: list[str], lines: list[int], path: Path) -> list[Label] | None:
    if not any(texts):
        return None
    if "" in texts:
        raise TopSparkError(
            f"{path}, line {lines[texts.index('')]} has no label. Fill it in or delete the row."
        )
    return from_text(texts)


def _refuse_bookkeeping(
    values: NDArray[np.float64], header: Header, path: Path, last_line: int, is_training: bool
) -> None:
    """Row numbers and totals look like data, and would set the scale far too high."""
    if len(values) < _ROWS_TO_TRUST_A_PATTERN:
        return
    if is_training and values.shape[1] > 1 and (np.diff(values[:, 0]) == 1).all():
        raise TopSparkError(
            f"{path}, column {header.names[header.inputs[0]]!r} only counts the rows. "
            "Name it id, or delete it."
        )
    if values[-1].any() and np.allclose(values[:-1].sum(axis=0), values[-1], atol=0):
        raise TopSparkError(f"{path}, line {last_line} is the total of the rows. Delete it.")
