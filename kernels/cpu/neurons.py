"""One step of every neuron."""

import numpy as np

from ..arithmetic import Array, Int
from ..buffers import Recording
from ..constants import Constants
from ..neuron import NO_WINNER, ballot, firing_threshold, integrate, margin_bits, winner_of
from .compiler import stage
from .simd import append_nonzero
from .workspace import OUTPUT_SPIKES, STEPS, Workspace

LONG_AGO = -(2**30)


@stage
def load_thresholds(c: Constants, thetas: Array, space: Workspace) -> None:
    for n in range(len(thetas)):
        space.thresholds[n] = firing_threshold(c, thetas[n])
    for n in range(len(thetas), len(space.thresholds)):
        space.thresholds[n] = np.inf  # Padding never fires.


@stage
def reset_neurons(c: Constants, space: Workspace) -> None:
    for n in range(len(space.potentials)):
        space.potentials[n] = c.rest
        space.deaf_until[n] = -1
        space.spike_counts[n] = 0


@stage
def _elect(c: Constants, step: int, space: Workspace) -> np.int64:
    potentials, thresholds = space.potentials, space.thresholds
    for n in range(len(potentials)):
        space.flags[n] = -np.int32(potentials[n] >= thresholds[n])
    best = np.int64(0)
    for k in range(append_nonzero(space.flags, len(potentials), space.crossers, 0)):
        n = space.crossers[k]
        best = max(best, ballot(potentials[n], thresholds[n], n, space.spike_counts[n]))
        potentials[n] = c.reset
        space.deaf_until[n] = step + c.refractory
    space.spike_counts[winner_of(best)] += 1
    space.counts[OUTPUT_SPIKES] += 1
    return best


@stage
def step_neurons(
    c: Constants, drives: Array, step: int, last_spike_step: int, last_winner: Int, space: Workspace
) -> np.int64:
    """Integrate, reset those that crossed, and return the winning ballot, or 0."""
    potentials, thresholds, deaf_until = space.potentials, space.thresholds, space.deaf_until
    signs = np.int32(-1)  # Stays negative while every margin is; cheaper than comparing.
    if step - last_spike_step > max(c.refractory, 1):
        # Most steps: no neuron is refractory or inhibited, so the loop needs no masks.
        for n in range(len(potentials)):
            v = integrate(c, potentials[n], drives[n], True, False)
            potentials[n] = v
            signs = np.int32(signs & margin_bits(v, thresholds[n]))
    else:
        inhibiting = last_winner != NO_WINNER
        for n in range(len(potentials)):
            inhibited = inhibiting & (np.int32(n) != np.int32(last_winner))
            v = integrate(c, potentials[n], drives[n], deaf_until[n] < np.int32(step), inhibited)
            potentials[n] = v
            signs = np.int32(signs & margin_bits(v, thresholds[n]))
    space.counts[STEPS] += 1
    return _elect(c, step, space) if signs >= 0 else np.int64(0)


@stage
def record_neurons(record: Recording, image: int, step: int, winner: Int, space: Workspace) -> None:
    if len(record.winners):
        record.winners[image, step] = winner
    if len(record.potentials):
        for n in range(record.potentials.shape[2]):
            record.potentials[image, step, n] = space.potentials[n]
