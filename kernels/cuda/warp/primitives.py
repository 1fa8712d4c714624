"""Single instructions that Numba does not offer, each beside what it means in plain Python.

Numba's simulator runs the plain form. Its warps have one lane, so their reductions do nothing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda

from ...arithmetic import Array, Float, Int
from ..compiler import SIMULATED, stage

LANES = 1 if SIMULATED else 32
_ALL_LANES = 0xFFFFFFFF
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_GLOBAL, _SHARED = 1, 3  # LLVM's address spaces.

if not SIMULATED:
    from numba.cuda import cgutils, types
    from numba.cuda.extending import intrinsic


def _on_a_gpu(typing: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """`typing` is a Numba intrinsic: it returns a signature, and what generates the code."""
    return lambda plain: plain if SIMULATED else intrinsic(typing)


def _assembly(builder: Any, text: str, constraints: str, *values: Any, pure: bool) -> Any:
    """One that is not `pure` stays where it is, and is never copied into a branch."""
    result = {"=r": _I32, "=l": _I64, "=f": ir.FloatType()}.get(constraints[:2], ir.VoidType())
    kind = ir.FunctionType(result, [value.type for value in values])
    call = builder.call(ir.InlineAsm(kind, text, constraints, side_effect=not pure), values)
    call.attributes.add("readnone" if pure else "convergent")
    return call


def _pinning(space: int) -> Any:
    """The same array, with its start held in a register.

    The compiler would otherwise work it out again at each access, in 64 bits.
    """

    def typing(_: Any, array: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            view = context.make_array(array)(context, builder, args[0])
            anywhere, in_space = view.data.type, view.data.type.pointee.as_pointer(space)
            start = builder.ptrtoint(builder.addrspacecast(view.data, in_space), _I64)
            start = _assembly(builder, "mov.u64 $0, $1;", "=l,l", start, pure=False)
            view.data = builder.addrspacecast(builder.inttoptr(start, in_space), anywhere)
            return view._getvalue()

        return array(array), generate

    return _on_a_gpu(typing)(lambda array: array)


pinned, pinned_shared = _pinning(_GLOBAL), _pinning(_SHARED)


def _held(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _assembly(builder, "mov.u32 $0, $1;", "=r,r", *args, pure=False)

    return types.uint32(types.uint32), generate


@_on_a_gpu(_held)
def held(value: Int) -> np.uint32:
    """The same number, worked out here: not again at each use, and not ahead of a loop."""
    return np.uint32(value)


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [builder.zext(args[1], _I64)])


def _vector_at(builder: Any, pointer: Any, offset: Any, count: int) -> Any:
    vector = ir.VectorType(pointer.type.pointee, count).as_pointer(pointer.type.addrspace)
    return builder.bitcast(builder.gep(pointer, [offset]), vector)


def _loaded(context: Any, builder: Any, kind: Any, pointer: Any, offset: Any) -> Any:
    vector = builder.load(
        _vector_at(builder, pointer, offset, len(kind)), align=len(kind) * kind.dtype.bitwidth // 8
    )
    parts = [builder.extract_element(vector, _I32(k)) for k in range(len(kind))]
    return context.make_tuple(builder, kind, parts)


def _vector_load(count: int) -> Any:
    """Of `count` elements in one instruction, from `array[index + offset]`, which must be aligned.

    An `offset` that is known when compiling costs nothing.
    """

    def typing(_: Any, array: Any, index: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer = _element(context, builder, signature, args)
            return _loaded(context, builder, signature.return_type, pointer, args[2])

        return types.UniTuple(array.dtype, count)(array, types.uint32, types.int64), generate

    return _on_a_gpu(typing)(lambda array, index, offset: tuple(array[index + offset :][:count]))


load_two, load_four = _vector_load(2), _vector_load(4)


def _row(context: Any, builder: Any, kind: Any, *where: Any) -> Any:
    """A pointer to an element of a row, in one instruction where Numba takes up to six."""
    array, column, row, width, space = where
    data = context.make_array(kind)(context, builder, array).data
    pointer, size = data.type.pointee.as_pointer(space), _I32(kind.dtype.bitwidth // 8)
    start = builder.addrspacecast(builder.gep(data, [builder.zext(column, _I64)]), pointer)
    terms = (row, builder.mul(width, size), builder.ptrtoint(start, _I64))
    address = _assembly(builder, "mad.wide.u32 $0, $1, $2, $3;", "=l,r,r,l", *terms, pure=True)
    return builder.inttoptr(address, pointer)


def _halves(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = _row(context, builder, array, args[0], _I32(0), args[1], _I32(1), _SHARED)
        words = builder.bitcast(element, _I32.as_pointer(_SHARED))
        return _loaded(context, builder, signature.return_type, words, _I64(0))

    return types.UniTuple(types.uint32, 2)(array, types.uint32), generate


@_on_a_gpu(_halves)
def halves(array: Array, index: Int) -> tuple[Any, ...]:
    """The low and high words of a 64-bit element in shared memory."""
    return tuple(array[index : index + 1].view(np.uint32))


def _load_row(_: Any, array: Any, column: Any, row: Any, width: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _row(context, builder, array, *args[:4], _GLOBAL)
        return _loaded(context, builder, signature.return_type, pointer, args[4])

    index = types.uint32
    return types.UniTuple(index, 4)(array, index, index, index, types.int64), generate


@_on_a_gpu(_load_row)
def load_row(words: Array, column: Int, row: Int, width: Int, offset: int) -> tuple[Any, ...]:
    """Four words of a row in global memory."""
    return load_four(words, int(row) * int(width) + column, offset)


def _load_strided(_: Any, array: Any, index: Any, stride: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row(context, builder, array, args[0], _I32(0), *args[1:], _GLOBAL))

    return array.dtype(array, types.uint32, types.uint32), generate


@_on_a_gpu(_load_strided)
def load_strided(array: Array, index: Int, stride: Int) -> Any:
    """From global memory."""
    return array[int(index) * int(stride)]


def _shifted_down(_: Any, word: Any, places: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.lshr(*args)

    return types.uint32(types.uint32, types.uint32), generate


@_on_a_gpu(_shifted_down)
def shifted_down(word: Int, places: Int) -> np.uint32:
    """By up to 31 places. Numba would shift 64 bits."""
    return np.uint32(int(word) >> int(places))


def _store_four(_: Any, array: Any, index: Any, offset: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _vector_at(builder, _element(context, builder, signature, args), args[2], 4)
        vector = pointer.type.pointee(ir.Undefined)
        for k, value in enumerate(cgutils.unpack_tuple(builder, args[3])):
            vector = builder.insert_element(vector, value, _I32(k))
        builder.store(vector, pointer, align=16)

    return types.none(array, types.uint32, types.int64, types.UniTuple(array.dtype, 4)), generate


@_on_a_gpu(_store_four)
def store_four(array: Array, index: Int, offset: int, values: tuple[Any, ...]) -> None:
    array[index + offset :][:4] = values


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = _element(context, builder, signature, args)
        address = builder.addrspacecast(element, element.type.pointee.as_pointer(_GLOBAL))
        _assembly(
            builder, "prefetch.global.L1 [$0];", "l", builder.ptrtoint(address, _I64), pure=False
        )

    return types.none(array, types.uint32), generate


@_on_a_gpu(_prefetch)
def prefetch(array: Array, index: Int) -> None:
    """Start to bring an element into L1."""


def _weighted_halves(_: Any, word: Any, factors: Any, total: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _assembly(builder, "dp2a.lo.u32.u32 $0, $1, $2, $3;", "=r,r,r,r", *args, pure=True)

    return types.int32(types.uint32, types.uint32, types.int32), generate


@_on_a_gpu(_weighted_halves)
def add_halves(word: Int, factors: int, total: Int) -> np.int32:
    """Add a word's two halves to `total`, each times one of the two low bytes of `factors`."""
    return np.int32(total + (word & 0xFFFF) * (factors & 255) + (word >> 16) * (factors >> 8))


