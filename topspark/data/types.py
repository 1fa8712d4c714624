"""Data as the rest of TopSpark sees it: bytes for images and indices for labels."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topspark.data.coding import ColumnCoding
from topspark.data.ink import as_pictures, has_dark_border
from topspark.data.recordings import Recordings
from topspark.errors import TopSparkError
from topspark.limits import MAX_CLASSES, MAX_INPUTS, MAX_TIMESTEPS
from topspark.names import INVERSIONS

Label = int | str

FULL_SCALE = 255


@dataclass(frozen=True)
class Split:
    """Images to train on or to test."""

    images: Any  # uint8 (count, inputs), C-contiguous and writable; or `Recordings`.
    labels: NDArray[np.int32] | None  # Indices into the classes; -1 for one never trained on.
    rows: NDArray[np.int64] | None = None  # Positions in the user's file, for a held-out subset.
    names: NDArray[np.object_] | None = None  # Each picture's file name, or each row's id.

    @classmethod
    def blank(cls, info: "DataInfo") -> "Split":
        """One sample that gives no input."""
        if not info.spikes:
            return cls(np.zeros((1, info.inputs), np.uint8), None)
        starts, stops = np.zeros((2, 1), np.int64)
        return cls(Recordings(np.zeros(0, np.uint32), starts, stops, info.image_shape), None)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, which: slice | NDArray[Any]) -> "Split":
        """The images of a slice or an index array, with their labels, rows and names."""
        others: Any = (self.labels, self.rows, self.names)
        return Split(self.images[which], *(None if a is None else a[which] for a in others))

    def numbered(self) -> "Split":
        """The same, but a part of it remembers its positions in the user's file."""
        return replace(self, rows=np.arange(len(self))) if self.rows is None else self

    def sample(self, count: int | None) -> "Split":
        """The first `count` images if they stand for the rest, or else some of every class."""
        if not count or count >= len(self) or self.labels is None:
            return self[:count]
        labels = self.labels + 1  # Unknown labels are a class too.
        if _starts_fairly(labels, count):
            return self[:count]
        sizes, by_class = np.bincount(labels), np.argsort(labels, kind="stable")
        ordered = labels[by_class]
        # How far through its own class each image is.
        depth = (np.arange(len(labels)) - (sizes.cumsum() - sizes)[ordered]) / sizes[ordered]
        return self.numbered()[np.sort(by_class[np.argsort(depth, kind="stable")[:count]])]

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
    scale: float  # The training data's maximum, less `offset`. Without `coding`, it becomes 255.
    image_shape: tuple[int, ...]  # Of one sample before coding; (columns,) for a table.
    fingerprint: str  # A short hash of the training images and labels.
    builtin: bool
    hold_out_seed: int | None = None  # None when nothing was held out.
    typical_peak: int = FULL_SCALE  # The median training image's largest byte.
    columns: tuple[str, ...] = ()  # A table's input columns, in the order of the inputs.
    label_column: str | None = None
    validation_size: int = 0  # Training images that were set aside after the fingerprint was taken.
    # A model of format 1 has none of the following, and their defaults are its behaviour.
    offset: float = 0.0  # The value that becomes 0: the training data's minimum, if negative.
    coding: ColumnCoding | None = None  # None where all values share one scale.
    invert: str = "never"  # With "auto", the pictures that are dark ink on light paper.
    upright: bool = False  # Whether EMNIST's files, which are stored transposed, are turned.
    spikes: bool = False  # Whether the samples are `Recordings`, which explains the next two.
    steps: int = 0
    duration: float = 0.0

    @property
    def coding_name(self) -> str:
        return self.coding.name if self.coding else "spikes" if self.spikes else "shared"

    @cached_property
    def width(self) -> int:
        """The values of one sample, as the user gives it."""
        return math.prod(self.image_shape)

    @cached_property
    def inputs(self) -> int:
        """The bytes of one sample, as the network gets it."""
        return self.coding.inputs if self.coding else self.width

    @cached_property
    def picture_shape(self) -> tuple[int, int, int] | None:
        """Height, width and channels, if the samples are pictures."""
        pictures = as_pictures(np.empty((0, self.width)), self.image_shape)
        return None if pictures is None else pictures.shape[1:]

    @cached_property
    def plain_shapes(self) -> frozenset[tuple[int, ...]]:
        """The shapes of a single sample that needs nothing but dividing by `scale`."""
        if self.coding or self.spikes or self.offset or self.invert == "always":
            return frozenset()
        shapes = (self.image_shape, (self.width,))
        return frozenset([*shapes, *((1, *shape) for shape in shapes)])

    def upgraded(self, weights: NDArray[np.float32]) -> "DataInfo":
        """For a model of format 1, whose weights alone show whether it learned from light ink."""
        pictures = as_pictures(weights, self.image_shape)
        if pictures is None:
            is_light = self.width >= 256 and 2 * np.median(weights) < weights.mean()
        else:
            is_light = has_dark_border(pictures)
        return replace(self, invert="auto") if self.builtin or is_light else self

    def to_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "DataInfo":
        """The inverse of `to_json`. Anything else raises ValueError, KeyError or TypeError."""
        fields: Any = {k: tuple(v) if type(v) is list else v for k, v in dict(stored).items()}
        if fields.get("coding") is not None:
            fields["coding"] = ColumnCoding.from_json(fields["coding"])
        info = cls(**fields)
        valid = {
            "name": type(info.name) is str,
            "classes": (_tuple_of(info.classes, int) or _tuple_of(info.classes, str))
            and 0 < len(set(info.classes)) == len(info.classes) <= MAX_CLASSES,
            "scale": type(info.scale) in (int, float) and 0 < info.scale < math.inf,
            "image_shape": _tuple_of(info.image_shape, int)
            and min(info.image_shape, default=0) > 0
            and info.width <= MAX_INPUTS,
            "fingerprint": type(info.fingerprint) is str,
            "builtin": type(info.builtin) is bool,
            "hold_out_seed": info.hold_out_seed is None or type(info.hold_out_seed) is int,
            "typical_peak": type(info.typical_peak) is int and 0 <= info.typical_peak <= FULL_SCALE,
            "columns": _tuple_of(info.columns, str)
            and (not info.columns or info.image_shape == (len(info.columns),)),
            "validation_size": type(info.validation_size) is int and info.validation_size >= 0,
            "label_column": info.label_column is None or type(info.label_column) is str,
            "offset": type(info.offset) in (int, float) and -math.inf < info.offset <= 0,
            "coding": not info.coding
            or (len(info.coding.ranges) == info.width and 0 < info.inputs <= MAX_INPUTS),
            "invert": info.invert in INVERSIONS,
            "upright": type(info.upright) is bool,
            "spikes": type(info.spikes) is bool and not (info.spikes and info.coding),
            "steps": type(info.steps) is int and 0 <= info.steps <= MAX_TIMESTEPS,
            "duration": type(info.duration) in (int, float) and 0 <= info.duration < math.inf,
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


def _starts_fairly(labels: NDArray[np.int32], count: int) -> bool:
    """Whether the first labels could be a random draw from them all."""
    shares = np.bincount(labels) / len(labels)
    changes, freedom = np.count_nonzero(np.diff(labels)), np.count_nonzero(shares) - 1
    if changes <= max(freedom, (1 - np.square(shares).sum()) * len(labels) / 2):
        return False  # Classes come in runs.
    found = np.bincount(labels[:count], minlength=len(shares))
    seen = found > 0
    # The G-test, at a level that shuffled data passes but for one time in 100,000 or so.
    surprise = 2 * (found[seen] * np.log(found[seen] / (count * shares[seen]))).sum()
    return bool(surprise < 12 + freedom + 5 * math.sqrt(2 * freedom))


def _tuple_of(items: object, kind: type) -> bool:
    return isinstance(items, tuple) and all(type(item) is kind for item in items)
