"""Long work cut into pieces that can be watched and stopped."""

# Its fork hook takes a lock that a piece may need. Hooks run last first, so ours must come later.
import concurrent.futures.thread  # noqa: F401
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PIECE_SECONDS = 0.25
_MOST_GROWTH = 16

_forking = threading.RLock()
_unforked: "set[threading.RLock]" = set()


class Pace:
    """How many steps take about a quarter of a second, as learned from the pieces so far."""

    def __init__(self, fewest_steps: int) -> None:
        self.steps = self._fewest = fewest_steps

    def pieces(self, start: int, stop: int, timesteps: int = 1) -> Iterator[tuple[int, int]]:
        """Yield ranges of images, and time what the caller does with each."""
        while start < stop:
            size, began = max(1, self.steps // timesteps), time.perf_counter()
            yield start, min(start + size, stop)
            growth = _PIECE_SECONDS / max(time.perf_counter() - began, 1e-9)
            start += size
            if start <= stop or growth < 1:  # A remainder that was quick says nothing.
                self.steps = max(self._fewest, int(size * timesteps * min(growth, _MOST_GROWTH)))


def pieces(start: int, stop: int, first_size: int = 16) -> Iterator[tuple[int, int]]:
    return Pace(first_size).pieces(start, stop)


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


def unforked(work: Callable[[], None]) -> None:
    """Make other threads' forks wait for `work`, so that no child gets half-changed weights."""
    with (running := threading.RLock()):
        try:
            with _forking:
                _unforked.add(running)
            work()
        finally:
            _unforked.discard(running)


def _wait_for_work() -> None:
    _forking.acquire()
    for running in _unforked.copy():
        with running:
            pass


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_work, after_in_parent=_forking.release, after_in_child=_forking.release
    )
