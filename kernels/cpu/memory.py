"""How kernels see memory: as bare pointers, gathered in structs.

A Numba array is seven words that are typed, passed and indexed with care, all of which costs
time in compiling and in each call. A struct is one pointer, to a table of addresses and sizes.
"""

import math
import mmap
from collections.abc import Iterable
from functools import cache
from itertools import accumulate
from typing import Annotated, Any, Generic, TypeAlias, TypeVar, get_args

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

from ..arithmetic import Array, round_up

CACHE_LINE = 64
_HUGE_PAGE = 2**21

# Each is an array in Python, and a pointer to its first element in a kernel.
Bytes: TypeAlias = Annotated[Array, np.uint8]
Halves: TypeAlias = Annotated[Array, np.uint16]
Ints: TypeAlias = Annotated[Array, np.int32]
Words: TypeAlias = Annotated[Array, np.uint32]
Longs: TypeAlias = Annotated[Array, np.int64]
Floats: TypeAlias = Annotated[Array, np.float32]


class Struct:
    """Arrays and numbers, declared by annotation. A kernel is passed the `table`.

    Fields cannot be assigned afterwards, though their arrays can be written.
    """

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)
        self.table = np.zeros(len(self.__annotations__), np.int64)
        for k, (name, kind) in enumerate(self.__annotations__.items()):
            value = values[name]
            if kind in (np.int32, np.float32):
                self.table[k : k + 1].view(kind)[0] = value
            elif kind is int:
                self.table[k] = value
            elif not get_args(kind):  # Another struct, the first of a series, or 0.
                self.table[k] = value and value.table.ctypes.data
            elif value.dtype == get_args(kind)[1] and value.flags.c_contiguous:
                self.table[k] = value.ctypes.data
            else:
                raise TypeError(f"{name} must be a contiguous array of {get_args(kind)[1]}.")


_Item = TypeVar("_Item", bound=Struct)


class Series(Generic[_Item]):
    """Structs side by side. A kernel is passed the `table`, and finds each with `nth`."""

    def __init__(self, items: Iterable[_Item]) -> None:
        self.items = tuple(items)
        self.table = np.stack([item.table for item in self.items])


class _Pointer(types.CPointer):
    """A pointer that Python can pass an array for."""


class _StructPointer(types.Type):
    def __init__(self, struct: type, form: object) -> None:
        self.fields, self.form = struct.__annotations__, form
        # Symbols are named by type, and forms that were cached apart must not share any.
        super().__init__(f"topspark.{struct.__name__}[{form}]")


register_model(_Pointer)(models.PointerModel)
register_model(_StructPointer)(models.OpaqueModel)


@cache
def numba_type(annotation: Any, form: object = None) -> Any:
    """A struct's type can carry a `form`, for `stages.by_form` to find."""
    if annotation in (int, np.int32, np.float32):
        return from_dtype(np.dtype(np.int64 if annotation is int else annotation))
    if get_args(annotation):
        return _Pointer(from_dtype(np.dtype(get_args(annotation)[1])))
    return _StructPointer(annotation, form)


@unbox(_Pointer)
@unbox(_StructPointer)
def _address_of(kind: Any, array: Any, c: Any) -> Any:
    view = c.pyapi.alloca_buffer()
    failed = cgutils.is_not_null(c.builder, c.pyapi.get_buffer(array, view))
    first_field = c.builder.bitcast(view, c.context.get_value_type(kind).as_pointer())
    address = c.builder.load(first_field)
    c.pyapi.release_buffer(view)  # The caller holds the array until the call returns.
    return NativeValue(address, is_error=failed)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _StructPointer

    def generic_resolve(self, struct: Any, name: str) -> Any:
        return numba_type(struct.fields[name]) if name in struct.fields else None


@lower_getattr_generic(_StructPointer)
def _load_field(context: Any, builder: Any, struct: Any, table: Any, name: str) -> Any:
    kind = context.get_value_type(numba_type(struct.fields[name]))
    place = builder.gep(table, [ir.IntType(64)(8 * list(struct.fields).index(name))])
    field = builder.load(builder.bitcast(place, kind.as_pointer()))
    # Or it would be loaded again after every store, in case that had changed it.
    field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field


@intrinsic
def after(_: Any, pointer: Any, count: Any) -> Any:
    """The pointer `count` elements further on."""
    return pointer(pointer, types.int64), lambda _, builder, __, args: builder.gep(
        args[0], [args[1]]
    )


@intrinsic
def nth(_: Any, first: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [builder.mul(args[1], args[1].type(8 * len(first.fields)))])

    return first(first, types.int64), generate


@intrinsic
def as_array(_: Any, pointer: Any, length: Any) -> Any:
    """A view, for a rule that takes an array."""
    kind = types.Array(pointer.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        size = args[1].type(pointer.dtype.bitwidth // 8)
        context.populate_array(
            array, data=args[0], shape=[args[1]], strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return kind(pointer, types.int64), generate


@intrinsic
def publish(_: Any, pointer: Any, value: Any) -> Any:
    """Store a value for another thread, after all that this thread has stored so far."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[1], args[0], "release", pointer.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(pointer, pointer.dtype), generate


@intrinsic
def published(_: Any, pointer: Any) -> Any:
    """Load what `publish` stored. All that came before it can then be read."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "acquire", pointer.dtype.bitwidth // 8)

    return pointer.dtype(pointer), generate


def lazy_zeros(shapes: dict[str, tuple[Any, int]]) -> dict[str, Array]:
    """An aligned array for each type and length. A page costs nothing until it is written."""
    lines = [-(-np.dtype(kind).itemsize * length // CACHE_LINE) for kind, length in shapes.values()]
    starts = [CACHE_LINE * line for line in accumulate(lines, initial=0)]
    pages = mmap.mmap(-1, starts[-1], access=mmap.ACCESS_COPY)
    return {
        name: np.frombuffer(pages, *shape, offset=start)
        for (name, shape), start in zip(shapes.items(), starts, strict=False)
    }


def aligned_zeros(dtype: Any, *shape: int, huge_pages: bool = False) -> Array:
    """A vector load that straddles two cache lines costs double, and NumPy aligns to 16 bytes.

    On huge pages, an array lies evenly over the cache. NumPy asks for them from two pages up.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    unit = _HUGE_PAGE if huge_pages and size >= _HUGE_PAGE // 4 else CACHE_LINE
    raw = np.empty(round_up(size, unit) + unit, np.uint8)
    start = -raw.ctypes.data % unit
    raw[start : start + size] = 0
    return raw[start : start + size].view(dtype).reshape(shape)
