"""Writing predictions as a CSV file in the user's own labels."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topspark.data.types import DataInfo
from topspark.files import Kind, replacing

PREDICTIONS = Kind.starting("a table of TopSpark's predictions", rb"index,prediction(,name)?\r?\n")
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
    names: NDArray[np.object_] | None = None,
) -> None:
    """Write `index,prediction` rows, and `name` if given. A silent image's prediction is empty."""
    cells = [_quoted(label) if isinstance(label, str) else str(label) for label in info.classes]
    cells.append("")  # Index -1.
    columns: dict[str, Any] = {
        "index": map(str, range(len(predictions)) if rows is None else rows.tolist()),
        "prediction": (cells[k] for k in predictions.tolist()),
    }
    if names is not None:
        columns["name"] = map(_quoted, names)
    with (
        replacing(path, PREDICTIONS) as scratch,
        # A file's name may be in no encoding at all.
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write(",".join(columns) + "\n")
        file.writelines(",".join(row) + "\n" for row in zip(*columns.values(), strict=True))


def _quoted(word: str) -> str:
    """Always, or a spreadsheet that splits at semicolons could cut a formula loose."""
    return '"' + csv_text(word).replace('"', '""') + '"'
