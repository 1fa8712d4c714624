"""Which images a sweep trains on, labels with, chooses by and tests on."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from topspark.data import Dataset, Split, load_dataset
from topspark.data.recordings import content
from topspark.sweep.probe import probe_data


class DataOptions(NamedTuple):
    data_dir: Path | None = None
    label_column: str | None = None
    label_size: int | None = None
    validation_size: int | None = None
    test_size: int | None = None
    coding: str | None = None
    invert: str | None = None
    picture_shape: str | None = None
    duration: float | None = None


class SweepData(NamedTuple):
    dataset: Dataset  # Without the validation images.
    labelling: Split
    validation: Split
    test: Split
    probing: Dataset
    fingerprint: str  # Of all training and test images.

    def sizes(self) -> dict[str, int]:
        splits = {"label": self.labelling, "validation": self.validation, "test": self.test}
        return {f"{name}_size": len(split) for name, split in splits.items()}

    def picks(self) -> list[str]:
        """Hashes of the labelling and test images, where their sizes do not tell which they are."""
        pairs = ((self.labelling, self.dataset.train), (self.test, self.dataset.test))
        return [
            hashlib.sha256(content(part.images)).hexdigest()
            for part, split in pairs
            if len(part) < len(split) and not np.array_equal(part.images, split.images[: len(part)])
        ]


def set_aside(dataset: Dataset, size: int | None = None) -> tuple[Dataset, Split]:
    """The rest, and the validation images: `size` training images, by default a tenth.

    They touch neither weights nor labels, so a choice made on them leaves the test images fair.
    """
    return dataset.without_validation(size)


def load_split(source: str, seed: int, options: DataOptions) -> SweepData:
    reading = {k: v for k, v in options._asdict().items() if not k.endswith("_size")}
    whole = load_dataset(source, seed=seed, **reading)
    digest = hashlib.sha256(whole.info.fingerprint.encode())
    for array in (whole.test.images, whole.test.labels):
        digest.update(b"" if array is None else content(array))
    dataset, validation = set_aside(whole, options.validation_size)
    labelling, test = dataset.train.sample(options.label_size), whole.test.sample(options.test_size)
    return SweepData(
        dataset, labelling, validation, test, probe_data(whole), digest.hexdigest()[:16]
    )
