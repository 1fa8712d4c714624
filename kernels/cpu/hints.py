"""What the compiler and the cache cannot know by themselves. None of it changes a result."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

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
def prefetch(_: Any, pointer: Any) -> Any:
    """Begin to fetch this cache line. The address need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(args[0], ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, *_PREFETCH_KIND])
        return context.get_dummy_value()

    return types.none(pointer), generate
