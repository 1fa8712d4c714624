"""Traces, the two STDP updates, normalisation, and the 16-bit copy that synapses read."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from .arithmetic import ONE, ZERO, Float, Int, divide, mul, nearest_integer, root, rule
from .constants import L2, Constants
from .formulas import Formula

WEIGHT_SCALE = np.float32(32768)
WEIGHT_STEP = np.float32(2**-15)
TINY = np.float32(2**-40)
_INFINITY, _NAN = np.float32(np.inf), np.float32(np.nan)
_TYPES = {"float32": np.float32}


@rule
def quantised(w: Float) -> np.int32:
    """Integers add exactly in any order, and two of these fit 16 bits."""
    return min(nearest_integer(mul(w, WEIGHT_SCALE)), np.int32(32767))


@rule
def is_coarse(c: Constants) -> bool:
    """Whether synapses have few bits or are pruned, and so read `coarsened` values."""
    return bool(c.levels | c.pruning)


@rule
def pruned_count(c: Constants, inputs: Int) -> np.int32:
    return np.int32(np.int64(c.pruning) * inputs >> 16)


@rule
def coarsened(c: Constants, q: np.int32, cut: Int, top: Int) -> np.int32:
    """What a synapse reads, from its quantised weight and two of its neuron's.

    In rising order, `cut` is the one at place `pruned_count` and `top` is the last, as they stood
    when the image began.
    """
    if c.pruning and q < cut:
        return np.int32(0)
    if not c.levels:
        return q
    levels, span = np.uint32(c.levels), np.uint32(max(top, 1))
    level = min(np.uint32(np.uint32(q * levels + (span >> 1)) // span), levels)
    return np.int32(np.uint32(level * span + (levels >> 1)) // levels)


@rule
def flushed(x: Float) -> Float:
    """Cut off endless shrinking before it reaches the denormals, which are slow."""
    return ZERO if x < TINY else x


@rule
def next_trace(c: Constants, trace: Float, spiked: bool) -> Float:
    return ONE if spiked else mul(trace, c.trace_decay)


@rule
def potentiation_rate(c: Constants, presentation: Int, boost: Int) -> Float:
    slowdown = ONE + mul(np.float32(presentation), c.potentiation_fall)
    # A boosted rate above 1 would throw weights out of their range.
    return min(mul(np.float32(boost), divide(c.potentiation, slowdown)), ONE)


@rule
def least(a: Float, b: Float) -> Float:
    """Unlike `min`, it is NaN if either is."""
    return b if (b <= a) | (b != b) else a


@rule
def most(a: Float, b: Float) -> Float:
    return b if (b >= a) | (b != b) else a


@cache
def weight_update(formula: Formula) -> Callable[..., Float]:
    """The rule `(c, w, pre, post, rate)` that gives the new weight.

    A result that is not finite becomes NaN, and stays so, for the host to find.
    """
    known = {part.__name__: part for part in (mul, divide, root, least, most)}
    unclipped = rule(eval(f"lambda named, w, pre, post, rate: {formula.source}", known | _TYPES))
    may_leave_range, may_fail = formula.may_leave_range, formula.may_fail

    def update(c: Constants, w: Float, pre: Float, post: Float, rate: Float) -> Float:
        new = unclipped(c.named, w, pre, post, rate)
        if may_fail and not (abs(new) < _INFINITY and w == w):
            return _NAN
        if may_leave_range:
            return ZERO if new <= ZERO else least(new, ONE)
        return new

    return rule(update)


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
    return flushed(least(mul(w, factor), ONE))
