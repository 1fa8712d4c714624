"""Calibrates the lead at which an image's answer counts as settled."""

import math
from collections.abc import Callable

import numpy as np

from topspark.data import Split
from topspark.data.arrays import Array
from topspark.model.readout import RELATIVE, Readout

# Half of the 0.3 points that early exit may cost: the labels came from these same images, so
# they flatter it.
ALLOWED_LOSS = 0.0015
_FEWEST_IMAGES, _MOST_IMAGES = 500, 20_000
# In units of one typical spike's whole vote. Smaller leads lose accuracy and save next to nothing.
_LEADS = [0.75, 0.9, 1.25, 1.5, 1.75, 2.5, 3.5, 5, 8, 16]
# In units of the lead that one typical spike gives. At 0, each group stops at its first spike.
_RELATIVE_LEADS = [0.0, 2, 4]
# Votes that have learned their images by heart get them right at any lead, and so hide a loss.
_FEWEST_ERRORS = 0.001


def calibrated_lead(
    predict: Callable[[Array, Readout], Array], readout: Readout, labelled: Split, kind: str
) -> float:
    """The smallest lead whose loss, plus two standard errors, is allowed; or infinity."""
    sample = labelled.spread(_MOST_IMAGES)
    images, labels = sample.images, sample.labels

    def right(lead: float) -> Array:
        return predict(images, readout._replace(exit_lead=lead)) == labels

    def is_safe(early: Array) -> bool:
        lost, gained = int(np.sum(full & ~early)), int(np.sum(early & ~full))
        return lost - gained + 2 * math.sqrt(lost + gained) <= ALLOWED_LOSS * len(images)

    shares = readout.votes / readout.divisors
    if kind in RELATIVE:
        multiples, worths = _RELATIVE_LEADS, np.ptp(np.sort(shares)[:, -2:], axis=1)
    else:
        multiples, worths = _LEADS, shares.sum(1)
    if not worths.any() or len(images) < _FEWEST_IMAGES:
        return math.inf
    spike = np.median(worths[worths > 0])
    full = right(math.inf)
    if kind == "learned" and 1 - full.mean() < _FEWEST_ERRORS:
        return math.inf
    leads = (float(np.float32(multiple * spike)) for multiple in multiples)
    return next((lead for lead in leads if is_safe(right(lead))), math.inf)
