"""From an image to each step's input spikes. Only lit pixels cost time."""

import numpy as np

from ..arithmetic import Float
from ..constants import EVEN, GIVEN, RANDOM
from ..encoding import given_spike, image_gain, input_phase, input_spikes, spike_limit
from ..hashing import pixel_key, presentation_stream
from .memory import Bytes, Ints, Words, after
from .network import Net
from .packing import compress
from .settings import Settings
from .simd import BLOCK, OFFSET_UNIT
from .stages import by_form, stage, vector_stage
from .workspace import LIT_COUNT, Workspace

KEY_FROM_IMAGE = -1


@stage
def _list_lit(net: Net, pixels: Bytes, space: Workspace) -> int:
    """Return the blocks of slots, at least 1. Until `_prepare`, `limits` holds the pixels."""
    if net.gathers:
        for i in range(net.inputs):
            space.pixels[i] = pixels[net.field[i]]
    else:
        for i in range(net.inputs):  # The copy is padded with zeros.
            space.pixels[i] = pixels[i]
    by_input = space.counting, space.pixels, net.ceilings
    by_slot = space.lit, space.limits, space.ceilings
    count = compress(space.pixels, by_input, net.weights_stride, by_slot)
    blocks = (count + (count == 0) + BLOCK - 1) // BLOCK
    for slot in range(count, count + BLOCK):
        space.limits[slot] = 0  # Padding never spikes.
    space.outcome[LIT_COUNT] = count
    return blocks


@vector_stage
def _digest(slot_blocks: int, space: Workspace) -> tuple[np.uint32, np.uint32]:
    squares = key = np.uint32(0)
    for slot in range(slot_blocks * BLOCK):
        byte = space.limits[slot]
        term = pixel_key(space.lit[slot], byte)
        squares = np.uint32(squares + np.uint32(byte * byte))
        key = np.uint32(key + (term if byte else np.uint32(0)))
    return squares, key


@vector_stage
def _prepare(net: Net, stream: np.uint32, gain: Float, slot_blocks: int, space: Workspace) -> None:
    for slot in range(slot_blocks * BLOCK):
        i = space.lit[slot]
        space.phases[slot] = input_phase(stream, i)
        space.limits[slot] = spike_limit(space.limits[slot], gain)
        space.rows[slot] = i * (net.synapses_stride // OFFSET_UNIT)


@stage
def _note_pixels(c: Settings, net: Net, slot_blocks: int, space: Workspace) -> None:
    for slot in range(slot_blocks * BLOCK):
        i = space.lit[slot] * (slot < space.outcome[LIT_COUNT])
        space.phases[slot] = net.field[i] if net.gathers else i


_prepare_timed = by_form(lambda form: _note_pixels if form.timed_spikes else None)


@stage
def load_image(c: Settings, net: Net, pixels: Bytes, key: int, space: Workspace) -> int:
    """Give each lit pixel a slot, with its phase and limit. Return the blocks of slots."""
    slot_blocks = _list_lit(net, pixels, space)
    squares, image_key = _digest(slot_blocks, space)
    stream = presentation_stream(c.seed, image_key if key == KEY_FROM_IMAGE else key)
    _prepare(net, stream, image_gain(c, squares), slot_blocks, space)
    _prepare_timed(c, net, slot_blocks, space)
    return slot_blocks


@stage
def spiked_in(step: int, space: Workspace) -> Ints:
    return after(space.spiked, (step & 1) * space.spikes_stride)


@stage
def spiking_rows_in(step: int, space: Workspace) -> Words:
    return after(space.spiking_rows, (step & 1) * space.spikes_stride)


@vector_stage
def _draw(c: Settings, step: int, slot_blocks: int, spiked: Ints, space: Workspace) -> np.int32:
    ceiling = np.int32(0)
    for slot in range(slot_blocks * BLOCK):
        flag = -np.int32(input_spikes(c, space.phases[slot], space.limits[slot], step))
        spiked[slot] = flag
        ceiling = np.int32(ceiling + (space.ceilings[slot] & flag))
    return ceiling


@stage
def _draw_by_rate(
    c: Settings, row: Bytes, width: int, step: int, slot_blocks: int, space: Workspace
) -> np.int32:
    # A copy of the loop for each spacing, in which the compiler knows the rule's branch.
    if c.spacing == RANDOM:
        return _draw(c, step, slot_blocks, spiked_in(step, space), space)
    if c.spacing == EVEN:
        return _draw(c, step, slot_blocks, spiked_in(step, space), space)
    return np.int32(0)


@vector_stage
def _read(row: Bytes, pixels: int, step: int, slot_blocks: int, space: Workspace) -> np.int32:
    spiked, lit, ceiling = spiked_in(step, space), np.int32(space.outcome[LIT_COUNT]), np.int32(0)
    for slot in range(slot_blocks * BLOCK):
        flag = -np.int32(
            given_spike(row, pixels, space.phases[slot], step) & (np.int32(slot) < lit)
        )
        spiked[slot] = flag
        ceiling = np.int32(ceiling + (space.ceilings[slot] & flag))
    return ceiling


@stage
def _draw_timed(
    c: Settings, row: Bytes, width: int, step: int, slot_blocks: int, space: Workspace
) -> np.int32:
    if c.spacing == GIVEN:
        return _read(row, width // c.depth, step, slot_blocks, space)
    return _draw(c, step, slot_blocks, spiked_in(step, space), space)


_flag_spikes = by_form(lambda form: _draw_timed if form.timed_spikes else _draw_by_rate)


@stage
def encode(
    c: Settings, net: Net, row: Bytes, width: int, step: int, slot_blocks: int, space: Workspace
) -> tuple[int, np.int32]:
    """List the rows of this step's spikes. Return how many, and the most that they can sum to."""
    spiked, rows = spiked_in(step, space), spiking_rows_in(step, space)
    ceiling = _flag_spikes(c, row, width, step, slot_blocks, space)
    count = compress(spiked, space.rows, slot_blocks * BLOCK, rows)
    zero_row = net.inputs * (net.synapses_stride // OFFSET_UNIT)
    rows[count] = rows[count + 1] = rows[count + 2] = zero_row  # Up to four are summed at once.
    return count, ceiling


@stage
def encode_unlisted(
    c: Settings, row: Bytes, width: int, step: int, slot_blocks: int, space: Workspace
) -> tuple[int, np.int32]:
    """As `encode`, for a step in which no row will be summed."""
    ceiling = _flag_spikes(c, row, width, step, slot_blocks, space)
    return compress(spiked_in(step, space), (), slot_blocks * BLOCK, ()), ceiling
