"""A thread's neurons, which are neighbours, and the election of a winner among all of a block's.

The arrays here are indexed only in loops of a fixed length. Those unroll, and leave registers.
"""

from typing import NamedTuple

import numpy as np
from numba import cuda

from ...arithmetic import ZERO, Array, Int
from ...buffers import Recording
from ...constants import Constants
from ...neuron import ballot, charged, firing_threshold, margin_bits
from ..compiler import counted_as, stage
from .primitives import held, warp_any, warp_max

LONG_AGO = -(2**20)
_NEVER = np.float32(np.inf)


class Neurons(NamedTuple):
    first: np.uint32
    potentials: Array  # float32
    thresholds: Array  # float32
    deaf_until: Array  # int32: the last step of the refractory period


@counted_as("neurons")
def load_thresholds(c: Constants, own: Neurons, thetas: Array) -> None:
    for k in range(len(own.thresholds)):
        n = np.uint32(own.first + k)
        own.thresholds[k] = firing_threshold(c, thetas[n]) if n < np.uint32(len(thetas)) else _NEVER


@counted_as("neurons")
def put_at_rest(c: Constants, own: Neurons) -> None:
    for k in range(len(own.potentials)):
        own.potentials[k], own.deaf_until[k] = c.rest, -1


@counted_as("neurons")
def integrate_all(
    c: Constants, own: Neurons, charges: Array, step: Int, last_spike: Int, last_winner: Int
) -> bool:
    """Return whether any has crossed. Each case has a loop that tests no more than it must."""
    v, since = own.potentials, np.int32(step - last_spike)
    if since > max(c.refractory, np.int32(1)):
        for k in range(len(v)):
            v[k] = charged(c, v[k], charges[k], True, False)
    elif not c.refractory:
        spared = np.int32(last_winner - own.first)
        for k in range(len(v)):
            v[k] = charged(c, v[k], charges[k], True, spared != k)
    elif since == 1:  # The winner is deaf, so it need not be spared.
        for k in range(len(v)):
            v[k] = charged(c, v[k], charges[k], own.deaf_until[k] < step, True)
    else:
        for k in range(len(v)):
            v[k] = charged(c, v[k], charges[k], own.deaf_until[k] < step, False)
    crossed = False
    for k in range(len(v)):
        crossed |= v[k] >= own.thresholds[k]
    return crossed


@stage
def _cast_ballots(
    c: Constants, own: Neurons, crossed: bool, step: Int, counting: bool, spike_counts: Array,
    best_ballot: Array,
) -> None:  # fmt: skip
    """Put the warp's best ballot to the block, and reset the neurons that crossed."""
    v, margin, best = own.potentials, np.float32(-1), np.int32(0)
    for k in range(len(v)):
        mine = v[k] - own.thresholds[k]
        if mine > margin:
            margin, best = mine, np.int32(k)
    bits = np.uint32(margin_bits(margin, ZERO) if crossed else 0)
    # Margins seldom tie, so as a rule one lane is left, and it alone makes up a ballot.
    if (bits == warp_max(bits)) & crossed:
        n = np.uint32(own.first + best)
        so_far = spike_counts[n] if counting else np.uint16(0)
        cuda.atomic.max(best_ballot, 0, ballot(margin, ZERO, n, so_far))
    for k in range(len(v)):
        if v[k] >= own.thresholds[k]:
            v[k], own.deaf_until[k] = c.reset, step + c.refractory


@counted_as("election")
def elect(
    c: Constants, own: Neurons, crossed: bool, step: Int, counting: bool, spike_counts: Array,
    ballots: Array, election: Int,
) -> np.int64:  # fmt: skip
    """The block's best ballot. Elections take turns at two places, and each clears the other's."""
    place = np.uint32(election & 1)
    if warp_any(crossed):
        _cast_ballots(c, own, crossed, step, counting, spike_counts, ballots[place:])
    if np.uint32(cuda.threadIdx.x + 1) == np.uint32(cuda.blockDim.x):  # Its warp is least busy.
        ballots[np.uint32(place ^ 1)] = 0
    cuda.syncthreads()
    return ballots[place]


@stage
def clear_ballots(ballots: Array) -> None:
    if cuda.threadIdx.x == 0:
        ballots[0] = 0


@stage
def record_step(
    own: Neurons, record: Recording, row: Int, step: Int, last_spike: Int, winner: Int
) -> None:
    if cuda.threadIdx.x == 0 and last_spike == step:
        record.winners[row, step] = winner
    if len(record.potentials):
        kept = record.potentials[row, step][held(own.first) :]
        for k in range(len(own.potentials)):
            if k < len(kept):
                kept[k] = own.potentials[k]
