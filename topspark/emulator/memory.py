"""One thread's access to memory: is it in bounds, aligned, initialised and free of races?

An allocation has a range of addresses far from any other. Each of its cells carries two stamps,
for the last write and for a read: when, by which instruction and by which thread. Blocks run one
after another, and so do warps between barriers, so the verdict does not depend on their order.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from topspark.emulator.inlining import inlined
from topspark.kernels.arithmetic import Array

ANY_SPACE, GLOBAL, SHARED = range(3)
# An address's upper bits give its row in the table. Shared addresses fit 32 bits.
SHARED_SHIFT, SHARED_ROWS = 24, 256
GLOBAL_SHIFT, GLOBAL_ROWS = 40, 4096
# `data` and `stamps` are host addresses. A cell is 2**cell_shift bytes.
ALLOCATION = np.dtype(
    [(name, "i8") for name in ("start", "bytes", "data", "stamps", "cell_shift", "initialised")]
)
# The clock ticks at each launch, block and barrier. These entries hold the times of the latest.
NOW, LAUNCH_BEGAN, BLOCK_BEGAN, BLOCK_MET, WARP_MET, CLOCK_ENTRIES = range(6)
OUT_OF_BOUNDS, MISALIGNED, UNINITIALISED, RACE = range(1, 5)

_THREAD, _SEVERAL_LANES, _ATOMIC = 1023, 1024, 2048
_PC_SHIFT, _TIME_SHIFT = 12, 31
WRITTEN_BY_HOST = 1 << _TIME_SHIFT


@intrinsic
def _pointer(_: Any, address: Any, dtype: Any) -> Any:
    pointer = types.CPointer(dtype.dtype)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(types.int64, dtype), generate


@inlined
def peek(at: int, size: int) -> int:
    if size == 4:
        return int(np.int64(_pointer(at, np.uint32)[0]))
    if size == 8:
        return _pointer(at, np.int64)[0]
    return int(np.int64(_pointer(at, np.uint16)[0] if size == 2 else _pointer(at, np.uint8)[0]))


@inlined
def poke(at: int, size: int, value: int) -> None:
    for k in range(size):
        _pointer(at, np.uint8)[k] = value >> 8 * k


@inlined
def forget_shared(table: Array) -> None:
    """A new block's shared memory holds nothing."""
    for row in range(SHARED_ROWS):
        stamps = _pointer(table[row].stamps, np.int64)
        for k in range(2 * table[row].bytes):
            stamps[k] = 0


@inlined
def _is_unordered(old: int, thread: int, clock: Array) -> bool:
    """Whether nothing makes the stamped access come before one by `thread`."""
    time = old >> _TIME_SHIFT
    if time < clock[BLOCK_BEGAN]:
        return bool(time >= clock[LAUNCH_BEGAN])
    if time < clock[BLOCK_MET] or old & (_THREAD | _SEVERAL_LANES) == thread:
        return False
    return bool((old & _THREAD) >> 5 != thread >> 5 or time >= clock[WARP_MET])


@inlined
def _merged(old: int, new: int, clock: Array) -> int:
    """Of two accesses that may overlap, one stamp that races with whatever either would."""
    if not _is_unordered(old, new & _THREAD, clock):
        return new
    same_warp = (old ^ new) & _THREAD < 32 and old >> _TIME_SHIFT >= clock[BLOCK_BEGAN]
    return old | _SEVERAL_LANES if same_warp else old


@inlined
def access(
    table: Array, clock: Array, address: int, size: int, space: int, reads: bool, writes: bool,
    thread: int, pc: int,
) -> tuple[int, int]:  # fmt: skip
    """Return 0 and the host's address, or a fault and, for a race, the other instruction."""
    is_shared = 0 <= address < SHARED_ROWS << SHARED_SHIFT
    global_row = SHARED_ROWS + (address >> GLOBAL_SHIFT) % GLOBAL_ROWS
    allocation = table[address >> SHARED_SHIFT if is_shared else global_row]
    at = address - allocation.start
    if at < 0 or at + size > allocation.bytes or space == (GLOBAL if is_shared else SHARED):
        return OUT_OF_BOUNDS, 0
    if address & (size - 1):
        return MISALIGNED, 0
    stamps, atomic = _pointer(allocation.stamps, np.int64), reads and writes
    stamp = clock[NOW] << _TIME_SHIFT | pc << _PC_SHIFT | _ATOMIC * atomic | thread
    for cell in range(at >> allocation.cell_shift, (at + size - 1 >> allocation.cell_shift) + 1):
        written, read = stamps[2 * cell], stamps[2 * cell + 1]
        rival = 0
        if not (atomic and written & _ATOMIC) and _is_unordered(written, thread, clock):
            rival = written
        elif writes and _is_unordered(read, thread, clock):
            rival = read
        if rival:
            return RACE, (rival & (WRITTEN_BY_HOST - 1)) >> _PC_SHIFT
        if reads and not (written or allocation.initialised):
            return UNINITIALISED, 0
        if atomic and not written & _ATOMIC and written > read:
            stamps[2 * cell + 1] = written  # Others' atomic operations can still race with it.
        stamps[2 * cell + (not writes)] = _merged(written if writes else read, stamp, clock)
    return 0, allocation.data + at
