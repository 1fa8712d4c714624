"""How fast this CPU can read and add, found by loops that do nothing else."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .noise import best_rate

Loop = Callable[[int], object]  # Makes so many passes.

_CACHE_LINE_WORDS = 8
_ROUNDS = 4
_HALVES = 4096


@njit(nogil=True)
def read_words(words: NDArray[np.uint64], passes: int) -> np.uint64:
    total = np.uint64(0)
    for _ in range(passes):
        for i in range(len(words)):
            total += words[i]
        words[-1] = total  # Or the compiler would sum once and multiply.
    return total


@njit(inline="always")
def _mixed(value: np.uint16, step: np.uint16) -> np.uint16:
    return np.uint16((value + step) ^ step)  # Adds alone would fold into a multiplication.


@njit(nogil=True)
def mix_halves(halves: NDArray[np.uint16], passes: int) -> None:
    for _ in range(passes):
        for i in range(len(halves)):
            # Four chains, to keep every vector unit busy.
            step = halves[i]
            a, b, c, d = step, np.uint16(step + 1), np.uint16(step + 2), np.uint16(step + 3)
            for _ in range(_ROUNDS):
                a, b, c, d = _mixed(a, step), _mixed(b, step), _mixed(c, step), _mixed(d, step)
            halves[i] = a ^ b ^ c ^ d


def read_bandwidth(working_set_bytes: int, threads: int = 1) -> float:
    """Bytes a second, when each thread reads a buffer of this size over and over."""
    length = max(1, working_set_bytes // 8)

    def reader() -> Loop:
        words = np.ones(length + _CACHE_LINE_WORDS, np.uint64)
        aligned = words[-words.ctypes.data // 8 % _CACHE_LINE_WORDS :][:length]
        return partial(read_words, aligned)

    return 8 * length * threads * best_rate(_together([reader() for _ in range(threads)]))


def integer_rate(threads: int = 1) -> float:
    """16-bit operations a second, in vector registers."""
    return (8 * _ROUNDS + 6) * _HALVES * threads * best_rate(integer_loop(threads))


def integer_loop(threads: int) -> Loop:
    return _together([partial(mix_halves, own) for own in np.ones((threads, _HALVES), np.uint16)])


def _together(loops: list[Loop]) -> Loop:
    pool = ThreadPoolExecutor(len(loops))  # Its threads end when the loop is dropped.
    return lambda passes: list(pool.map(lambda loop: loop(passes), loops))
