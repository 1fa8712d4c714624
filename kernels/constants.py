"""The numbers a kernel needs, worked out once on the host.

They travel as one float32 and one int32 row per network, so that a single launch can run
networks with different settings, and no setting is ever compiled in.
"""

from typing import NamedTuple

import numpy as np

from .arithmetic import Array, Float, Int, rule


class Constants(NamedTuple):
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
    depression: Float
    potentiation: Float
    potentiation_fall: Float  # Per presentation.
    weight_target: Float  # In quantised units.
    timesteps: Int
    refractory: Int
    seed: Int
    even_spacing: Int
    adaptive_rule: Int
    l2_weights: Int


FLOAT_FIELDS = Constants._fields.index("timesteps")


def pack(constants: Constants) -> tuple[Array, Array]:
    """Return the float32 row and the int32 row."""
    floats = np.array(constants[:FLOAT_FIELDS], np.float32)
    # By way of int64, so that a seed above 2**31 wraps and is not refused.
    return floats, np.array(constants[FLOAT_FIELDS:], np.int64).astype(np.int32)


@rule
def unpack(f: Array, i: Array) -> Constants:
    """Load both rows into scalars, which the compiler can keep in registers."""
    return Constants(
        f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9], f[10], f[11], f[12], f[13],
        i[0], i[1], i[2], i[3], i[4], i[5],
    )  # fmt: skip
