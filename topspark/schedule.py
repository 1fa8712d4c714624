"""The order of training images, and long work cut into pieces that can be watched and stopped."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from topspark.backends.protocol import Array, Backend
from topspark.model import Model

# Called with the stage's name, the images done, and the images in all.
Progress = Callable[[str, int, int], None]

_PIECE_SECONDS = 0.25


def no_progress(stage: str, done: int, total: int) -> None:
    pass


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


def pieces(start: int, stop: int, first_size: int = 16) -> Iterator[tuple[int, int]]:
    """Yield ranges that grow until the caller spends about a quarter of a second on each."""
    size = first_size
    while start < stop:
        end, began = min(start + size, stop), time.perf_counter()
        yield start, end
        growth = _PIECE_SECONDS / max(time.perf_counter() - began, 1e-9)
        start, size = end, max(first_size, int(size * min(growth, 16)))


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C until the block ends, so that weights and position stay in step."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held = []
    previous = signal.signal(signal.SIGINT, lambda *_: held.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if held:
        signal.raise_signal(signal.SIGINT)


def train_together(
    models: Sequence[Model], images: Array, backend: Backend, progress: Progress = no_progress
) -> list[Model]:
    """Train networks of one shape, position and length at once: on a GPU, in the same launches."""
    stages = {(m.weights.shape, m.presented, m.parameters.presentations) for m in models}
    ((_, first, last),) = stages
    engine = backend.load([model.network() for model in models])
    shuffles = [Shuffle(model.parameters.seed, len(images)) for model in models]
    for start, stop in pieces(first, last):
        engine.train(images, np.stack([s.between(start, stop) for s in shuffles]), start)
        progress("train", stop, last)
    return [
        replace(model, weights=weights, thetas=thetas, presented=max(first, last))
        for model, (_, weights, thetas) in zip(models, engine.networks(), strict=True)
    ]
