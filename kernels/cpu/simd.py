"""The two loops that LLVM does not vectorise well by itself, and the cycle counter.

They are written with LLVM's portable vector types, so they compile for any little-endian CPU.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
# The neurons whose sums are held in registers at once: two cache lines of each input's row.
TILE = 64
HALF_TILE = TILE // 2

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_WORDS = ir.VectorType(_I32, LANES)
_HALVES = ir.VectorType(ir.IntType(16), 2 * LANES)

# For each 8-bit mask, the positions of its set bits first.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SET_POSITIONS = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.uint8)


def _data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _vector_at(builder: Any, data: Any, index: Any, vector_type: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), vector_type.as_pointer())


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_WORDS(None), value, _I32(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


@intrinsic
def append_nonzero(_: Any, flags: Any, count: Any, out: Any, at: Any) -> Any:
    """Write the indices of the nonzero flags to `out[at:]`, without branches; return the end.

    `count` is a multiple of LANES, and `out` has LANES entries to spare.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = _data(context, builder, flags, args[0])
        target = _data(context, builder, out, args[2])
        group_type = ir.VectorType(context.get_data_type(flags.dtype), LANES)
        positions = cgutils.make_bytearray(_SET_POSITIONS.tobytes())
        table = builder.bitcast(
            cgutils.global_constant(builder, "set_positions", positions), _I8.as_pointer()
        )
        end = cgutils.alloca_once_value(builder, args[3])
        with cgutils.for_range_slice(builder, _I64(0), args[1], _I64(LANES)) as (first, _):
            group = builder.load(_vector_at(builder, source, first, group_type), align=1)
            nonzero = builder.icmp_unsigned("!=", group, group_type(None))
            mask = builder.zext(builder.bitcast(nonzero, _I8), _I64)
            entry = builder.mul(mask, _I64(LANES))
            offsets = builder.load(
                _vector_at(builder, table, entry, ir.VectorType(_I8, LANES)), align=1
            )
            indices = builder.add(
                builder.zext(offsets, _WORDS), _splat(builder, builder.trunc(first, _I32))
            )
            builder.store(indices, _vector_at(builder, target, builder.load(end), _WORDS), align=1)
            builder.store(builder.add(builder.load(end), builder.ctpop(mask)), end)
        return builder.load(end)

    return types.int64(flags, types.int64, out, types.int64), generate


@intrinsic(prefer_literal=True)
def sum_rows(_: Any, tile: Any, offsets: Any, start: Any, stop: Any, out: Any, width: Any) -> Any:
    """Sum the rows of `tile` that begin at `offsets[start:stop]`, in pairs, into `out[:width]`.

    Two 15-bit rows add in 16 bits. Their sum is read as 32-bit words, which go into one total
    whole and into another shifted down; the low halves' total follows from those two. That
    widens with no shuffle. `weights.lane_of` orders a row so that the halves come out in order.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        weights = _data(context, builder, tile, args[0])
        starts = _data(context, builder, offsets, args[1])
        target = _data(context, builder, out, args[4])
        sixteen = _WORDS([16] * LANES)
        totals = {
            column: [cgutils.alloca_once_value(builder, _WORDS(None)) for _ in range(2)]
            for column in range(0, width.literal_value, 2 * LANES)
        }
        with cgutils.for_range_slice(builder, args[2], args[3], _I64(2)) as (first, _):
            pair = [
                builder.load(builder.gep(starts, [i])) for i in (first, builder.add(first, _I64(1)))
            ]
            rows = [builder.gep(weights, [builder.zext(offset, _I64)]) for offset in pair]
            for column, (whole, high) in totals.items():
                a, b = (
                    builder.load(_vector_at(builder, row, _I64(column), _HALVES), align=2)
                    for row in rows
                )
                words = builder.bitcast(builder.add(a, b), _WORDS)
                builder.store(builder.add(builder.load(whole), words), whole)
                builder.store(builder.add(builder.load(high), builder.lshr(words, sixteen)), high)
        for column, (whole, high) in totals.items():
            highs = builder.load(high)
            lows = builder.sub(builder.load(whole), builder.shl(highs, sixteen))
            for shift, sums in ((0, lows), (LANES, highs)):
                place = _vector_at(builder, target, _I64(column + shift), _WORDS)
                builder.store(sums, place, align=4)
        return context.get_dummy_value()

    return types.none(tile, offsets, types.int64, types.int64, out, width), generate


@intrinsic
def clock_ticks(_: Any) -> Any:
    """The CPU's constant-rate counter, which costs a few nanoseconds to read."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_I64, []), "llvm.readcyclecounter"
        )
        return builder.call(counter, [])

    return types.int64(), generate
