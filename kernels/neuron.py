"""The leaky integrate-and-fire neuron, its adaptive threshold, and the election of a winner."""

import numpy as np

from .arithmetic import Float, Int, mul, rule
from .constants import STDP1, Constants
from .plasticity import WEIGHT_STEP, flushed

NO_WINNER = -1
LAST_INDEX = 0xFFFF


@rule
def charge_of(drive: Int) -> Float:
    """A sum of 16-bit weights, as a potential."""
    return mul(np.float32(drive), WEIGHT_STEP)


@rule
def integrate(c: Constants, v: Float, drive: np.int32, listening: bool, inhibited: bool) -> Float:
    return charged(c, v, charge_of(drive), listening, inhibited)


@rule
def charged(c: Constants, v: Float, charge: Float, listening: bool, inhibited: bool) -> Float:
    """Leak toward rest; unless refractory, add the charge and subtract the inhibition."""
    leaked = mul(v - c.rest, c.decay) + c.rest
    driven = leaked + charge
    if inhibited:
        driven = driven - c.inhibition
    return driven if listening else leaked


@rule
def firing_threshold(c: Constants, theta: Float) -> Float:
    return c.threshold + theta


@rule
def raised_theta(c: Constants, theta: Float) -> Float:
    return theta + c.theta_plus


@rule
def decayed_theta(c: Constants, theta: Float) -> Float:
    return flushed(mul(theta, c.theta_decay))


@rule
def margin_bits(v: Float, threshold: Float) -> np.int32:
    """The margin as an integer: negative below the threshold, and in the same order above it."""
    return np.float32(v - threshold).view(np.int32)


@rule
def ballot(v: Float, threshold: Float, neuron: Int, spikes_so_far: Int) -> np.int64:
    """The key of a neuron at or above threshold. The largest wins, and 0 means that none crossed.

    From the top: the margin, the inverted index (so that the lowest wins a tie),
    and the spike count that a win would give this neuron.
    """
    margin = np.int64(margin_bits(v, threshold))
    inverted = LAST_INDEX - np.int64(neuron)
    return (margin << 32) | (inverted << 16) | (np.int64(spikes_so_far) + 1)


@rule
def winner_of(best_ballot: np.int64) -> np.int32:
    if best_ballot == 0:
        return np.int32(NO_WINNER)
    return np.int32(LAST_INDEX - ((best_ballot >> 16) & LAST_INDEX))


@rule
def next_leader(leader: Int, best_ballot: np.int64) -> np.int64:
    """Follow the neuron with the most spikes in this image, as (count, inverted index)."""
    challenger = ((best_ballot & LAST_INDEX) << 16) | ((best_ballot >> 16) & LAST_INDEX)
    return max(np.int64(leader), np.int64(challenger))


@rule
def learner_of(c: Constants, step: Int, winner: Int, leader: Int) -> tuple[np.int32, np.int32]:
    """The neuron that is potentiated in this step, or NO_WINNER, and the multiple of the rate."""
    if c.rule == STDP1:
        return np.int32(winner), np.int32(1)
    steps_done = np.uint32(step + 1)
    due = steps_done % np.uint32(100) == 0 or steps_done == c.timesteps
    if not due or leader == 0:
        return np.int32(NO_WINNER), np.int32(0)
    spikes = np.uint32(leader >> 16)
    boost = np.uint32(spikes + np.uint32(9)) // np.uint32(10)
    return np.int32(LAST_INDEX - (leader & LAST_INDEX)), np.int32(boost)
