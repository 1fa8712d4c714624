"""Tables with a row per sample: text as programs and spreadsheets save it, .xlsx and Parquet."""

import csv
import gzip
import io
import statistics
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import clevercsv
import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from topspark.data.columns import as_number, column_key, column_samples
from topspark.data.labels import from_text
from topspark.data.source import Reading, Samples, few, naming, require_bytes, require_room
from topspark.data.table_header import Header, find_header
from topspark.errors import TopSparkError

_HEAD_ROWS = 50
_SNIFFED_CHARACTERS = 2**13
_VALUES_AT_ONCE = 2**22
_ROWS_TO_TRUST_A_PATTERN = 10


def read_table(path: Path, reading: Reading) -> Samples:
    if path.suffix.lower() in (".parquet", ".pq"):
        frame = _parquet(path)
        header = find_header([list(map(str, frame.columns))], path, reading, named=True)
        return _samples(frame, header, path, lambda row: f"row {row + 1}", reading, ".")
    with naming(path):
        text = _Text(path)
        head = list(islice(text.rows(), _HEAD_ROWS))
        if not head:
            raise TopSparkError(f"{path} is empty. Give a header and a row per sample.")
        header = find_header([cells for _, cells in head], path, reading)
        require_room((text.line_count, len(header.names) - 1 - len(header.ids)), 8, path)
        first = header.start + header.named
        if first == len(head):
            raise TopSparkError(f"{path} has a header but no samples. Give a row per sample.")
        frame = text.frame(head[first:], header)

    def line(row: int) -> str:
        return f"line {next(islice(text.rows(), first + row, None), (text.line_count,))[0]}"

    samples = _samples(frame, header, path, line, reading, text.decimal)
    title = f"{path} is read from line {head[header.start][0]}; above it is a title."
    return replace(samples, notes=text.notes + (title,) * bool(header.start) + samples.notes)


class _Text:
    """pandas parses the cells. The csv module shows the first rows, and finds a fault's line."""

    def __init__(self, path: Path) -> None:
        self._path, self.notes = path, tuple[str, ...]()
        self._open: Callable[[], Any] = partial(open, path, "rb")
        if path.suffix.lower() == ".gz":
            self._open = partial(gzip.open, path)
        elif path.suffix.lower() in (".xlsx", ".xlsm"):
            sheet, self.notes = _first_sheet(path)
            self._open = partial(io.BytesIO, sheet)
        size = self.line_count = 0
        file: Any
        with self._open() as file:
            while piece := file.read(2**24):
                size += len(piece)
                self.line_count += piece.count(b"\n") or piece.count(b"\r")
                require_bytes(size, path, beside=size)
            file.seek(0)
            decoded = UnicodeDammit(file.read(size), user_encodings=["utf-8", "windows-1252"])
        if "\0" in (text := decoded.unicode_markup or ""):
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
        file = io.TextIOWrapper(self._open(), self._encoding, "replace")
        if file.read(1) != "\ufeff":
            file.seek(0)
        return file

    def _sniffed(self) -> str:
        lines: list[str] = []
        with self._opened() as file:
            for line in islice(filter(str.strip, file), _HEAD_ROWS):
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


def _first_sheet(path: Path) -> tuple[bytes, tuple[str, ...]]:
    """A workbook's first sheet with content, as the text that a spreadsheet would save."""
    with naming(path, zipfile.BadZipFile, ValueError, KeyError, SyntaxError):
        with zipfile.ZipFile(path) as archive:
            require_bytes(sum(member.file_size for member in archive.infolist()), path)
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    filled = [name for name, sheet in sheets.items() if sheet.size] or list(sheets)
    note = f"Of the sheets in {path} ({few(filled)}), only the first is read."
    text = sheets[filled[0]].to_csv(sep="\t", header=False, index=False)
    return text.encode(), (note,) * (len(filled) > 1)


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    with naming(path, pyarrow.ArrowException), pyarrow.parquet.ParquetFile(path) as file:
        require_room((file.metadata.num_rows, file.metadata.num_columns - 1), 8, path)
        if nested := [
            field.name for field in file.schema_arrow if pyarrow.types.is_nested(field.type)
        ]:
            raise TopSparkError(
                f"{path} has lists or records in {few(nested)}. Give plain columns."
            )
        frame = file.read().to_pandas()
    return frame.reset_index(drop=not any(frame.index.names))


def _samples(
    frame: pd.DataFrame,
    header: Header,
    path: Path,
    row_name: Callable[[int], str],
    reading: Reading,
    decimal: str,
) -> Samples:
    names = header.names
    others = [i for i in range(len(names)) if i != header.label and i not in header.ids]
    inputs = frame.iloc[:, others].set_axis([names[i] for i in others], axis=1)
    samples = column_samples(inputs, header.named, str(path), row_name, reading.like, decimal)
    _refuse_bookkeeping(samples, row_name, is_training=not reading.like)

    def texts(column: int) -> list[str]:
        cells = frame.iloc[:, column].astype(object)
        return [str(cell).strip() for cell in cells.where(cells.notna(), "")]

    notes = samples.notes
    if header.ids:
        left_out = [names[i] or f"column {i + 1}" for i in header.ids]
        notes = (f"Left out of {path}, as ids or unnamed columns: {few(left_out)}.", *notes)
    # The best id is one that the user named, then a column of text such as file names.
    kept = set(samples.columns)
    text = [i for i in others if kept and column_key(names[i]) not in kept]
    ids = (
        [i for i in header.ids if names[i]]
        + [i for i in text if frame.iloc[:, i].is_unique]
        + header.ids
    )
    samples = replace(samples, notes=notes, names=texts(ids[0]) if ids else None)
    if header.label is None:
        return samples
    labels, name = texts(header.label), names[header.label]
    if "" in labels and any(labels):
        raise TopSparkError(
            f"{path}, {row_name(labels.index(''))} has no label. Fill it in or delete the row."
        )
    if not reading.label_column and not reading.like and column_key(name) != "label":
        notes += (f"The labels of {path} are taken from its column {name!r}.",)
    return replace(
        samples, labels=from_text(labels) if any(labels) else None, label_column=name, notes=notes
    )


def _refuse_bookkeeping(
    samples: Samples, row_name: Callable[[int], str], is_training: bool
) -> None:
    """Row numbers and totals look like data. In sorted rows, the number even gives the class."""
    values = samples.values
    if len(values) < _ROWS_TO_TRUST_A_PATTERN:
        return
    if is_training and values.shape[1] > 1 and (np.diff(values[:, 0].astype(float)) == 1).all():
        assert samples.cell
        column = samples.cell(0, 0).rpartition(", column ")[2]
        raise TopSparkError(
            f"{samples.place}, column {column} only counts the rows. Name it id, or delete it."
        )
    last = values[-1].astype(float)
    filled = np.isfinite(last)
    with np.errstate(all="ignore"):
        totals = np.nansum(values[:-1], axis=0, dtype=float)
    if last[filled].any() and np.allclose(totals[filled], last[filled], atol=0):
        raise TopSparkError(
            f"{samples.place}, {row_name(len(values) - 1)} is the total of the rows. Delete it."
        )
