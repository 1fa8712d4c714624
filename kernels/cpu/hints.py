"""What the compiler and the cache cannot know by themselves. None of it changes a result."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .memory import CACHE_LINE
from .simd import call

# LLVM's codes for a prefetch that is for reading, into the nearest cache, and of data.
_PREFETCH_KIND = [ir.IntType(32)(code) for code in (0, 3, 1)]


@intrinsic
def assume(_: Any, fact: Any) -> Any:
    """Let the compiler rely on it. Nothing checks it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.assume(args[0])
        return context.get_dummy_value()

    return types.none(types.boolean), generate


@intrinsic
def rarely(_: Any, condition: Any) -> Any:
    """The condition. The code for when it is false gets the registers, and needs no jump."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, "llvm.expect.i1", args[0].type, [args[0], cgutils.false_bit])

    return types.boolean(types.boolean), generate


@intrinsic
def prefetch(_: Any, pointer: Any, count: Any) -> Any:
    """Begin to fetch so many elements into the cache. Their addresses need not be valid."""
    size = pointer.dtype.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, number = builder.bitcast(args[0], ir.IntType(8).as_pointer()), args[1].type
        # The first need not begin a cache line.
        end = builder.add(builder.mul(args[1], number(size)), number(CACHE_LINE - size))
        with cgutils.for_range_slice(builder, number(0), end, number(CACHE_LINE)) as (byte, _):
            operands = [builder.gep(first, [byte]), *_PREFETCH_KIND]
            call(builder, "llvm.prefetch.p0", ir.VoidType(), operands)
        return context.get_dummy_value()

    return types.none(pointer, types.int64), generate
