"""The order in which training shows its images."""

import numpy as np

from topspark.data.arrays import Array


class Shuffle:
    """Shuffled passes over the images. Any stretch follows from the seed, so training resumes."""

    def __init__(self, seed: int, images: int) -> None:
        self._seed, self._images = seed, images
        self._number, self._order = -1, np.zeros(0, np.int64)

    def between(self, start: int, stop: int) -> Array:
        parts = [np.zeros(0, np.int64)]
        while start < stop:
            number, offset = divmod(start, self._images)
            if number != self._number:
                random = np.random.RandomState([self._seed, 1, number])
                self._number, self._order = number, random.permutation(self._images)
            parts.append(self._order[offset : offset + stop - start])
            start += len(parts[-1])
        return np.concatenate(parts)
