import math

import numpy as np
import pytest

from topspark.data import Split
from topspark.model.early_exit import calibrated_lead
from topspark.model.readout import Readout

READOUT = Readout(np.full((1, 1), 4, np.int32), np.full(1, 2, np.float32))  # A spike is worth 2.


def lead_for(images, lost, gained):
    """Leads under 1.5 spikes spoil `lost` answers and mend `gained`."""

    def predict(some, readout):
        wrong = np.zeros(len(some), int)
        wrong[slice(lost) if readout.exit_lead < 3 else slice(lost, lost + gained)] = 1
        return wrong

    labelled = Split(np.zeros((images, 1)), np.zeros(images, int))
    return calibrated_lead(predict, READOUT, labelled, "class")


# Of 10,000 images, 15 may be lost: 8 + 2 sqrt(8) is less, and 10 + 2 sqrt(10) is more.
@pytest.mark.parametrize(
    ("lost", "gained", "lead"), [(8, 0, 1.5), (10, 0, 3), (25, 25, 1.5), (32, 32, 3), (10, 3, 1.5)]
)
def test_a_lead_must_be_safe_by_two_standard_errors(lost, gained, lead):
    assert lead_for(10_000, lost, gained) == lead


def test_too_few_images_allow_no_early_exit():
    assert (lead_for(499, 0, 0), lead_for(500, 0, 0)) == (math.inf, 1.5)


@pytest.mark.parametrize(
    ("kind", "errors", "least_safe", "lead"),
    [("evidence", 0, 0, 0), ("learned", 20, 1, 3), ("learned", 5, 0, math.inf)],
)
def test_relative_votes_are_measured_by_one_spike_s_lead(kind, errors, least_safe, lead):
    readout = Readout(np.int32([[8, 5, 0]]), np.full(3, 2, np.float32))  # It leads by 1.5.

    def predict(some, readout):
        return np.arange(len(some)) < errors + 100 * (readout.exit_lead < least_safe)

    labelled = Split(np.zeros((10_000, 1)), np.zeros(10_000, int))
    assert calibrated_lead(predict, readout, labelled, kind) == lead
