"""A table's text, as programs and spreadsheets save it, parsed into a DataFrame."""

import csv
import gzip
import io
import statistics
import warnings
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import clevercsv
import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from topspark.data.columns import as_number
from topspark.data.source import naming, require_bytes
from topspark.data.table_header import Header
from topspark.errors import TopSparkError

_ENCODINGS = ("utf-8", "windows-1252")  # Tried in this order, where no byte-order mark decides.
HEAD_ROWS = 50
_SNIFFED_CHARACTERS = 2**13
_VALUES_AT_ONCE = 2**22


class TableText:
    """pandas parses the cells. The csv module shows the first rows, and finds a fault's line."""

    def __init__(self, path: Path) -> None:
        self._path, self.notes = path, tuple[str, ...]()
        self._open: Callable[[], Any] = partial(open, path, "rb")
        if path.suffix.lower() == ".gz":
            self._open = partial(gzip.open, path)
        elif path.suffix.lower() in (".xlsx", ".xlsm"):
            sheet, self.notes = _largest_sheet(path)
            self._open = partial(io.BytesIO, sheet)
        size = self.line_count = 0
        file: Any
        with self._open() as file:
            while piece := file.read(2**24):
                size += len(piece)
                self.line_count += piece.count(b"\n") or piece.count(b"\r")
                require_bytes(size, path, beside=size)
            file.seek(0)
            decoded = UnicodeDammit(file.read(size) or b"\n", user_encodings=_ENCODINGS)
        if (
            "\0" in (text := decoded.unicode_markup or "")
            or decoded.contains_replacement_characters
        ):
            raise TopSparkError(
                f"{path} is not a kind of file that TopSpark reads. Give a table (text, .xlsx or "
                ".parquet), arrays (.npz or .mat), a picture, or a folder."
            )
        self._encoding, self._has_spaces = decoded.original_encoding, " " in text
        self._delimiter = self._sniffed()
        # Spreadsheets separate by semicolons where the comma is the decimal mark.
        self.decimal = "," if self._delimiter == ";" else "."

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that has content, with the number of its line."""
        with self._opened() as file:
            reader = csv.reader(file, delimiter=self._delimiter, skipinitialspace=True, strict=True)
            line = 1
            try:
                for cells in reader:
                    if any(map(str.strip, cells)):
                        is_comment = self._delimiter == " " and cells[0] == "#" and cells[1:]
                        yield line, cells[1:] if is_comment else cells
                    line = reader.line_num + 1
            except csv.Error as error:
                raise TopSparkError(
                    f"{self._path}, line {line}: {error}. Check its quotation marks."
                ) from error

    def frame(self, head: list[tuple[int, list[str]]], header: Header) -> pd.DataFrame:
        """The rows from the first of `head` on. Cells that are not plain numbers stay as typed."""
        start, width = head[0][0], len(header.names)
        words = {
            i for _, cells in head[:5] for i, c in enumerate(cells) if c and as_number(c) is None
        }
        words |= {i for i in (*header.ids, header.label) if i is not None}
        padded = max(width, *(len(cells) for _, cells in head)) + 1
        try:
            frame = self._parsed(start, padded, words)
            if more := {i for i, kind in enumerate(frame.dtypes) if kind.kind not in "iuf"} - words:
                frame = self._parsed(start, padded, words | more)
        except (pd.errors.ParserError, pd.errors.ParserWarning):
            frame = self._parsed(start, self._checked_width(start, width) + 1, set(range(width)))
        # pandas fills a short row up with empty cells, without a word.
        if frame[width - 1].isna().any():
            frame = frame.dropna(how="all")
        if frame[width - 1].isna().any() or frame.iloc[:, width:].notna().any(axis=None):
            self._checked_width(start, width)
        return frame.iloc[:, :width]

    def _parsed(self, start: int, width: int, words: set[int]) -> pd.DataFrame:
        with (
            self._opened() as file,
            warnings.catch_warnings(action="error", category=pd.errors.ParserWarning),
        ):
            for _ in range(start - 1):
                file.readline()
            pieces = pd.read_csv(
                file,
                sep=self._delimiter,
                decimal=self.decimal,
                names=range(width),
                index_col=False,
                converters=dict.fromkeys(words, lambda cell: cell or None),
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=self._has_spaces,  # It costs a tenth of the time.
                low_memory=False,
                chunksize=max(64, _VALUES_AT_ONCE // width),
            )
            return pd.concat(map(_compact, pieces))[list(range(width))]

    def _checked_width(self, start: int, width: int) -> int:
        """The most cells in a row, if every row has `width` of them and then only empty ones."""
        most = width
        for line, cells in self.rows():
            if line >= start and (len(cells) < width or any(map(str.strip, cells[width:]))):
                raise TopSparkError(
                    f"{self._path}, line {line} has {len(cells)} cells, but the table has {width} "
                    "columns. Mend or delete that row."
                )
            most = max(most, len(cells))
        return most

    def _opened(self) -> IO[str]:
        file = io.TextIOWrapper(self._open(), self._encoding)
        if file.read(1) != "\ufeff":
            file.seek(0)
        return file

    def _sniffed(self) -> str:
        lines: list[str] = []
        with self._opened() as file:
            for line in islice(filter(str.strip, file), HEAD_ROWS):
                if len(lines) > 8 and sum(map(len, lines)) > _SNIFFED_CHARACTERS:
                    break
                lines.append(line if len(line) < 1000 or '"' in line else line[:1000] + "\n")
        dialect = clevercsv.Detector().detect("".join(lines), delimiters=[",", ";", "\t", "|"])
        delimiter = (dialect and dialect.delimiter) or ","
        return (
            delimiter
            if not lines or statistics.median_high(delimiter in line for line in lines)
            else " "
        )


def _compact(piece: pd.DataFrame) -> pd.DataFrame:
    """Pixels as bytes, so that a large table is never held at eight bytes a value."""
    is_whole = (piece.dtypes == np.int64).to_numpy()
    values = piece.loc[:, is_whole].to_numpy()
    if not values.size or values.view(np.uint64).max() > 255:
        return piece
    small = pd.DataFrame(values.astype(np.uint8), piece.index, piece.columns[is_whole], copy=False)
    return pd.concat([small, piece.loc[:, ~is_whole]], axis=1)


def _largest_sheet(path: Path) -> tuple[bytes, tuple[str, ...]]:
    """A workbook's largest sheet, as the text that a spreadsheet would save."""
    with naming(path, zipfile.BadZipFile, ValueError, KeyError, SyntaxError):
        with zipfile.ZipFile(path) as archive:
            require_bytes(sum(member.file_size for member in archive.infolist()), path)
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    name = max(sheets, key=lambda name: sheets[name].size)
    text = sheets[name].to_csv(sep="\t", header=False, index=False)
    note = f"Of the sheets in {path}, only the largest is read: {name!r}."
    return text.encode(), (note,) * (sum(sheet.size > 0 for sheet in sheets.values()) > 1)
