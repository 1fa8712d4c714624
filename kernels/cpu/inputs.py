"""From an image to each step's synaptic sums. Only lit pixels and spiking inputs cost time."""

import numpy as np

from ..arithmetic import Array, Int
from ..constants import Constants
from ..encoding import image_gain, input_phase, input_spikes, spike_limit
from ..hashing import pixel_key, presentation_stream
from .compiler import stage
from .simd import HALF_TILE, LANES, TILE, append_nonzero, sum_rows
from .workspace import (
    ENCODE,
    IMAGES,
    INPUT_SPIKES,
    LIT,
    SLOT_GROUP,
    SYNAPSES,
    Workspace,
    charge,
    round_up,
)

KEY_FROM_IMAGE = -1


@stage
def load_image(c: Constants, pixels: Array, key: Int, space: Workspace) -> int:
    """List the lit pixels with their phases and limits, and return how many there are."""
    lit, phases, limits = space.lit, space.phases, space.limits
    whole_groups = len(pixels) - len(pixels) % LANES
    count = append_nonzero(pixels, whole_groups, lit, 0)
    for i in range(whole_groups, len(pixels)):
        lit[count] = i
        count += pixels[i] != 0
    for slot in range(count):
        limits[slot] = pixels[lit[slot]]
    padded = round_up(count + 1, SLOT_GROUP)
    for slot in range(np.uint64(count), np.uint64(padded)):
        lit[slot], limits[slot] = len(pixels), 0  # The zero row, which never spikes.

    squares, image_key = np.uint32(0), np.uint32(0)
    for slot in range(padded):
        byte = limits[slot]
        squares = np.uint32(squares + np.uint32(byte * byte))
        image_key = np.uint32(image_key + (pixel_key(lit[slot], byte) if byte else np.uint32(0)))
    stream = presentation_stream(c.seed, image_key if key == KEY_FROM_IMAGE else key)
    gain = image_gain(c, squares)
    for slot in range(padded):
        phases[slot] = input_phase(stream, lit[slot])
        limits[slot] = spike_limit(limits[slot], gain)
    space.counts[IMAGES] += 1
    space.counts[LIT] += count
    return count


@stage
def _encode(c: Constants, lit_count: int, first_step: int, steps: int, space: Workspace) -> None:
    phases, limits, flags, slots = space.phases, space.limits, space.flags, space.slots
    padded = round_up(lit_count, SLOT_GROUP)
    end = 0
    for row in range(steps):
        for slot in range(padded):
            flags[slot] = -np.int32(input_spikes(c, phases[slot], limits[slot], first_step + row))
        stop = append_nonzero(flags, round_up(lit_count, LANES), slots, end)
        space.bounds[row, 0], space.bounds[row, 1] = end, stop
        space.counts[INPUT_SPIKES] += stop - end
        slots[stop] = lit_count  # Rows are summed in pairs: the zero row completes the last.
        end = stop + (stop & 1)
    for k in range(end):
        space.offsets[k] = space.lit[slots[k]] * TILE


@stage
def form_drives(
    c: Constants, tiles: Array, lit_count: int, first_step: int, steps: int, space: Workspace
) -> None:
    """Fill `space.drives` for a window of steps, one tile of neurons at a time."""
    _encode(c, lit_count, first_step, steps, space)
    charge(space, ENCODE)
    for tile in range(len(tiles)):
        first = np.uint64(tile * TILE)
        whole = (tile + 1) * TILE <= len(space.potentials)
        for row in range(steps):
            start, stop = space.bounds[row, 0], space.bounds[row, 1]
            drives = space.drives[row, first:]
            if whole:
                sum_rows(tiles[tile], space.offsets, start, stop, drives, TILE)
            else:
                sum_rows(tiles[tile], space.offsets, start, stop, drives, HALF_TILE)
    charge(space, SYNAPSES)
