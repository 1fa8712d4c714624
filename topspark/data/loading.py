"""The ways in: a name, a path or arrays."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from topspark.data.assemble import build_dataset, build_split, held_out_part
from topspark.data.formats import open_source
from topspark.data.named import SAMPLE
from topspark.data.recordings import Recordings
from topspark.data.source import ReadOptions, Samples, Source
from topspark.data.spikes import recorded
from topspark.data.types import DataInfo, Dataset, Split
from topspark.errors import TopSparkError


def load_dataset(
    source: str | Path = SAMPLE,
    *,
    data_dir: Path | None = None,
    label_column: str | None = None,
    seed: int = 0,
    coding: str | None = None,
    invert: str | None = None,
    picture_shape: tuple[int, ...] | str | None = None,
    duration: float | None = None,
    like: DataInfo | None = None,
) -> Dataset:
    """Training and test data by name or path. `seed` picks the test fifth if there is none.

    With `like`, a model's `data`, it is read and coded as that model's training data was.
    """
    if isinstance(picture_shape, str):
        picture_shape = tuple(int(n) if n.isdecimal() else 0 for n in picture_shape.split("x"))
    reading = ReadOptions(label_column, coding or "auto", invert, picture_shape, like, duration)
    return build_dataset(open_source(source, data_dir, reading), reading, int(seed))


def from_arrays(
    x: Any,
    y: Any = None,
    x_test: Any = None,
    y_test: Any = None,
    *,
    hold_out: bool = True,
    seed: int = 0,
    name: str = "arrays",
    coding: str = "auto",
    invert: str | None = None,
    duration: float | None = None,
    classes: Any = (),
) -> Dataset:
    """Data from arrays. Without `x_test` or `hold_out`, the test split is empty.

    `classes` names every class, where `y` is a first batch that may lack some. A data set of
    spikes, such as Tonic's, brings its own labels.
    """
    if x_test is None and y_test is not None:
        raise TopSparkError("y_test was given without x_test. Give both.")
    test = None if x_test is None else partial(Samples.of, x_test, y_test, "x_test")
    source = Source(name, partial(Samples.of, x, y, "x"), test)
    reading = ReadOptions(coding=coding, invert=invert, duration=duration)
    return build_dataset(source, reading, int(seed) if hold_out else None, classes)


def as_recordings(spikes: Any, *, duration: float | None = None) -> Recordings:
    """Spike trains or events in the sparse form that every call takes in place of images."""
    reading = ReadOptions(coding="spikes", duration=duration)
    return recorded(Samples(spikes, None, "The input"), reading).values


def load_samples(
    source: str | Path,
    info: DataInfo,
    *,
    data_dir: Path | None = None,
    label_column: str | None = None,
    invert: str | None = None,
    all_rows: bool = False,
) -> tuple[Split, tuple[str, ...]]:
    """What a model trained on `info` is tested on, and what to tell the user about it."""
    info = replace(info, invert=invert or info.invert)
    reading = ReadOptions(label_column, invert=invert, like=info)
    opened = open_source(source, data_dir, reading)
    if opened.test:
        return build_split(opened.test(reading), info)
    assert opened.train is not None
    whole, notes = build_split(opened.train(reading), info)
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
