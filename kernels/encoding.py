"""From pixel bytes to input spikes. An input spikes when a 24-bit draw is under its limit."""

import math

import numpy as np

from .arithmetic import ZERO, Array, Float, Int, divide, mul, rule
from .constants import EVEN, FIRST, Constants
from .hashing import fold, multiply_add

CERTAIN = 2**24


@rule
def image_gain(c: Constants, sum_of_squares: Int) -> Float:
    """The factor from byte to limit. With `input_norm`, it gives every image the same L2 norm."""
    if c.input_norm == ZERO or sum_of_squares == 0:
        return c.rate_gain
    norm = np.float32(math.sqrt(np.float32(sum_of_squares)))
    return mul(c.rate_gain, divide(c.input_norm, norm))


@rule
def spike_limit(byte: Int, gain: Float) -> np.int32:
    """min(1, intensity * rate * dt), in units of 2**-24."""
    return np.int32(min(mul(np.float32(byte), gain), np.float32(CERTAIN)))


@rule
def input_phase(stream: np.uint32, index: Int) -> np.uint32:
    return fold(stream, index)


@rule
def input_spikes(c: Constants, phase: np.uint32, limit: np.int32, step: Int) -> bool:
    if c.spacing == FIRST:
        return first_spike(limit, step)
    if c.spacing == EVEN:
        return even_spike(phase, limit, step)
    return random_spike(phase, limit, step)


@rule
def random_spike(phase: np.uint32, limit: np.int32, step: Int) -> bool:
    return bool(np.int32(fold(phase, step) >> np.uint32(8)) < limit)


@rule
def even_spike(phase: np.uint32, limit: np.int32, step: Int) -> bool:
    """The phase advances by the limit, so it wraps once in every 1/p steps."""
    return bool(np.int32(multiply_add(step, limit, phase) & np.uint32(CERTAIN - 1)) < limit)


@rule
def first_spike(limit: np.int32, step: Int) -> bool:
    """Once, in the step in which the limits so far add up to certainty."""
    before = np.int64(step) * np.int64(limit)
    return bool((before < CERTAIN) & (before + limit >= CERTAIN))


@rule
def given_spike(row: Array, inputs: Int, index: Int, step: Int) -> bool:
    """Under spacing `given`, a sample's row goes on past its bytes, which only say what is lit.

    Each further run of `inputs` bytes holds eight steps' spikes, the earliest in the lowest bit.
    """
    return bool(row[multiply_add(1 + (step >> 3), inputs, index)] >> (step & 7) & 1)
