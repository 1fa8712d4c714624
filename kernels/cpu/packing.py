"""Packing flagged values together, and spreading them out again, with no branch.

A flag is a byte that is not zero, or an integer that is negative. Counts are multiples of BLOCK.
AVX-512 has an instruction for each. Elsewhere, eight flags look up a permutation.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..arithmetic import Array
from .simd import BLOCK, blended, call, vector_at
from .width import AVX512

_AT_ONCE = 16 if AVX512 else 8
_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_WORDS, _MASK = ir.VectorType(_I32, _AT_ONCE), ir.IntType(_AT_ONCE)

_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SET_FIRST = np.argsort(1 - _BITS, axis=1, kind="stable")
# A row of bytes for each eight flags.
_TABLES: dict[str, Array] = {
    "compress": _SET_FIRST,
    "expand": np.argsort(_SET_FIRST, axis=1),
    "masks": -_BITS,
}


def _looked_up(builder: Any, name: str, is_set: Any) -> Any:
    table = builder.module.globals.get(name) or cgutils.global_constant(
        builder, name, cgutils.make_bytearray(_TABLES[name].astype(np.uint8).tobytes())
    )
    rows = builder.bitcast(table, ir.VectorType(_I8, _AT_ONCE).as_pointer())
    return builder.sext(builder.load(builder.gep(rows, [_bits(builder, is_set)]), align=1), _WORDS)


def _moved(builder: Any, how: str, is_set: Any, values: Any, kept: Any = None) -> Any:
    """The lanes that take no flagged value get those of `kept`, or else some of the `values`."""
    if AVX512:  # In registers: on Zen 4, packing straight into memory is slower than scalar code.
        name = f"llvm.x86.avx512.mask.{how}.v16i32"
        return call(builder, name, _WORDS, [values, kept or values, is_set])
    order, moved = _looked_up(builder, how, is_set), _WORDS(None)
    for lane in map(_I32, range(_AT_ONCE)):  # LLVM makes one instruction of these.
        value = builder.extract_element(values, builder.extract_element(order, lane))
        moved = builder.insert_element(moved, value, lane)
    # A mask that LLVM could see through would become a masked store, which is slow on AMD.
    return blended(builder, _looked_up(builder, "masks", is_set), moved, kept) if kept else moved


def _bits(builder: Any, is_set: Any) -> Any:
    return builder.zext(builder.bitcast(is_set, _MASK), _I64)


def _load(builder: Any, data: Any, kind: Any, index: Any) -> Any:
    group = ir.VectorType(ir.IntType(kind.dtype.bitwidth), _AT_ONCE)
    return builder.load(vector_at(builder, data, index, group), align=1)


def _store(builder: Any, words: Any, data: Any, index: Any) -> None:
    builder.store(words, vector_at(builder, data, index, _WORDS), align=1)


def _groups(builder: Any, flags: Any, kind: Any, count: Any, total: Any) -> Iterator[Any]:
    """Build a loop that gives each group's place, its place when packed, and its flags."""
    test = "<" if kind.dtype.signed else "!="
    with cgutils.for_range_slice(builder, _I64(0), count, _I64(BLOCK)) as (block, _):
        for first in (builder.add(block, _I64(k)) for k in range(0, BLOCK, _AT_ONCE)):
            group, packed = _load(builder, flags, kind, first), builder.load(total)
            is_set = builder.icmp_signed(test, group, group.type(None))
            yield first, packed, is_set
            builder.store(builder.add(packed, builder.ctpop(_bits(builder, is_set))), total)


@intrinsic
def compress(_: Any, flags: Any, values: Any, count: Any, out: Any) -> Any:
    """Copy the flagged values to `out`, which has room for `count` of 32 bits; return how many.

    Bytes are widened. `values` and `out` may each be a tuple of arrays.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays, total = [(values, args[1], args[3])], cgutils.alloca_once_value(builder, _I64(0))
        if isinstance(values, types.BaseTuple):
            sources, targets = (cgutils.unpack_tuple(builder, args[k]) for k in (1, 3))
            arrays = list(zip(values, sources, targets, strict=True))
        for first, packed, is_set in _groups(builder, args[0], flags, args[2], total):
            for kind, source, target in arrays:
                words = builder.zext(_load(builder, source, kind, first), _WORDS)
                _store(builder, _moved(builder, "compress", is_set, words), target, packed)
        return builder.load(total)

    return types.int64(flags, values, types.int64, out), generate


@intrinsic
def expand(_: Any, flags: Any, values: Any, count: Any, out: Any) -> Any:
    """Undo `compress`: put the 32-bit values in the flagged places of `out`, and keep the rest."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = cgutils.alloca_once_value(builder, _I64(0))
        for first, packed, is_set in _groups(builder, args[0], flags, args[2], total):
            new, old = _load(builder, args[1], values, packed), _load(builder, args[3], out, first)
            _store(builder, _moved(builder, "expand", is_set, new, old), args[3], first)
        return context.get_dummy_value()

    return types.none(flags, values, types.int64, out), generate
