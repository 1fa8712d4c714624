"""The validation split: training images set aside, which touch neither weights nor labels."""

from dataclasses import replace

import numpy as np

from topspark.data import Dataset, Split
from topspark.errors import TopSparkError


def set_aside(dataset: Dataset, size: int | None = None) -> tuple[Dataset, Split]:
    """The data set without `size` training images (default: a tenth), and those, shuffled."""
    images, labels = dataset.train.images, dataset.train.labels
    assert labels is not None
    size = size or max(1, len(images) // 10)
    if size >= len(images):
        raise TopSparkError(
            f"{dataset.info.name} has {len(images):,} training images, so setting {size:,} aside "
            "leaves none to learn from. Give a smaller --validation-size."
        )
    # The same for every seed, and in every NumPy: RandomState's streams never change.
    shuffled = np.random.RandomState([0, 2]).permutation(len(images))
    aside, kept = shuffled[:size], np.sort(shuffled[size:])
    info = replace(dataset.info, validation_size=size)
    rest = replace(dataset, info=info, train=Split(images[kept], labels[kept]))
    return rest, Split(images[aside], labels[aside])
