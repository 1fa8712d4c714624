"""Random numbers as a hash of (seed, key, input, step): no state, so no order to depend on."""

import numpy as np

from .arithmetic import Int, rule

GOLDEN = 0x9E3779B9


@rule
def multiply_add(a: Int, b: Int, c: Int) -> np.uint32:
    """a * b + c, modulo 2**32."""
    product = np.uint64(np.uint32(a)) * np.uint64(np.uint32(b))
    return np.uint32(product + np.uint64(np.uint32(c)))


@rule
def mix(x: np.uint32) -> np.uint32:
    """Chris Wellons's `lowbias32`: a bijection in which each input bit flips half the output."""
    x = multiply_add(x ^ (x >> np.uint32(16)), 0x7FEB352D, 0)
    x = multiply_add(x ^ (x >> np.uint32(15)), 0x846CA68B, 0)
    return np.uint32(x ^ (x >> np.uint32(16)))


@rule
def fold(state: Int, value: Int) -> np.uint32:
    """Hash one more value into `state`."""
    return mix(multiply_add(value, GOLDEN, state))


@rule
def presentation_stream(seed: Int, key: Int) -> np.uint32:
    return fold(fold(1, seed), key)


@rule
def pixel_key(index: Int, byte: Int) -> np.uint32:
    """One lit pixel's term of an image's key. The key is their sum, so any order will do."""
    return mix(multiply_add(index, 256, byte))
