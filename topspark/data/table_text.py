"""A table's text, as programs and spreadsheets save it, parsed into a DataFrame."""

import csv
import gzip
import io
import statistics
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import clevercsv
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from topspark.data.columns import EMPTY, as_number
from topspark.data.source import naming, require_bytes
from topspark.data.table_header import Header
from topspark.errors import TopSparkError

HEAD_ROWS = 50
_SNIFFED_BYTES = 2**13


class TableText:
    """Arrow parses the cells. The csv module shows the first rows, and finds a fault's line."""

    def __init__(self, path: Path) -> None:
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        text, self.notes = _largest_sheet(path) if is_workbook else (_decoded(path), ())
        text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        self._path, self._text = path, text.removeprefix("\ufeff").encode()
        self.line_count = sum(1 for _ in io.BytesIO(self._text))
        self._delimiter = _delimiter(self._text)
        # Spreadsheets separate by semicolons where the comma is the decimal mark.
        self.decimal = "," if self._delimiter == ";" else "."

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that has content, with the number of its line."""
        lines, line = map(bytes.decode, io.BytesIO(self._text)), 1
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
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
        start, width, text = head[0][0], len(header.names), self._text
        words = {i for _, row in head[:5] for i, c in enumerate(row) if c and as_number(c) is None}
        words |= {i for i in (*header.ids, header.label) if i is not None}
        # Arrow knows no padding and forgives stray quotes, so it gets other files tidied.
        filled, is_tidy = 0, self._delimiter != " "
        for line in islice(io.BytesIO(text), start - 1, None):
            filled += bool(line.lstrip(b' \t,;|"\n'))
            is_tidy &= not (b'"' in line and (line.count(b'"') % 2 or b' "' in line))
        if is_tidy:
            with suppress(pa.ArrowInvalid):
                if len(frame := self._parsed(text, start - 1, width, words)) == filled:
                    return frame
        with naming(self._path, pa.ArrowInvalid):
            return self._parsed(self._tidied(start, width), 0, width, words)

    def _parsed(self, text: bytes, skipped: int, width: int, words: set[int]) -> pd.DataFrame:
        names = list(map(str, range(width)))
        reading = ReadOptions(column_names=names, skip_rows=skipped, use_threads=False)
        reading.block_size = 2**21 + 64 * width  # A row must fit.
        parsing = ParseOptions(delimiter=self._delimiter, newlines_in_values=text is not self._text)
        empty = [form for word in EMPTY for form in (word, word.upper())]
        converting = ConvertOptions(null_values=empty, true_values=[], decimal_point=self.decimal)
        # Pixels stay bytes. Only as a last resort does Arrow find each column's type.
        for kind in (pa.uint8(), pa.float64(), None):
            kinds = {name: pa.string() if i in words else kind for i, name in enumerate(names)}
            converting.column_types = {name: kind for name, kind in kinds.items() if kind}
            with suppress(*[pa.ArrowInvalid] if kind else []):
                table = read_csv(pa.BufferReader(text), reading, parsing, converting)
                break
        blank = [field.name for field in table.schema if field.type == pa.null()]
        frame = table.to_pandas(use_threads=False)
        return frame.astype(dict.fromkeys(blank, float)) if blank else frame

    def _tidied(self, start: int, width: int) -> bytes:
        tidy = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True)
        writer = csv.writer(tidy, delimiter=self._delimiter)
        for line, cells in (row for row in self.rows() if row[0] >= start):
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise TopSparkError(
                    f"{self._path}, line {line} has {len(cells)} cells, but the table has {width} "
                    "columns. Mend or delete that row."
                )
            writer.writerow(cells[:width])
        return tidy.buffer.getvalue()


def _decoded(path: Path) -> str:
    size = 0
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while piece := file.read(2**22):  # Measured first, since gzip does not say.
            require_bytes(size := size + len(piece), path, beside=2 * size)
        file.seek(0)
        decoded = UnicodeDammit(file.read(size) or b"\n", user_encodings=("utf-8", "windows-1252"))
    if "\0" in (text := decoded.unicode_markup or "") or decoded.contains_replacement_characters:
        raise TopSparkError(
            f"{path} is not a kind of file that TopSpark reads. Give a table (text, .xlsx or "
            ".parquet), arrays (.npz or .mat), a picture, or a folder."
        )
    return text


def _delimiter(text: bytes) -> str:
    lines: list[str] = []
    for line in map(bytes.decode, islice(filter(bytes.strip, io.BytesIO(text)), HEAD_ROWS)):
        if len(lines) <= 8 or sum(map(len, lines)) <= _SNIFFED_BYTES:
            lines.append(line if len(line) < 1000 or '"' in line else line[:1000] + "\n")
    dialect = clevercsv.Detector().detect("".join(lines), delimiters=[",", ";", "\t", "|"])
    found = (dialect and dialect.delimiter) or ","
    return found if not lines or statistics.median_high(found in line for line in lines) else " "


def _largest_sheet(path: Path) -> tuple[str, tuple[str, ...]]:
    """A workbook's largest sheet, as the text that a spreadsheet would save."""
    with naming(path, zipfile.BadZipFile, ValueError, KeyError, SyntaxError):
        with zipfile.ZipFile(path) as archive:
            require_bytes(sum(member.file_size for member in archive.infolist()), path)
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    name = max(sheets, key=lambda name: sheets[name].size)
    note = f"Of the sheets in {path}, only the largest is read: {name!r}."
    notes = (note,) * (sum(sheet.size > 0 for sheet in sheets.values()) > 1)
    return sheets[name].to_csv(sep="\t", header=False, index=False), notes
