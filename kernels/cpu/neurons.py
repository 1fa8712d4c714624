"""One step of the neurons that are awake. Their state is packed together, block after block."""

import numpy as np

from ..arithmetic import ZERO, Float
from ..neuron import ballot, firing_threshold, integrate, margin_bits
from .memory import Floats, Words, after
from .network import Net
from .settings import Settings
from .simd import BLOCK, BLOCKS_AT_ONCE, any_reaches, blend, sum_rows, sum_rows_of_one
from .stages import stage, vector_stage
from .workspace import MEMBRANE_UPDATES, SYNAPSES_READ, Workspace

NEVER = np.float32(np.inf)
_BELOW = np.int32(-1)  # The bits of a margin that does not reach the threshold.


@vector_stage
def _rest(c: Settings, net: Net, thetas: Floats, space: Workspace) -> tuple[np.int32, np.int32]:
    """Return the bits of the smallest and the largest theta, which order as thetas do from 0 up."""
    least, most = np.uint32(0xFFFFFFFF), np.uint32(0)
    for n in range(net.blocks * BLOCK):
        theta, real = thetas[n], np.int32(n) < np.int32(net.neurons)
        threshold, bits = firing_threshold(c, theta), np.float32(theta).view(np.uint32)
        space.thresholds[n] = threshold if real else NEVER
        space.potentials[n] = c.rest
        space.deaf_until[n] = -1
        least, most = min(least, bits if real else np.uint32(0xFFFFFFFF)), max(most, bits)
    return np.int32(least), np.int32(most)


@stage
def wake_all(c: Settings, net: Net, thetas: Floats, space: Workspace) -> tuple[Float, Float]:
    """Begin an image. Return bounds on the thresholds, from below and from above."""
    for block in range(net.blocks):
        space.awake[block] = block
        space.block_places[block] = block
        space.needed[block] = False
    least, most = _rest(c, net, thetas, space)
    if most < 0:  # A negative theta, which no learning makes.
        return np.float32(-NEVER), NEVER
    lowest = firing_threshold(c, np.int32(least).view(np.float32))
    return lowest, firing_threshold(c, np.int32(most).view(np.float32))


@stage
def place_of(neuron: int, space: Workspace) -> int:
    return space.block_places[neuron // BLOCK] * BLOCK + neuron % BLOCK


@vector_stage
def _move_block(source: int, target: int, space: Workspace) -> None:
    for k in range(BLOCK):
        space.potentials[target + k] = space.potentials[source + k]
        space.thresholds[target + k] = space.thresholds[source + k]
        space.deaf_until[target + k] = space.deaf_until[source + k]


@stage
def keep_needed(step: int, awake: int, space: Workspace) -> int:
    """Put the blocks that are neither refractory nor `needed` to sleep. Return how many stay."""
    kept = 0
    for place in range(awake):
        space.chosen[kept] = place
        refractory = any_reaches(after(space.deaf_until, place * BLOCK), np.int32(step))
        kept += refractory | space.needed[space.awake[place]]
    for place in range(kept * (kept < awake)):
        source = space.chosen[place]
        block = space.awake[source]
        space.awake[place], space.block_places[block] = block, place
        _move_block(source * BLOCK, place * BLOCK, space)
    space.awake[kept] = space.awake[0]  # It may be summed to no purpose, so let it be cached.
    return kept


@stage
def form_drives(net: Net, rows: Words, spikes: int, awake: int, space: Workspace) -> None:
    done = 0
    while done < awake:
        blocks, drives = after(space.awake, done), after(space.drives, done * BLOCK)
        if awake - done >= BLOCKS_AT_ONCE - 1:
            sum_rows(net.synapses, rows, spikes, blocks, drives)
            done += BLOCKS_AT_ONCE
        else:
            sum_rows_of_one(net.synapses, rows, spikes, blocks, drives)
            done += 1
    space.counts[SYNAPSES_READ] += spikes * awake * BLOCK
    space.counts[MEMBRANE_UPDATES] += awake * BLOCK


@vector_stage
def integrate_calm(c: Settings, awake: int, space: Workspace) -> np.int32:
    """For most steps, in which none is refractory or inhibited. Return the largest margin."""
    largest = _BELOW
    for n in range(awake * BLOCK):
        space.potentials[n] = v = integrate(c, space.potentials[n], space.drives[n], True, False)
        largest = max(largest, margin_bits(v, space.thresholds[n]))
    return largest


@vector_stage
def integrate_any(c: Settings, step: int, spared: int, awake: int, space: Workspace) -> np.int32:
    """`spared` is the place of the last step's winner, or -1 if there was none."""
    largest = _BELOW
    for n in range(awake * BLOCK):
        listening = space.deaf_until[n] < np.int32(step)
        # Positive just if there was a winner, and it is another neuron.
        inhibited = np.int32(space.counting[n] ^ np.uint32(spared)) > 0
        v = integrate(c, space.potentials[n], space.drives[n], listening, inhibited)
        space.potentials[n] = v
        largest = max(largest, margin_bits(v, space.thresholds[n]))
    return largest


@vector_stage
def reset_crossers(
    c: Settings, deaf_until: np.int32, largest: np.int32, awake: int, space: Workspace
) -> tuple[np.int32, np.int32]:
    """Leave the margins in `flags`. Return how many are the largest, and their places' sum."""
    count = places = np.int32(0)
    for n in range(awake * BLOCK):
        v = space.potentials[n]
        space.flags[n] = margin = margin_bits(v, space.thresholds[n])
        below, leads = np.int32(margin >> 31), np.int32(margin == largest)
        space.potentials[n] = blend(below, v, c.reset)
        space.deaf_until[n] = max(space.deaf_until[n], np.int32(deaf_until | below))
        count, places = np.int32(count + leads), np.int32(places + (space.counting[n] & -leads))
    return count, places


@vector_stage
def count_refractory(step: int, awake: int, space: Workspace) -> np.int32:
    """Those that crossed in this step count too."""
    count = np.int32(0)
    for n in range(awake * BLOCK):
        count = np.int32(count + (space.deaf_until[n] >= np.int32(step)))
    return count


@stage
def elect(c: Settings, net: Net, step: int, largest: np.int32, awake: int, space: Workspace) -> int:
    """Reset the neurons that crossed, and return the winning ballot."""
    count, only = reset_crossers(c, np.int32(step + c.refractory), largest, awake, space)
    best, margin = 0, np.int32(largest).view(np.float32)
    for place in range(only, only + 1) if count == 1 else range(awake * BLOCK):
        if space.flags[place] == largest:
            n = space.awake[place // BLOCK] * BLOCK + place % BLOCK
            best = max(best, ballot(margin, ZERO, net.names[n], space.spike_counts[n]))
    return best
