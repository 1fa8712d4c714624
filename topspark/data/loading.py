"""The ways in: a name, a path or arrays."""

from pathlib import Path
from typing import Any

from topspark.data.assemble import build_dataset, build_split, held_out_part
from topspark.data.formats import open_source
from topspark.data.named import SAMPLE
from topspark.data.source import Samples, Source
from topspark.data.types import DataInfo, Dataset, Split
from topspark.errors import TopSparkError


def load_dataset(
    source: str | Path = SAMPLE,
    *,
    data_dir: Path | None = None,
    label_column: str | None = None,
    seed: int = 0,
) -> Dataset:
    """Training and test data by name or path. `seed` picks the test fifth if there is none."""
    return build_dataset(open_source(source, data_dir, label_column, None), int(seed))


def from_arrays(
    x: Any,
    y: Any,
    x_test: Any = None,
    y_test: Any = None,
    *,
    hold_out: bool = True,
    seed: int = 0,
    name: str = "arrays",
) -> Dataset:
    """Data from arrays. Without `x_test` or `hold_out`, the test split is empty."""
    if x_test is None and y_test is not None:
        raise TopSparkError("y_test was given without x_test. Give both.")
    test = None if x_test is None else lambda: Samples(x_test, y_test, "x_test")
    source = Source(name, lambda: Samples(x, y, "x"), test)
    return build_dataset(source, int(seed) if hold_out else None)


def load_samples(
    source: str | Path,
    info: DataInfo,
    *,
    data_dir: Path | None = None,
    label_column: str | None = None,
    all_rows: bool = False,
) -> tuple[Split, tuple[str, ...]]:
    """What a model trained on `info` is tested on, and what to tell the user about it."""
    opened = open_source(source, data_dir, label_column, info)
    if opened.test:
        return build_split(opened.test(), info)
    assert opened.train is not None
    whole, notes = build_split(opened.train(), info)
    held_out = held_out_part(whole, info)
    if held_out is None:
        return whole, notes
    known = f"The model was trained on {opened.name}"
    if all_rows or len(held_out.images) == 0:
        return whole, (*notes, f"{known}, so its accuracy on all of it is flattering.")
    return held_out, (
        *notes,
        f"{known}, so only the held-out fifth ({len(held_out.images):,} of "
        f"{len(whole.images):,} samples) is used. --all-rows takes every sample.",
    )
