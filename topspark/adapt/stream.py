"""The images that `adapt` runs on, and those from which it learns what to expect of each T."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from topspark.adapt.options import AdaptOptions
from topspark.data import DataInfo, Dataset, Split, load_dataset, load_samples
from topspark.data.recordings import joined
from topspark.data.shuffle import Shuffle
from topspark.errors import TopSparkError
from topspark.limits import require_memory

_PROFILE_IMAGES = 10_000


class Stream(NamedTuple):
    images: Split
    starts: dict[str, int]  # Where each data set begins.
    tests: dict[str, Split]  # For a learner: each data set's test images, which it never sees.
    notes: list[str]


class Reader(NamedTuple):
    """Loads data in the terms of a model that was trained on `info`."""

    info: DataInfo
    options: AdaptOptions

    def stream(self, sources: Sequence[str]) -> Stream:
        """So many shuffled images of each source: training images to learn, or else test images."""
        parts: list[Split] = []
        starts, tests, notes, options = {}, {}, list[str](), self.options
        for source in sources:
            if options.learn:
                dataset = self._matching(source)
                images, tests[source], told = dataset.train, dataset.test, dataset.notes
            else:
                images, told = load_samples(source, self.info, **self._reading())
            starts[source] = sum(map(len, parts))
            parts.append(_shuffled(images, options.images or len(images)))
            notes += told
        labels = [p.labels for p in parts if p.labels is not None]
        known = np.concatenate(labels) if len(labels) == len(parts) else None
        images = Split(joined([p.images for p in parts]), known)
        return Stream(images, starts, tests, notes)

    def training_sample(self, source: str) -> Split | None:
        """Some of the images that the model learned from, if they are at hand."""
        try:
            dataset = self._dataset(self.info.name if self.info.builtin else source)
        except TopSparkError:
            return None
        if dataset.info.fingerprint != self.info.fingerprint:
            return None
        return _shuffled(dataset.train, min(_PROFILE_IMAGES, len(dataset.train)))

    def _dataset(self, source: str) -> Dataset:
        seed = self.info.hold_out_seed or 0
        return load_dataset(source, seed=seed, like=self.info, **self._reading())

    def _reading(self) -> dict[str, Any]:
        return {key: vars(self.options)[key] for key in ("data_dir", "label_column", "invert")}

    def _matching(self, source: str) -> Dataset:
        dataset = self._dataset(source)
        new, own = dataset.info, self.info
        if (new.inputs, new.columns, new.classes) != (own.inputs, own.columns, own.classes):
            raise TopSparkError(
                f"{source} has other inputs, columns or classes than {own.name}, which the model "
                "learned from. --learn needs the same, so train a new model for this data."
            )
        return dataset


def _shuffled(images: Split, count: int) -> Split:
    """Files often come sorted by class. A count past the end starts another pass."""
    require_memory(2 * count * (images.images.shape[1] + 16), "The stream", "Use fewer --images.")
    return images[Shuffle(0, len(images)).between(0, count)]
