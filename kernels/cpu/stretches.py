"""A bound for each sleeper's potential, for long images in which inhibited neurons recover.

At the first spike, the blocks that look unlikely ever to fire go to sleep. The rest of the image
is cut into stretches, which end at each spike. A potential is linear in its inputs, so one sum over
the lit inputs, each weighted by its spikes, bounds what a sleeper gains in a whole stretch.

Values are heights above rest, as they would be if nothing had leaked since the stretch began.
So what comes later counts for more, by the stretch's `growth`.
"""

import numpy as np

from ..arithmetic import ONE, ZERO, Float
from ..neuron import margin_bits
from ..plasticity import WEIGHT_STEP
from .memory import Ints, after
from .network import Net
from .packing import compress
from .settings import Settings
from .simd import BLOCK, BLOCKS_AT_ONCE, any_reaches, blend, weigh_rows
from .stages import shared_stage, stage, vector_stage
from .workspace import SYNAPSES_READ, Workspace

LONGEST_STRETCH = 32
_FEWEST_STEPS = 64
_LEAST_DECAY = np.float32(0.98)  # So the growth stays under 2, and an exposure under 64.
_LARGEST_SCALE = np.float32(2**16 / 64)
# Of the sizes of a potential's terms. It is four times what a stretch's rounding can add.
_SLACK = np.float32(2**-14)
# A neuron stays awake if it has this share of the best one's promise. No result depends on it.
_PROMISING = np.float32(0.85)


@stage
def stretches_pay(c: Settings, net: Net) -> bool:
    return c.timesteps >= _FEWEST_STEPS and c.decay >= _LEAST_DECAY and net.blocks > BLOCKS_AT_ONCE


@vector_stage
def _rate_promise(c: Settings, awake: int, space: Workspace) -> np.int32:
    """A neuron's height, over what it must climb once inhibited. Return the bits of the best."""
    best = np.int32(0)
    for n in range(awake * BLOCK):
        v, threshold = space.potentials[n], space.thresholds[n]
        promise = np.float32((v - c.rest) / (threshold - c.rest + c.inhibition)).view(np.int32)
        space.flags[n] = promise if margin_bits(v, threshold) < 0 else np.int32(2**31 - 1)
        best = max(best, promise)
    return best


@vector_stage
def _note_sleeper(c: Settings, source: int, target: int, space: Workspace) -> None:
    for k in range(BLOCK):
        space.heights[target + k] = space.potentials[source + k] - c.rest
        space.gaps[target + k] = space.thresholds[source + k] - c.rest


@shared_stage
def choose_sleepers(c: Settings, awake: int, slot_blocks: int, space: Workspace) -> int:
    """For just before the first election. Mark the others as needed, and return how many sleep."""
    best = np.int32(_rate_promise(c, awake, space)).view(np.float32)
    enough, sleepers = np.float32(best * _PROMISING).view(np.int32), 0
    for place in range(awake):
        block = space.awake[place]
        space.needed[block] = any_reaches(after(space.flags, place * BLOCK), enough)
        if not space.needed[block]:
            _note_sleeper(c, place * BLOCK, sleepers * BLOCK, space)
            space.sleepers[sleepers] = block
            sleepers += 1
    for slot in range(slot_blocks * BLOCK):
        space.exposures[slot] = ZERO
    return sleepers


@vector_stage
def expose(spiked: Ints, growth: Float, slot_blocks: int, space: Workspace) -> None:
    for slot in range(slot_blocks * BLOCK):
        space.exposures[slot] += blend(spiked[slot], growth, ZERO)


@vector_stage
def _take_exposures(scale: Float, slot_blocks: int, space: Workspace) -> None:
    """Leave them in `levels`, scaled and rounded up."""
    for slot in range(slot_blocks * BLOCK):
        exposure = space.exposures[slot]
        space.levels[slot] = np.int32(exposure * scale) + 1
        space.flags[slot] = -np.int32(exposure > ZERO)
        space.exposures[slot] = ZERO


@vector_stage
def _raise_heights(
    c: Settings, rows: Float, unit: Float, loss: Float, leak: Float, sleepers: int, space: Workspace
) -> np.int32:
    """Return how many may have reached their thresholds."""
    doubtful = np.int32(0)
    for n in range(sleepers * BLOCK):
        # Each row's product was rounded down, by less than 1.
        height, gain = space.heights[n], (np.float32(space.drives[n]) + rows) * unit
        slack = (abs(height) + gain + (abs(c.rest) + abs(loss))) * _SLACK
        peak = height + gain - loss + slack
        safe = (peak < space.gaps[n]) & (slack < space.gaps[n])
        doubtful = np.int32(doubtful + (not safe))
        space.heights[n] = peak * leak
    return doubtful


@shared_stage
def slept_through(
    c: Settings,
    net: Net,
    sleepers: int,
    exposure: Float,
    loss: Float,
    growth: Float,
    slot_blocks: int,
    space: Workspace,
) -> bool:
    """End a stretch. `exposure` is that of all inputs, and `loss` its first step's inhibition."""
    slots = slot_blocks * BLOCK
    # The factors must total at most 2**17, when each has been rounded up.
    scale = min(np.float32(2**17 - 64 - slots) / exposure, _LARGEST_SCALE)
    _take_exposures(scale, slot_blocks, space)
    rows = compress(space.flags, (space.rows, space.levels), slots, (space.chosen, space.factors))
    for done in range(0, sleepers, BLOCKS_AT_ONCE):
        blocks, sums = after(space.sleepers, done), after(space.drives, done * BLOCK)
        weigh_rows(net.synapses, space.chosen, space.factors, rows, blocks, sums)
    space.counts[SYNAPSES_READ] += rows * sleepers * BLOCK
    unit = np.float32(2**16) * WEIGHT_STEP / scale
    return _raise_heights(c, np.float32(rows), unit, loss, ONE / growth, sleepers, space) == 0
