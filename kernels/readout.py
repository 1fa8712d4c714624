"""From output spikes to a class, and the test that lets an image stop early."""

import numpy as np

from .arithmetic import ZERO, Array, Float, divide, rule

NO_PREDICTION = -1


@rule
def leading_class(scores: Array, divisors: Array) -> tuple[np.int32, Float]:
    """The class with the best score (the lowest on a tie), and its lead over the next."""
    leader = np.int32(NO_PREDICTION)
    first, second = ZERO, ZERO
    for label in range(len(divisors)):
        score = divide(np.float32(scores[label]), divisors[label])
        if score > first:
            leader, first, second = np.int32(label), score, first
        elif score > second:
            second = score
    return leader, first - second


@rule
def cast_votes(scores: Array, votes: Array, divisors: Array) -> tuple[np.int32, Float]:
    """Add one spike's votes, and return the leading class and its lead."""
    for label in range(len(scores)):
        scores[label] += votes[label]
    return leading_class(scores, divisors)


@rule
def settled(lead: Float, exit_lead: Float) -> bool:
    """Whether the image may stop here. An infinite `exit_lead` turns early exit off."""
    return bool(lead >= exit_lead)
