"""From output spikes to a class, and the test that lets an image stop early."""

import numpy as np

from .arithmetic import ZERO, Array, Float, divide, rule

NO_PREDICTION = -1


@rule
def cast_votes(scores: Array, votes: Array, divisors: Array) -> tuple[np.int32, Float]:
    """Add one spike's votes. Return the leading class (the lowest on a tie) and its lead."""
    leader = np.int32(NO_PREDICTION)
    first, second = ZERO, ZERO
    for label in range(len(scores)):
        total = np.int32(scores[label] + votes[label])
        scores[label] = total
        score = divide(np.float32(total), divisors[label])
        if score > first:
            leader, first, second = np.int32(label), score, first
        elif score > second:
            second = score
    return leader, first - second


@rule
def settled(lead: Float, exit_lead: Float) -> bool:
    """Whether the image may stop here. An infinite `exit_lead` turns early exit off."""
    return bool(lead >= exit_lead)
