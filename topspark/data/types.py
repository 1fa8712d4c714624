"""Data as the rest of TopSpark sees it: bytes for images and indices for labels."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topspark.errors import TopSparkError
from topspark.limits import MAX_CLASSES, MAX_INPUTS

Label = int | str

FULL_SCALE = 255


@dataclass(frozen=True)
class Split:
    """Images to train on or to test."""

    images: NDArray[np.uint8]  # (count, inputs), C-contiguous and writable.
    labels: NDArray[np.int32] | None  # Indices into the classes; -1 for one never trained on.
    rows: NDArray[np.int64] | None = None  # Positions in the user's file, for a held-out subset.

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, which: slice | NDArray[Any]) -> "Split":
        """The images of a slice or an index array, with their labels and rows."""
        return Split(
            self.images[which],
            None if self.labels is None else self.labels[which],
            None if self.rows is None else self.rows[which],
        )

    def first(self, count: int | None) -> "Split":
        """The first `count` images, or all of them for None."""
        return self[:count]

    def spread(self, most: int) -> "Split":
        """At most so many images, evenly spaced, since a file may be sorted by class."""
        return self[:: -(-len(self) // most) or 1]

    def accuracy(self, predictions: NDArray[np.int32]) -> float | None:
        """The share of right predictions, or None with no labels or no images."""
        if self.labels is None or not len(self.labels):
            return None
        # An unknown label and a missing prediction are both -1, and are not a match.
        return float(np.mean((predictions >= 0) & (predictions == self.labels)))


@dataclass(frozen=True)
class DataInfo:
    """What a model must remember of its training data to read more of the same kind."""

    name: str
    classes: tuple[Label, ...]  # The user's own labels, sorted.
    scale: float  # The value that becomes 255: the training data's maximum.
    image_shape: tuple[int, ...]  # (inputs,) when unknown.
    fingerprint: str  # A short hash of the training images and labels.
    builtin: bool
    hold_out_seed: int | None = None  # None when nothing was held out.
    typical_peak: int = FULL_SCALE  # The median training image's largest byte.
    columns: tuple[str, ...] = ()  # A table's input columns, in the order of the inputs.
    label_column: str | None = None
    validation_size: int = 0  # Training images that were set aside after the fingerprint was taken.

    @property
    def inputs(self) -> int:
        return math.prod(self.image_shape)

    def to_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "DataInfo":
        """The inverse of `to_json`. Anything else raises ValueError, KeyError or TypeError."""
        fields: Any = {k: tuple(v) if type(v) is list else v for k, v in dict(stored).items()}
        info = cls(**fields)
        valid = {
            "name": type(info.name) is str,
            "classes": (_tuple_of(info.classes, int) or _tuple_of(info.classes, str))
            and 0 < len(set(info.classes)) == len(info.classes) <= MAX_CLASSES,
            "scale": type(info.scale) in (int, float) and 0 < info.scale < math.inf,
            "image_shape": _tuple_of(info.image_shape, int)
            and min(info.image_shape, default=0) > 0
            and info.inputs <= MAX_INPUTS,
            "fingerprint": type(info.fingerprint) is str,
            "builtin": type(info.builtin) is bool,
            "hold_out_seed": info.hold_out_seed is None or type(info.hold_out_seed) is int,
            "typical_peak": type(info.typical_peak) is int and 0 <= info.typical_peak <= FULL_SCALE,
            "columns": _tuple_of(info.columns, str)
            and (not info.columns or info.image_shape == (len(info.columns),)),
            "validation_size": type(info.validation_size) is int and info.validation_size >= 0,
            "label_column": info.label_column is None or type(info.label_column) is str,
        }
        if wrong := [field for field, is_valid in valid.items() if not is_valid]:
            raise ValueError(f"the description of the data has an invalid {wrong[0]}")
        return info


@dataclass(frozen=True)
class Dataset:
    info: DataInfo
    train: Split
    test: Split
    notes: tuple[str, ...] = ()  # What the user must be told, such as the hold-out.

    def without_validation(self, size: int | None = None) -> tuple["Dataset", Split]:
        """The data set without `size` training images (default: a tenth), and those, shuffled."""
        count = len(self.train)
        size = size or max(1, count // 10)
        if size >= count:
            raise TopSparkError(
                f"{self.info.name} has {count:,} training images, so setting {size:,} aside "
                "leaves none to learn from. Give a smaller --validation-size."
            )
        # The same for every seed, and in every NumPy: RandomState's streams never change.
        shuffled = np.random.RandomState([0, 2]).permutation(count)
        info = replace(self.info, validation_size=size)
        rest = replace(self, info=info, train=self.train[np.sort(shuffled[size:])])
        return rest, self.train[shuffled[:size]]


def _tuple_of(items: object, kind: type) -> bool:
    return isinstance(items, tuple) and all(type(item) is kind for item in items)
