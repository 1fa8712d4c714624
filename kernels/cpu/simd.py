"""What LLVM does not vectorise well by itself, and the cycle counter.

It is written with LLVM's portable vector types, so it compiles for any little-endian CPU.
"""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..arithmetic import round_up
from .width import LANES

# The neurons whose 16-bit weights for one input fill a vector. Arrays are padded to whole blocks.
BLOCK = 2 * LANES
# The blocks whose sums are held in registers at once.
BLOCKS_AT_ONCE = 4
# Rows are found by 32-bit offsets in units of so many weights, which reaches the largest network.
OFFSET_UNIT = 4

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_WORDS = ir.VectorType(_I32, LANES)
_HALVES = ir.VectorType(ir.IntType(16), BLOCK)
_SIXTEEN = _WORDS([16] * LANES)


def padded(count: int) -> int:
    return round_up(count, BLOCK)


def call(builder: Any, name: str, result: Any, operands: list[Any]) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def vector_at(builder: Any, data: Any, index: Any, vector_type: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), vector_type.as_pointer())


def _weights_at(builder: Any, column: Any, row: Any) -> Any:
    return builder.load(vector_at(builder, column, row, _HALVES), align=2)


def _add_to(builder: Any, total: Any, value: Any) -> None:
    builder.store(builder.add(builder.load(total), value), total)


def _repeated(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, count)(None), value, _I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_I32, count)(None))


def _scaled(builder: Any, data: Any, index: Any, unit: int) -> Any:
    return builder.mul(builder.zext(builder.load(builder.gep(data, [index])), _I64), _I64(unit))


def _columns(builder: Any, synapses: Any, blocks: Any, count: int) -> list[Any]:
    return [builder.gep(synapses, [_scaled(builder, blocks, _I64(k), BLOCK)]) for k in range(count)]


def _store_block(builder: Any, out: Any, block: int, whole: Any, highs: Any) -> None:
    """`weights.column_of` orders a row so that the low halves, then the high, are in order."""
    lows = builder.sub(whole, builder.shl(highs, _SIXTEEN))
    for shift, sums in ((0, lows), (LANES, highs)):
        builder.store(sums, vector_at(builder, out, _I64(block * BLOCK + shift), _WORDS), align=4)


def _row_summer(block_count: int, rows_at_once: int) -> Any:
    @intrinsic
    def sum_rows(_: Any, synapses: Any, offsets: Any, count: Any, blocks: Any, out: Any) -> Any:
        """Sum the rows at `offsets[:count]`, in pairs, for the first `block_count` of `blocks`.

        Two 15-bit rows add in 16 bits. Their sum is read as 32-bit words, which go into one total
        whole and into another shifted down; the low halves' total follows from those two. That
        widens with no shuffle.
        """

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            totals = [
                (column, *(cgutils.alloca_once_value(builder, _WORDS(None)) for _ in range(2)))
                for column in _columns(builder, args[0], args[3], block_count)
            ]
            with cgutils.for_range_slice(builder, _I64(0), args[2], _I64(rows_at_once)) as (
                first,
                _,
            ):
                places = (builder.add(first, _I64(k)) for k in range(rows_at_once))
                rows = [_scaled(builder, args[1], place, OFFSET_UNIT) for place in places]
                for k, (column, whole, high) in itertools.product(
                    range(0, rows_at_once, 2), totals
                ):
                    a, b = (_weights_at(builder, column, row) for row in rows[k : k + 2])
                    words = builder.bitcast(builder.add(a, b), _WORDS)
                    _add_to(builder, whole, words)
                    _add_to(builder, high, builder.lshr(words, _SIXTEEN))
            for k, (_column, whole, high) in enumerate(totals):
                _store_block(builder, args[4], k, builder.load(whole), builder.load(high))
            return context.get_dummy_value()

        return types.none(synapses, offsets, types.int64, blocks, out), generate

    return sum_rows


sum_rows, sum_rows_of_one = _row_summer(BLOCKS_AT_ONCE, 2), _row_summer(1, 4)


@intrinsic
def weigh_rows(
    _: Any, synapses: Any, offsets: Any, factors: Any, count: Any, blocks: Any, out: Any
) -> Any:
    """As `sum_rows`, with each weight times its row's factor over 2**16, rounded down.

    Factors and sums must fit 16 bits.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.VectorType(_I32, BLOCK)
        totals = [
            (column, cgutils.alloca_once_value(builder, _HALVES(None)))
            for column in _columns(builder, args[0], args[4], BLOCKS_AT_ONCE)
        ]
        with cgutils.for_range(builder, args[3]) as loop:
            row = _scaled(builder, args[1], loop.index, OFFSET_UNIT)
            factor = builder.trunc(
                builder.load(builder.gep(args[2], [loop.index])), _HALVES.element
            )
            factor = builder.zext(_repeated(builder, factor, BLOCK), wide)
            for column, total in totals:  # LLVM makes one instruction of the product's high half.
                product = builder.mul(builder.zext(_weights_at(builder, column, row), wide), factor)
                high = builder.lshr(product, wide([16] * BLOCK))
                _add_to(builder, total, builder.trunc(high, _HALVES))
        for k, (_column, total) in enumerate(totals):
            words = builder.bitcast(builder.load(total), _WORDS)
            _store_block(builder, args[5], k, words, builder.lshr(words, _SIXTEEN))
        return context.get_dummy_value()

    return types.none(synapses, offsets, factors, types.int64, blocks, out), generate


@intrinsic
def any_reaches(_: Any, values: Any, bound: Any) -> Any:
    """Whether any of a block's int32 values is at least `bound`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(_I32, BLOCK)
        block = builder.load(vector_at(builder, args[0], _I64(0), kind), align=4)
        reached = builder.icmp_signed(">=", block, _repeated(builder, args[1], BLOCK))
        mask = builder.bitcast(reached, ir.IntType(BLOCK))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(values, types.int32), generate


def blended(builder: Any, mask: Any, where_set: Any, elsewhere: Any) -> Any:
    return builder.xor(elsewhere, builder.and_(mask, builder.xor(where_set, elsewhere)))


@intrinsic
def blend(_: Any, mask: Any, where_set: Any, elsewhere: Any) -> Any:
    """Choose a float32 by bits. Of a condition LLVM may make a masked store, slow on AMD."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = (builder.bitcast(value, _I32) for value in args[1:])
        return builder.bitcast(blended(builder, args[0], a, b), args[1].type)

    return types.float32(types.int32, types.float32, types.float32), generate


@intrinsic
def clock_ticks(_: Any) -> Any:
    """The CPU's constant-rate counter, which costs a few nanoseconds to read."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, "llvm.readcyclecounter", _I64, [])

    return types.int64(), generate
