"""Why a network is not learning, and which setting to change."""

import numpy as np

from topspark.data.arrays import Array, to_host
from topspark.kernels.constants import unpack
from topspark.kernels.encoding import CERTAIN, image_gain
from topspark.model import Model
from topspark.model.local import patches
from topspark.model.packing import packed_constants
from topspark.model.parameters import Parameters

_SILENT, _DEAD, _SATURATED, _ABOVE_GUESSING = 0.05, 0.25, 0.5, 0.02


def saturated_fraction(parameters: Parameters, images: Array, fields: Array | None = None) -> float:
    """The share of inputs above zero that spike in every step, over a sample of the images."""
    if parameters.spacing in ("first", "given"):  # These have no rates.
        return 0.0
    constants = unpack(*packed_constants(parameters))
    sample = patches(to_host(images[:: max(1, len(images) // 200)]), fields).astype(np.int64)
    gains = np.array([image_gain(constants, squares) for squares in np.square(sample).sum(1)])
    saturated = sample * gains[:, None] >= CERTAIN
    return float(saturated[sample > 0].mean()) if sample.any() else 0.0


def training_warnings(
    model: Model, images: Array, silent: float | None, accuracy: float | None
) -> list[str]:
    assert model.statistics
    p, warnings = model.parameters, []
    if silent is not None and silent > _SILENT:
        stronger = "weight_norm" if model.data.spikes else "max_rate"
        warnings.append(
            f"{silent:.0%} of the images cause no spike. Raise --timesteps, or use --set to raise "
            f"{stronger} (now {getattr(p, stronger):g}) or lower theta_plus "
            f"(now {p.theta_plus:.3g})."
        )
    if (dead := model.statistics.dead_fraction()) > _DEAD:
        warnings.append(
            f"{dead:.0%} of the neurons never fire. Use fewer --neurons, more --presentations or "
            f"--label-size, or use --set to raise theta_plus (now {p.theta_plus:.3g})."
        )
    if (saturated := saturated_fraction(p, images, model.fields)) > _SATURATED:
        warnings.append(
            f"{saturated:.0%} of the inputs above zero spike in every step, so their "
            f"values are lost. Use --set to lower max_rate (now {p.max_rate:g})."
        )
    guessing = model.statistics.images.max() / model.statistics.images.sum()
    if not warnings and accuracy is not None and accuracy < guessing + _ABOVE_GUESSING < 1:
        warnings.append(
            f"Accuracy is no better than guessing the commonest class ({guessing:.0%}). Neurons "
            "compare patterns, not totals: for a table of measurements, use --coding curves."
        )
    return warnings