def _float_less(_: Any, bits: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _assembly(builder, "sub.rn.f32 $0, $1, $2;", "=f,r,f", *args, pure=True)

    return types.float32(types.int32, types.float32), generate


@_on_a_gpu(_float_less)
def float_less(bits: np.int32, amount: Float) -> Float:
    """The float that has these bits, less an amount."""
    return np.int32(bits).view(np.float32) - amount


def _has_redux(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # The compiler answers this question itself, and drops the branch that is not taken.
        question = context.insert_string_const_addrspace(builder, "__CUDA_ARCH")
        kind = ir.FunctionType(_I32, [question.type])
        reflect = cgutils.get_or_insert_function(builder.module, kind, "__nvvm_reflect")
        return builder.icmp_signed(">=", builder.call(reflect, [question]), _I32(800))

    return types.boolean(), generate


def _warp_reduction(name: str, combine: Callable[[Any, Any], Any]) -> Any:
    """Of a uint32 over the warp: one instruction from sm_80 on, and five shuffles before."""
    if SIMULATED:
        return np.uint32

    @intrinsic
    def redux(_: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            text = f"redux.sync.{name}.u32 $0, $1, {_ALL_LANES};"
            return _assembly(builder, text, "=r,r", *args, pure=False)

        return types.uint32(types.uint32), generate

    has_redux, combined = intrinsic(_has_redux), stage(combine)

    def over_the_warp(value: Int) -> np.uint32:
        own = np.uint32(value)
        if has_redux():
            return redux(own)
        for distance in (16, 8, 4, 2, 1):
            other = np.uint32(cuda.shfl_xor_sync(_ALL_LANES, np.int32(own), distance))
            own = np.uint32(combined(own, other))
        return own

    over_the_warp.__qualname__ = f"warp_{name}"
    return stage(over_the_warp)


warp_max = _warp_reduction("max", lambda a, b: max(a, b))
warp_sum = _warp_reduction("add", lambda a, b: a + b)


@stage
def warp_any(condition: bool) -> bool:
    return condition if SIMULATED else cuda.any_sync(_ALL_LANES, condition)


@stage
def warp_barrier() -> None:
    if not SIMULATED:
        cuda.syncwarp(_ALL_LANES)


@stage
def lane() -> np.uint32:
    return np.uint32(cuda.threadIdx.x & (LANES - 1))


@stage
def warp_of(thread: Int) -> np.uint32:
    return np.uint32(np.uint32(thread) // np.uint32(LANES))


@stage
def block_any(condition: bool) -> bool:
    """Also a barrier."""
    return bool(cuda.syncthreads_or(np.int32(condition)))
