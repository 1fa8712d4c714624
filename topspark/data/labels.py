"""The user's own labels, and their positions among a model's classes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topspark.data.arrays import to_host
from topspark.data.source import few
from topspark.data.types import DataInfo, Label
from topspark.errors import TopSparkError
from topspark.limits import MAX_CLASSES

UNKNOWN = -1

# 7, 7.0 and 7.000e+00, as pandas and NumPy write them, but not 007 or the code 7E2.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})([.,][0-9]+)?([eE]\+[01][0-9])?")


def class_indices(labels: Any, info: DataInfo) -> NDArray[np.int32]:
    """Each label's position in `info.classes`, or -1 if it is not there."""
    return positions(as_labels(labels, "The labels"), info.classes)


def positions(labels: list[Label], classes: tuple[Label, ...]) -> NDArray[np.int32]:
    # Matched as text, since one file's 7 is another's "7" or "7.0". An exact match comes first.
    known = {_by_value(label): i for i, label in enumerate(classes)}
    exact = {str(label): i for i, label in enumerate(classes)}
    found = {
        label: exact.get(str(label), known.get(_by_value(label), UNKNOWN)) for label in set(labels)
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


def doubts(classes: tuple[Label, ...]) -> tuple[str, ...]:
    """Notes on classes that may be typing mistakes. They may be meant, so they are kept."""
    spellings = defaultdict(list)
    for label in classes:
        spellings[unicodedata.normalize("NFKC", str(label)).casefold().strip(". ")].append(label)
    notes = []
    if alike := [label for group in spellings.values() if len(group) > 1 for label in group]:
        notes.append(f"These labels look alike, but are separate classes: {few(alike)}.")
    words = [label for label in classes if not str(label).lstrip("-")[:1].isdigit()]
    if 0 < 2 * len(words) < len(classes):
        notes.append(f"Most labels are numbers, but these are classes too: {few(words)}.")
    return tuple(notes)


def from_text(texts: Sequence[str]) -> list[Label]:
    """Integers if every label is a whole number; otherwise the text, so that 007 stays 007."""
    values = {text: _by_value(text) for text in set(texts)}
    if all(isinstance(value, int) for value in values.values()):
        return [values[text] for text in texts]
    return [unicodedata.normalize("NFC", text) for text in texts]


def _by_value(label: Label) -> Label:
    """One form for the ways to write a whole number, or an accent (macOS has its own)."""
    if not isinstance(label, str):
        return label
    if _NUMBER.fullmatch(label) and (number := Decimal(label.replace(",", "."))) == int(number):
        return int(number)
    return unicodedata.normalize("NFC", label)


def as_labels(labels: Any, place: str) -> list[Label]:
    """Any sequence of labels as a list of integers only or of strings only."""
    # As objects, since NumPy would turn the NaN in a list of words into the word "nan".
    array = np.array(labels, object) if isinstance(labels, list | tuple) else to_host(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
        array = array.argmax(axis=1)  # One-hot.
    if array.ndim != 1:
        raise TopSparkError(
            f"{place}: the labels have shape {array.shape}. Give one label per sample, "
            "or one-hot rows with a single 1 in each."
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
