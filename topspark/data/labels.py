"""The user's own labels, and their positions among a model's classes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topspark.data.arrays import to_host
from topspark.data.types import DataInfo, Label
from topspark.errors import TopSparkError
from topspark.limits import MAX_CLASSES

UNKNOWN = -1

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_ZERO_DECIMALS = re.compile(r"(?<=[0-9])[.,]0+$")


def class_indices(labels: Any, info: DataInfo) -> NDArray[np.int32]:
    """Each label's position in `info.classes`, or -1 if it is not there."""
    return positions(as_labels(labels, "The labels"), info.classes)


def positions(labels: list[Label], classes: tuple[Label, ...]) -> NDArray[np.int32]:
    # Matched as text, since one file's 7 is another's "7" or "7.0". An exact match comes first.
    known = {_ZERO_DECIMALS.sub("", str(label)): i for i, label in enumerate(classes)}
    known |= {str(label): i for i, label in enumerate(classes)}
    found = {
        label: known.get(str(label), known.get(_ZERO_DECIMALS.sub("", str(label)), UNKNOWN))
        for label in set(labels)
    }
    return np.array([found[label] for label in labels], np.int32)


def classes_of(labels: list[Label], place: str) -> tuple[Label, ...]:
    classes = set(labels)
    if len(classes) > MAX_CLASSES:
        raise TopSparkError(
            f"{place} has {len(classes):,} different labels, and the limit is {MAX_CLASSES:,}. "
            "Check that the labels name classes, not samples."
        )
    return tuple(sorted(classes))


def from_text(texts: Sequence[str]) -> list[Label]:
    """Integers if every label is written as one; otherwise the text, so that 007 stays 007."""
    if all(_PLAIN_INTEGER.fullmatch(text) for text in set(texts)):
        return [int(text) for text in texts]
    return list(texts)


def as_labels(labels: Any, place: str) -> list[Label]:
    """Any sequence of labels as a list of integers only or of strings only."""
    # As objects, since NumPy would turn the NaN in a list of words into the word "nan".
    array = np.array(labels, object) if isinstance(labels, list | tuple) else to_host(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise TopSparkError(
            f"{place}: the labels have shape {array.shape}. Give one label per sample "
            "(for one-hot labels, their argmax)."
        )
    if array.dtype.kind in "iu":
        return array.tolist()
    found = [_label(item, place, sample) for sample, item in enumerate(array.tolist())]
    if any(isinstance(label, str) for label in found):
        return [str(label) for label in found]
    return found


def _label(item: Any, place: str, sample: int) -> Label:
    if getattr(item, "ndim", None) == 0:
        item = item.item()
    if isinstance(item, bytes):
        item = item.decode(errors="backslashreplace")
    # An empty label could not be told from a silent image's prediction.
    if isinstance(item, str) and item:
        return item
    if isinstance(item, int) or (isinstance(item, float) and item.is_integer()):
        return int(item)
    raise TopSparkError(
        f"{place}: the label of sample {sample} (counted from 0) is {item!r}. "
        "Give every sample a whole number or a word."
    )
