"""Why a network is not learning, and which setting to change."""

import numpy as np

from topspark.backends.packing import packed_constants
from topspark.backends.protocol import Array, on_host
from topspark.kernels.constants import unpack
from topspark.kernels.encoding import CERTAIN, image_gain
from topspark.parameters import Parameters

_SILENT, _DEAD, _SATURATED = 0.05, 0.25, 0.5


def saturated_fraction(parameters: Parameters, images: Array) -> float:
    """The share of lit inputs that spike in every step, over a sample of the images."""
    constants = unpack(*packed_constants(parameters))
    sample = on_host(images[:: max(1, len(images) // 200)]).astype(np.int64)
    gains = np.array([image_gain(constants, squares) for squares in np.square(sample).sum(1)])
    saturated = sample * gains[:, None] >= CERTAIN
    return float(saturated[sample > 0].mean()) if sample.any() else 0.0


def training_warnings(
    parameters: Parameters, images: Array, silent: float | None, dead: float
) -> list[str]:
    warnings = []
    if silent is not None and silent > _SILENT:
        warnings.append(
            f"{silent:.0%} of the test images cause no spike. Raise --timesteps, or use --set to "
            f"raise max_rate (now {parameters.max_rate:g}) or lower theta_plus (now "
            f"{parameters.theta_plus:g})."
        )
    if dead > _DEAD:
        warnings.append(
            f"{dead:.0%} of the neurons never fire. Use fewer --neurons, more --presentations or "
            f"--label-size, or use --set to raise theta_plus (now {parameters.theta_plus:g})."
        )
    if (saturated := saturated_fraction(parameters, images)) > _SATURATED:
        warnings.append(
            f"{saturated:.0%} of the lit inputs saturate: they spike in every step, so their "
            f"values are lost. Use --set to lower max_rate (now {parameters.max_rate:g})."
        )
    return warnings
