"""The numbers a kernel needs, worked out once on the host.

They travel as one float32 and one int32 row per network, so that a single launch can run
networks with different settings, and no setting is ever compiled in.
"""

from typing import NamedTuple

import numpy as np

from .arithmetic import Array, Float, Int, rule
from .formulas import MOST_CONSTANTS

# The choices that the kernels implement. Each travels as its place in its list.
CHOICES = {
    "rule": ("stdp1", "stdp2"),
    "spacing": ("random", "even", "first", "given"),
    "weight_metric": ("l1", "l2"),
}
STDP1, STDP2 = range(len(CHOICES["rule"]))
RANDOM, EVEN, FIRST, GIVEN = range(len(CHOICES["spacing"]))
L1, L2 = range(len(CHOICES["weight_metric"]))


class Constants(NamedTuple):
    """A field's annotation decides its row. The order does not matter."""

    rate_gain: Float  # A pixel's byte times this is its spike limit.
    input_norm: Float  # In bytes; 0 leaves images as they are.
    rest: Float
    decay: Float
    reset: Float
    threshold: Float
    inhibition: Float
    theta_plus: Float
    theta_decay: Float  # Per image.
    trace_decay: Float
    potentiation: Float
    potentiation_fall: Float  # Per presentation.
    weight_target: Float  # In quantised units.
    timesteps: Int
    refractory: Int
    seed: Int
    spacing: Int
    rule: Int
    weight_metric: Int
    normalising: Int
    learns_on_pre: Int  # 0 where an input's spike is known to change no weight.
    levels: Int  # The steps from 0 to a neuron's largest weight. 0 keeps all 15 bits.
    pruning: Int  # The share of a neuron's synapses that read 0, in units of 2**-16.
    named: tuple[Float, ...]  # The constants of the learning rule's formulas.


_FLOATS = [name for name, kind in Constants.__annotations__.items() if kind is Float]
_INTEGERS = [name for name in Constants._fields if name not in (*_FLOATS, "named")]


def pack(constants: Constants) -> tuple[Array, Array]:
    """Return the float32 row and the int32 row. Choices are given by name."""
    values = constants._asdict()
    for name, known in CHOICES.items():
        if values[name] not in known:
            raise NotImplementedError(f"The kernels have no {name} {values[name]!r}.")
        values[name] = known.index(values[name])
    named = (*constants.named, *[0] * (MOST_CONSTANTS - len(constants.named)))
    floats = np.array([*(values[name] for name in _FLOATS), *named], np.float32)
    # By way of int64, so that a seed above 2**31 wraps and is not refused.
    return floats, np.array([values[name] for name in _INTEGERS], np.int64).astype(np.int32)


# `unpack(floats, integers)` loads both rows into scalars, which the compiler can keep in
# registers. Numba cannot build a tuple in a loop, so the call is written out from the fields.
_LOADS = [f"{name}=floats[{k}]" for k, name in enumerate(_FLOATS)]
_LOADS += [f"{name}=integers[{k}]" for k, name in enumerate(_INTEGERS)]
_NAMED = ", ".join(f"floats[{len(_FLOATS) + k}]" for k in range(MOST_CONSTANTS))
_LOADS += [f"named=({_NAMED})"]
unpack = rule(eval(f"lambda floats, integers: Constants({', '.join(_LOADS)})"))
