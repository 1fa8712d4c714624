"""From parameters and requests to the plain arrays that the CPU and CUDA kernels take."""

import math
from functools import lru_cache

import numpy as np

from topspark.data.arrays import Array
from topspark.kernels.constants import Constants, pack
from topspark.kernels.encoding import CERTAIN
from topspark.kernels.plasticity import WEIGHT_SCALE
from topspark.model.parameters import Parameters
from topspark.model.readout import Readout

NO_READOUT = Readout(np.zeros((0, 0), np.int32), np.zeros(0, np.float32))
NO_LABELS = np.zeros(0, np.int32)


@lru_cache(maxsize=256)
def packed_constants(p: Parameters) -> tuple[Array, Array]:
    decays = p.decays()
    f32 = np.float32
    return pack(
        Constants(
            rate_gain=f32(p.max_rate / 1000 / 255 * CERTAIN),
            input_norm=f32(p.input_norm * 255),
            rest=f32(p.v_rest),
            decay=f32(decays.membrane),
            reset=f32(p.v_reset),
            threshold=f32(p.v_threshold),
            inhibition=f32(p.inhibition),
            theta_plus=f32(p.theta_plus),
            theta_decay=f32(decays.theta_per_image),
            trace_decay=f32(decays.trace),
            potentiation=f32(p.potentiation),
            potentiation_fall=f32(1 / p.potentiation_halving if p.potentiation_halving else 0),
            weight_target=f32(p.weight_norm * float(WEIGHT_SCALE)),
            timesteps=p.timesteps,
            refractory=p.refractory,
            seed=p.seed,
            spacing=p.spacing,
            rule=p.rule,
            weight_metric=p.weight_metric,
            normalising={"on": 1, "off": 0}[p.normalisation],
            learns_on_pre=p.rule == "stdp1" and bool(p.on_pre or p.depression),
            levels=2**p.weight_bits - 1 if p.weight_bits < 15 else 0,
            pruning=math.ceil(p.prune * 2**16),
            named=tuple(map(f32, p.named_constants().values())),
        )
    )
