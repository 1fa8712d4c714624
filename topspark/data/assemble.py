"""From what a reader found to checked, scaled and divided data."""

import hashlib
import json
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topspark.data.arrays import as_numbers, to_host
from topspark.data.labels import UNKNOWN, as_labels, classes_of, doubts, positions
from topspark.data.scaling import checked_peak, conform, to_bytes
from topspark.data.source import Samples, Source, few, require_inputs
from topspark.data.types import DataInfo, Dataset, Label, Split
from topspark.errors import TopSparkError

_HELD_OUT_ONE_IN = 5


def build_dataset(source: Source, hold_out_seed: int | None) -> Dataset:
    """The source's own parts. Lacking a test part, a fifth is held out if there is a seed."""
    if source.train is None:
        raise TopSparkError(f"{source.name} has a test part only. Add the training part.")
    samples = _checked(source.train())
    place = samples.place
    if samples.labels is None:
        raise TopSparkError(
            f"{place} has no labels, and training needs them. Give a `label` column (or "
            "--label-column), a `y` array, an IDX labels file or a subfolder per class."
        )
    rows = samples.values.reshape(len(samples.values), -1)
    checked_peak(rows, place)
    classes = classes_of(samples.labels, place)
    labels = positions(samples.labels, classes)
    seed = None if source.test else hold_out_seed
    kept, held = _divide(labels, seed)
    if seed is not None and len(held) == 0:
        raise TopSparkError(
            f"{place} has too few samples of each class to hold out a fifth for testing. "
            "Add samples, and check that the labels name classes."
        )
    scale = float(rows.max(axis=1)[kept].max())
    if scale == 0:
        raise TopSparkError(f"Every training value in {place} is 0, so no input would spike.")

    images = to_bytes(rows, scale)
    train = Split(images[kept], labels[kept])
    info = DataInfo(
        name=source.name,
        classes=classes,
        scale=scale,
        image_shape=samples.values.shape[1:],
        fingerprint=_fingerprint(train, classes),
        builtin=source.builtin,
        hold_out_seed=seed,
        typical_peak=int(np.median(to_host(train.images.max(axis=1)))),
        columns=samples.columns,
        label_column=samples.label_column,
    )
    notes: tuple[str, ...] = ()
    if source.test:
        test, notes = build_split(source.test(), info)
    elif seed is None:
        test = train.first(0)
    else:
        test = Split(images[held], labels[held], held)
        notes = (
            f"{source.name} has no test part, so a stratified fifth ({len(held):,} of "
            f"{len(labels):,} samples, seed {seed}) is held out for testing.",
        )
    return Dataset(info, train, test, samples.notes + doubts(classes) + notes)


def build_split(samples: Samples, info: DataInfo) -> tuple[Split, tuple[str, ...]]:
    """Samples in the terms of a model's training data, and what to tell the user about them."""
    samples = _checked(samples)
    images = conform(_in_column_order(samples, info), info, samples.place)
    if samples.labels is None:
        return Split(images, None), samples.notes
    labels = positions(samples.labels, info.classes)
    notes = samples.notes
    if unknown := [samples.labels[i] for i in np.flatnonzero(labels == UNKNOWN)]:
        notes += (
            f"{len(unknown):,} of {len(labels):,} samples in {samples.place} have a label that "
            f"is not in the training data ({few(sorted(set(unknown)))}). They count as wrong.",
        )
    return Split(images, labels), notes


def held_out_part(whole: Split, info: DataInfo) -> Split | None:
    """What training left out of `whole`, or None if the model was trained on other data."""
    if whole.labels is None or (whole.labels == UNKNOWN).any():
        return None
    kept, held = _divide(whole.labels, info.hold_out_seed)
    trained_on = Split(whole.images[kept], whole.labels[kept])
    if _fingerprint(trained_on, info.classes) != info.fingerprint:
        return None
    return Split(whole.images[held], whole.labels[held], held)


def _checked(samples: Samples) -> Samples:
    """The same samples as one array of numbers and as many labels."""
    place = samples.place
    values = as_numbers(samples.values, place)
    if values.ndim < 2 or values.size == 0:
        raise TopSparkError(
            f"{place} has shape {values.shape}. Give at least one sample, as (samples, inputs) "
            "or (samples, height, width)."
        )
    require_inputs(math.prod(values.shape[1:]), place)
    labels = None if samples.labels is None else as_labels(samples.labels, place)
    if labels is not None and len(labels) != len(values):
        raise TopSparkError(
            f"{place} has {len(values):,} samples but {len(labels):,} labels. "
            "Give one label per sample."
        )
    return replace(samples, values=values, labels=labels)


def _in_column_order(samples: Samples, info: DataInfo) -> Any:
    """A table's values with its columns where the training table had them."""
    if not samples.columns or not info.columns or samples.columns == info.columns:
        return samples.values
    position = {name: i for i, name in enumerate(samples.columns)}
    missing = [name for name in info.columns if name not in position]
    extra = sorted(position.keys() - set(info.columns))
    if missing or extra:
        faults = [f"lacks {few(missing)}"] * bool(missing) + [f"adds {few(extra)}"] * bool(extra)
        raise TopSparkError(
            f"{samples.place} has {len(position)} input columns and the training data has "
            f"{len(info.columns)}: it {' and '.join(faults)}. Give it the same columns."
        )
    return samples.values[:, [position[name] for name in info.columns]]


def _divide(
    labels: NDArray[np.int32], seed: int | None
) -> tuple[slice | NDArray[np.int64], NDArray[np.int64]]:
    """The rows to train on and the rows to test, each in the order of the file."""
    if seed is None:
        return slice(None), np.empty(0, np.int64)
    # Unlike default_rng's, this stream is frozen: a saved model finds its fifth in any NumPy.
    shuffled = np.random.RandomState(seed % 2**32).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    held = np.zeros(len(labels), bool)
    held[by_class[_HELD_OUT_ONE_IN - 1 :: _HELD_OUT_ONE_IN]] = True
    held &= np.bincount(labels)[labels] > 1  # A class's only sample is needed for training.
    return np.flatnonzero(~held), np.flatnonzero(held)


def _fingerprint(train: Split, classes: tuple[Label, ...]) -> str:
    digest = hashlib.sha256(json.dumps([train.images.shape, classes]).encode())
    digest.update(to_host(train.images).data)
    digest.update(np.asarray(train.labels, "<i4").data)
    return digest.hexdigest()[:16]
