"""What the emulator can do, and the value of each arithmetic instruction by the PTX ISA manual.

A register holds 64 bits. Operands arrive here cut to their type's width and extended by its sign,
and the caller cuts the result, so one integer rule serves every width.
"""

import math
from enum import IntEnum

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from topspark.emulator.inlining import inlined

Op = IntEnum(
    "Op",
    # One lane's arithmetic, which `evaluate` does.
    "MOV ADD SUB MUL MUL_HI MAD DIV REM MIN MAX ABS NEG AND OR XOR NOT SHL SHR SELP SETP "
    "POPC CLZ BFIND BREV BFE BFI PRMT SHF_L SHF_R DP2A PACK TO_FLOAT "
    "F_ADD F_SUB F_MUL F_DIV F_SQRT F_MIN F_MAX F_SETP TO_INTEGER "
    # Several results, or memory.
    "UNPACK PREFETCH LOAD STORE ATOMIC "
    # Those that the lanes of a warp do together.
    "SHUFFLE VOTE REDUX WARP_BARRIER "
    "BRANCH BARRIER EXIT",
)
# A comparison's mode is the set of outcomes for which it holds.
LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8
NEAREST, TOWARD_ZERO = range(2)
_NAN = 0x7FFFFFFF  # The one NaN that a GPU gives.
_LOW = 0xFFFFFFFF


@inlined
def _shifted_down(a: int, count: int) -> int:
    return int(np.int64(np.uint64(a) >> np.uint64(count))) if count < 64 else 0


@inlined
def _ones(count: int) -> int:
    return (1 << count) - 1 if count < 64 else -1


@inlined
def _is_less(a: int, b: int, signed: bool) -> bool:
    return a < b if signed else bool(np.uint64(a) < np.uint64(b))


@inlined
def _upper_product(a: int, b: int, bits: int, signed: bool) -> int:
    if bits < 64:
        return a * b >> bits if signed else _shifted_down(a * b, bits)
    a_low, a_high, b_low, b_high = a & _LOW, _shifted_down(a, 32), b & _LOW, _shifted_down(b, 32)
    middle = a_high * b_low + _shifted_down(a_low * b_low, 32)
    carry = _shifted_down(a_low * b_high + (middle & _LOW), 32)
    upper = a_high * b_high + _shifted_down(middle, 32) + carry
    return upper - (b if signed and a < 0 else 0) - (a if signed and b < 0 else 0)


@inlined
def _quotient(a: int, b: int, signed: bool) -> int:
    if not signed:
        return int(np.int64(np.uint64(a) // np.uint64(b)))
    size = int(np.int64(np.uint64(abs(a)) // np.uint64(abs(b))))  # Toward zero, unlike Python.
    return size if (a < 0) == (b < 0) else -size


@inlined
def _bit_field(a: int, start: int, length: int, bits: int, signed: bool) -> int:
    inside = _ones(max(0, min(length, bits - start)))
    negative = signed and length > 0 and _shifted_down(a, min(start + length, bits) - 1) & 1 == 1
    return _shifted_down(a, start) & inside | (~inside if negative else 0)


@inlined
def _permuted(a: int, b: int, selector: int) -> int:
    result = 0
    for place in range(4):
        pick = selector >> 4 * place
        byte = (b << 32 | a) >> 8 * (pick & 7) & 255
        result |= (255 * (byte >> 7) if pick & 8 else byte) << 8 * place
    return result


@inlined
def _float_result(op: int, mode: int, bits: int, signed: bool, a: int, b: int) -> int:
    x, y = np.uint32(a).view(np.float32), np.uint32(b).view(np.float32)
    if op == Op.F_SETP:
        outcome = LESS if x < y else EQUAL if x == y else GREATER if x > y else UNORDERED
        return int(mode & outcome != 0)
    if op == Op.TO_INTEGER:  # It saturates, and NaN gives 0.
        whole = float(np.rint(x) if mode == NEAREST else np.trunc(x))
        most = _ones(bits - signed)
        return 0 if x != x else int(min(max(whole, -most - 1.0 if signed else 0.0), float(most)))
    if op == Op.F_ADD:
        z = x + y
    elif op == Op.F_SUB:
        z = x - y
    elif op == Op.F_MUL:
        z = x * y
    elif op == Op.F_DIV:
        z = x / y
    elif op == Op.F_SQRT:
        z = np.float32(math.sqrt(x))
    elif x != x or y != y:  # min and max pass over a NaN, and take -0 to be less than 0.
        z = y if x != x else x
    else:
        z = x if (x < y or (x == y and a > b)) == (op == Op.F_MIN) else y
    return _NAN if z != z else int(np.float32(z).view(np.uint32))


@inlined
def evaluate(op: int, mode: int, bits: int, signed: bool, a: int, b: int, c: int, d: int) -> int:
    if op == Op.MOV:
        return a
    if op == Op.ADD:
        return a + b
    if op == Op.SUB:
        return a - b
    if op == Op.MUL:
        return a * b
    if op == Op.MUL_HI:
        return _upper_product(a, b, bits, signed)
    if op == Op.MAD:
        return a * b + c
    if op == Op.DIV:
        return _quotient(a, b, signed)
    if op == Op.REM:
        return a - b * _quotient(a, b, signed)
    if op == Op.MIN:
        return a if _is_less(a, b, signed) else b
    if op == Op.MAX:
        return b if _is_less(a, b, signed) else a
    if op == Op.ABS:
        return abs(a)
    if op == Op.NEG:
        return -a
    if op == Op.AND:
        return a & b
    if op == Op.OR:
        return a | b
    if op == Op.XOR:
        return a ^ b
    if op == Op.NOT:
        return ~a
    if op == Op.SHL:
        return a << b if b < 64 else 0
    if op == Op.SHR:
        return a >> min(b, 63) if signed else _shifted_down(a, b)
    if op == Op.SELP:
        return a if c else b
    if op == Op.SETP:
        return int(mode & (EQUAL if a == b else LESS if _is_less(a, b, signed) else GREATER) != 0)
    if op == Op.POPC:
        count = 0
        while a:
            a, count = a & (a - 1), count + 1
        return count
    if op == Op.CLZ:
        return leading_zeros(a) - (64 - bits)
    if op == Op.BFIND:  # With a `mode`, the shift that takes that bit to the top.
        return leading_zeros(a) - (64 - bits) if mode and a else 63 - leading_zeros(a)
    if op == Op.BREV:
        mirrored = 0
        for place in range(bits):
            mirrored = mirrored << 1 | a >> place & 1
        return mirrored
    if op == Op.BFE:
        return _bit_field(a, b & 255, c & 255, bits, signed)
    if op == Op.BFI:
        start = c & 255
        inside = _ones(d & 255) << start
        return b & ~inside | a << start & inside if start < bits else b
    if op == Op.PRMT:
        return _permuted(a, b, c)
    if op == Op.SHF_L:
        return (b << 32 | a) << (c & 31) >> 32
    if op == Op.SHF_R:
        return (b << 32 | a) >> (c & 31)
    if op == Op.DP2A:  # `mode` is the place of the first of b's two bytes.
        return c + (a & 0xFFFF) * (b >> mode & 255) + (a >> 16) * (b >> mode + 8 & 255)
    if op == Op.PACK:  # `mode` is the width of each part.
        return a | b << mode | (c | d << mode) << mode << mode
    if op == Op.TO_FLOAT:
        rounded = np.float32(a) if signed else np.float32(np.uint64(a))
        return int(np.float32(rounded).view(np.uint32))
    return _float_result(op, mode, bits, signed, a, b)
