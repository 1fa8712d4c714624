"""Long work cut into pieces that can be watched and stopped."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PIECE_SECONDS = 0.25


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
