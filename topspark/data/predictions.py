"""Writing predictions as a CSV file in the user's own labels."""

import csv
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from topspark.data.types import DataInfo
from topspark.files import Kind, replacing

PREDICTIONS = Kind.starting("a table of TopSpark's predictions", rb"index,prediction\r?\n")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def csv_text(value: str) -> str:
    """Text that a spreadsheet shows, where it might have run it as a formula."""
    is_formula = value.startswith(_FORMULA_STARTS) or value.lstrip().startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def write_predictions(
    path: str | Path,
    predictions: NDArray[np.int32],
    info: DataInfo,
    rows: NDArray[np.int64] | None = None,
) -> None:
    """Write `index,prediction` rows. A prediction of -1, a silent image's, is left empty."""
    cells = [csv_text(label) if isinstance(label, str) else label for label in info.classes]
    indices = range(len(predictions)) if rows is None else rows.tolist()
    with (
        replacing(path, PREDICTIONS) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        file.write("index,prediction\n")
        # Words are quoted, or a spreadsheet that splits at semicolons could cut a formula loose.
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        for index, prediction in zip(indices, predictions.tolist(), strict=True):
            if prediction < 0:
                file.write(f"{index},\n")
            else:
                writer.writerow((index, cells[prediction]))
