"""From what a reader found to checked, scaled and divided data."""

import hashlib
import json
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topspark.data.arrays import as_numbers, to_host
from topspark.data.fitting import with_coding
from topspark.data.labels import UNKNOWN, as_labels, classes_of, doubts, positions
from topspark.data.recordings import Recordings, content
from topspark.data.scaling import coded, conform
from topspark.data.source import ReadOptions, Samples, Source, few, require_inputs
from topspark.data.spikes import are_spikes, recorded
from topspark.data.types import DataInfo, Dataset, Label, Split
from topspark.errors import TopSparkError

_HELD_OUT_ONE_IN = 5


def build_dataset(
    source: Source, reading: ReadOptions, hold_out_seed: int | None, more_classes: Any = ()
) -> Dataset:
    """The source's own parts. Lacking a test part, a fifth is held out if there is a seed."""
    if source.train is None:
        raise TopSparkError(f"{source.name} has a test part only. Add the training part.")
    samples, like = _checked(source.train(reading), reading), reading.like
    place = samples.place
    if samples.labels is None:
        raise TopSparkError(
            f"{place} has no labels, and training needs them. Give a `label` column (or "
            "--label-column), a `y` array, an IDX labels file or a subfolder per class."
        )
    classes = classes_of(as_labels(more_classes, "classes") or samples.labels, place)
    if len(classes) == 1 and not like and not len(more_classes):
        raise TopSparkError(
            f"{place} has only one class ({few(list(classes))}), so there is nothing to tell "
            "apart. Check the label column or the subfolders, or add another class."
        )
    labels = positions(samples.labels, classes)
    seed = None if source.test else hold_out_seed
    kept, held = _divide(labels, seed)
    if seed is not None and len(held) == 0:
        raise TopSparkError(
            f"{place} has too few samples of each class to hold out a fifth for testing. "
            "Add samples, and check that the labels name classes."
        )
    info = DataInfo(
        name=source.name,
        classes=classes,
        scale=1.0,
        image_shape=samples.values.shape[1:],
        fingerprint="",
        builtin=source.builtin,
        hold_out_seed=seed,
        columns=samples.columns,
        label_column=samples.label_column,
        upright=like.upright if like else True,
    )
    if like and (like.coding or like.spikes):
        info = replace(like, name=info.name, classes=classes, hold_out_seed=seed, validation_size=0)
        images, notes = conform(samples, info)
    elif isinstance(images := samples.values, Recordings):
        timing: Any = {"steps": images.steps, "duration": images.duration}
        info, notes = replace(info, image_shape=images.sample_shape, spikes=True, **timing), ()
    else:
        info, notes = with_coding(info, samples, np.arange(len(labels))[kept], reading)
        images, inverted = coded(samples.values.reshape(len(labels), -1), (), info, place)
        notes += inverted
    whole = Split(images, labels, names=_names(samples))
    train = whole[kept]
    info = replace(info, fingerprint=_fingerprint(train, classes))
    if info.coding_name == "shared":
        info = replace(info, typical_peak=int(np.median(to_host(train.images.max(axis=1)))))
    if source.test:
        test, more = build_split(source.test(ReadOptions(reading.label_column, like=info)), info)
        notes += more
    elif seed is None:
        test = train[:0]
    else:
        test = whole.numbered()[held]
        notes += (
            f"{source.name} has no test part, so a stratified fifth ({len(held):,} of "
            f"{len(labels):,} samples, seed {seed}) is held out for testing.",
        )
    return Dataset(info, train, test, samples.notes + doubts(classes) + notes)


def build_split(samples: Samples, info: DataInfo) -> tuple[Split, tuple[str, ...]]:
    """Samples in the terms of a model's training data, and what to tell the user about them."""
    samples = _checked(samples, ReadOptions(like=info))
    images, notes = conform(samples, info)
    notes = samples.notes + notes
    if samples.labels is None:
        return Split(images, None, names=_names(samples)), notes
    labels = positions(samples.labels, info.classes)
    if unknown := [samples.labels[i] for i in np.flatnonzero(labels == UNKNOWN)]:
        notes += (
            f"{len(unknown):,} of {len(labels):,} samples in {samples.place} have a label that "
            f"is not in the training data ({few(sorted(set(unknown)))}). They count as wrong.",
        )
    return Split(images, labels, names=_names(samples)), notes


def held_out_part(whole: Split, info: DataInfo) -> Split | None:
    """What training left out of `whole`, or None if the model was trained on other data."""
    if whole.labels is None or (whole.labels == UNKNOWN).any():
        return None
    kept, held = _divide(whole.labels, info.hold_out_seed)
    if _fingerprint(whole[kept], info.classes) != info.fingerprint:
        return None
    return whole.numbered()[held]


def _checked(samples: Samples, reading: ReadOptions) -> Samples:
    """The same samples as one array of numbers or as recordings, and as many labels."""
    place = samples.place
    if are_spikes(samples.values, reading):
        samples = recorded(samples, reading)
        values = samples.values
    elif reading.duration:
        raise TopSparkError(f"--duration is for events, and {place} holds none. Leave it out.")
    else:
        values = as_numbers(samples.values, place)
    if len(values.shape) < 2 or 0 in values.shape:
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


def _names(samples: Samples) -> NDArray[np.object_] | None:
    return None if samples.names is None else np.array(samples.names, object)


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
    digest.update(content(train.images))
    digest.update(np.asarray(train.labels, "<i4").data)
    return digest.hexdigest()[:16]
