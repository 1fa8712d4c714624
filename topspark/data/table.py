"""Files with a row per sample, as values, labels and ids."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from topspark.data.columns import column_key, column_samples
from topspark.data.labels import from_text
from topspark.data.source import ReadOptions, Samples, few, naming, require_room
from topspark.data.table_header import Header, find_header
from topspark.data.table_text import HEAD_ROWS, TableText
from topspark.errors import TopSparkError

_ROWS_TO_TRUST_A_PATTERN = 10


def read_table(path: Path, reading: ReadOptions) -> Samples:
    if path.suffix.lower() in (".parquet", ".pq"):
        frame = _parquet(path)
        header = find_header([list(map(str, frame.columns))], path, reading, named=True)
        return _samples(frame, header, path, lambda row: f"row {row + 1}", reading, ".")
    with naming(path):
        text = TableText(path)
        head = list(islice(text.rows(), HEAD_ROWS))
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
    reading: ReadOptions,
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
