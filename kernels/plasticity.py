"""Traces, the two STDP updates, normalisation, and the 16-bit copy that synapses read."""

import math

import numpy as np

from .arithmetic import ONE, ZERO, Float, Int, divide, mul, nearest_integer, rule
from .constants import L2, Constants

WEIGHT_SCALE = np.float32(32768)
WEIGHT_STEP = np.float32(2**-15)
TINY = np.float32(2**-40)


@rule
def quantised(w: Float) -> np.int32:
    """Integers add exactly in any order, and two of these fit 16 bits."""
    return min(nearest_integer(mul(w, WEIGHT_SCALE)), np.int32(32767))


@rule
def flushed(x: Float) -> Float:
    """Cut off endless shrinking before it reaches the denormals, which are slow."""
    return ZERO if x < TINY else x


@rule
def next_trace(c: Constants, trace: Float, spiked: bool) -> Float:
    return ONE if spiked else mul(trace, c.trace_decay)


@rule
def depressed(c: Constants, w: Float, post_trace: Float) -> Float:
    return w - mul(mul(c.depression, post_trace), w)


@rule
def potentiation_rate(c: Constants, presentation: Int, boost: Int) -> Float:
    slowdown = ONE + mul(np.float32(presentation), c.potentiation_fall)
    # A boosted rate above 1 would throw weights out of their range.
    return min(mul(np.float32(boost), divide(c.potentiation, slowdown)), ONE)


@rule
def potentiated(w: Float, rate: Float, pre_trace: Float) -> Float:
    return w + mul(mul(rate, pre_trace), ONE - w)


@rule
def norm_term(c: Constants, w: Float) -> np.int32:
    """One weight's part of its neuron's norm. Add them in 64 bits."""
    q = quantised(w)
    return np.int32(q * q) if c.weight_metric == L2 else q


@rule
def norm_factor(c: Constants, total: Int) -> Float:
    if total == 0:
        return ONE
    norm = np.float32(total)
    if c.weight_metric == L2:
        norm = np.float32(math.sqrt(norm))
    return divide(c.weight_target, norm)


@rule
def normalised(w: Float, factor: Float) -> Float:
    return flushed(min(mul(w, factor), ONE))
