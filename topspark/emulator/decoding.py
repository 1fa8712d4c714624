"""From PTX statements to the rows that the emulator runs. An opcode that is not here is an error.

Numbers, parameters and special registers each get a register, so that all operands are alike.
"""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from topspark.emulator.memory import ANY_SPACE, GLOBAL, SHARED
from topspark.emulator.operations import EQUAL, GREATER, LESS, NEAREST, TOWARD_ZERO, UNORDERED, Op
from topspark.emulator.ptx import Listing, Statement
from topspark.errors import KernelFault

SPECIAL = ("%tid.x", "%laneid", "%ntid.x", "%ctaid.x", "%ctaid.y", "%nctaid.x", "%nctaid.y")
UP, DOWN, BUTTERFLY, INDEXED = range(4)
ALL, ANY, BALLOT = range(3)

# An operand is read as ((register & mask) ^ sign) - sign. The last mask and sign are the result's.
INSTRUCTION = np.dtype(
    [(name, "i8") for name in ("op", "mode", "bits", "signed", "guard", "negated")]
    + [(name, "i8") for name in ("space", "offset", "width", "target", "stage")]
    + [("outputs", "i8", 4), ("inputs", "i8", 5), ("masks", "i8", 6), ("signs", "i8", 6)]
)

_INTEGER, _BITS = r"(?P<t>[su](?:16|32|64))", r"(?P<t>b(?:16|32|64))"
_WORD, _FLOAT = r"(?P<t>b(?:32|64))", r"(?P<t>f32)"
_ANY = r"(?P<t>[bsu](?:8|16|32|64)|f32)"
_SPACE = r"(?:\.(?P<space>global|shared))?"
_VECTOR = r"(?:\.v(?P<width>[24]))?"
_ORDERED = {"eq": EQUAL, "ne": LESS | GREATER, "lt": LESS, "le": LESS | EQUAL}
_ORDERED |= {"gt": GREATER, "ge": GREATER | EQUAL}
_MODES = _ORDERED | {f"{name}u": holds | UNORDERED for name, holds in _ORDERED.items()}
_MODES |= {"nan": UNORDERED, "num": LESS | EQUAL | GREATER, "rni": NEAREST, "rzi": TOWARD_ZERO}
_MODES |= {"up": UP, "down": DOWN, "bfly": BUTTERFLY, "idx": INDEXED, "lo": 0, "hi": 16}
_MODES |= {"all": ALL, "any": ANY, "ballot": BALLOT, "popc": Op.ADD, "shiftamt": 1}
_MODES |= {name.lower(): Op[name] for name in ("ADD", "MIN", "MAX", "AND", "OR", "XOR")}
_COMBINE = r"(?P<mode>add|min|max|and|or|xor)"

# Each opcode's pattern, operation, and the types of its result and operands. `t` is the opcode's
# type, `w` is twice as wide, and `to` is a conversion's. There is no `mul.f32` without a rounding
# mode, and no `fma`: ptxas may fuse the first, and a CPU does not give the bits of either.
_FORMS: list[tuple[str, Op, str]] = [
    (r"mov\.(?P<t>[bsu](?:16|32|64)|f32|pred)", Op.MOV, "t t"),
    (r"cvta(?:\.to)?\.(?:global|shared)\.(?P<t>u64)", Op.MOV, "t t"),
    *((rf"{n}\.{_INTEGER}", Op[n.upper()], "t t t") for n in ("add", "sub", "div", "rem")),
    *((rf"{n}\.{_INTEGER}", Op[n.upper()], "t t t") for n in ("min", "max")),
    *((rf"{n}\.(?P<t>s(?:16|32|64))", Op[n.upper()], "t t") for n in ("abs", "neg")),
    (rf"mul\.lo\.{_INTEGER}", Op.MUL, "t t t"),
    (rf"mul\.hi\.{_INTEGER}", Op.MUL_HI, "t t t"),
    (r"mul\.wide\.(?P<t>[su](?:16|32))", Op.MUL, "w t t"),
    (rf"mad\.lo\.{_INTEGER}", Op.MAD, "t t t t"),
    (r"mad\.wide\.(?P<t>[su](?:16|32))", Op.MAD, "w t t w"),
    *((rf"{n}\.(?P<t>b(?:16|32|64)|pred)", Op[n.upper()], "t t t") for n in ("and", "or", "xor")),
    (r"not\.(?P<t>b(?:16|32|64)|pred)", Op.NOT, "t t"),
    (rf"shl\.{_BITS}", Op.SHL, "t t u32"),
    (r"shr\.(?P<t>[bsu](?:16|32|64))", Op.SHR, "t t u32"),
    (rf"selp\.{_ANY}", Op.SELP, "t t t pred"),
    (r"setp\.(?P<mode>eq|ne|lt|le|gt|ge)\.(?P<t>[bsu](?:16|32|64))", Op.SETP, "pred t t"),
    (rf"popc\.{_WORD}", Op.POPC, "u32 t"),
    (rf"clz\.{_WORD}", Op.CLZ, "u32 t"),
    (r"bfind\.(?P<t>u(?:32|64))", Op.BFIND, "u32 t"),
    (r"bfind\.(?P<mode>shiftamt)\.(?P<t>u(?:32|64))", Op.BFIND, "u32 t"),
    (rf"brev\.{_WORD}", Op.BREV, "t t"),
    (r"bfe\.(?P<t>[su](?:32|64))", Op.BFE, "t t u32 u32"),
    (rf"bfi\.{_WORD}", Op.BFI, "t t t u32 u32"),
    (r"prmt\.(?P<t>b32)", Op.PRMT, "t t t t"),
    (r"shf\.l\.wrap\.(?P<t>b32)", Op.SHF_L, "t t t t"),
    (r"shf\.r\.wrap\.(?P<t>b32)", Op.SHF_R, "t t t t"),
    (r"dp2a\.(?P<mode>lo|hi)\.u32\.(?P<t>u32)", Op.DP2A, "t t t t"),
    (r"cvt\.(?P<to>[su](?:8|16|32|64))\.(?P<t>[su](?:8|16|32|64))", Op.MOV, "to t"),
    (r"cvt\.rn\.f32\.(?P<t>[su](?:8|16|32|64))", Op.TO_FLOAT, "f32 t"),
    (r"cvt\.(?P<mode>rni|rzi)\.(?P<t>[su](?:16|32))\.f32", Op.TO_INTEGER, "t f32"),
    *((rf"{n}(?:\.rn)?\.{_FLOAT}", Op[f"F_{n.upper()}"], "t t t") for n in ("add", "sub")),
    *((rf"{n}\.rn\.{_FLOAT}", Op[f"F_{n.upper()}"], "t t t") for n in ("mul", "div")),
    *((rf"{n}\.{_FLOAT}", Op[f"F_{n.upper()}"], "t t t") for n in ("min", "max")),
    (rf"sqrt\.rn\.{_FLOAT}", Op.F_SQRT, "t t"),
    (rf"setp\.(?P<mode>(?:eq|ne|lt|le|gt|ge)u?|nan|num)\.{_FLOAT}", Op.F_SETP, "pred t t"),
    (rf"ld\.param\.{_ANY}", Op.MOV, "t t"),
    (rf"ld{_SPACE}(?:\.nc)?{_VECTOR}\.{_ANY}", Op.LOAD, "t address"),
    (rf"st{_SPACE}{_VECTOR}\.{_ANY}", Op.STORE, "- address t"),
    (rf"atom{_SPACE}\.{_COMBINE}\.(?P<t>[bsu](?:32|64))", Op.ATOMIC, "t address t"),
    (rf"red{_SPACE}\.{_COMBINE}\.(?P<t>[bsu](?:32|64))", Op.ATOMIC, "- address t"),
    (r"prefetch(?:\.global)?\.L[12]", Op.PREFETCH, "- address"),
    (r"shfl\.sync\.(?P<mode>up|down|bfly|idx)\.(?P<t>b32)", Op.SHUFFLE, "t t t t members"),
    (r"vote\.sync\.(?P<mode>all|any)\.pred", Op.VOTE, "pred pred members"),
    (r"vote\.sync\.(?P<mode>ballot)\.b32", Op.VOTE, "b32 pred members"),
    (rf"redux\.sync\.{_COMBINE}\.(?P<t>[bsu]32)", Op.REDUX, "t t members"),
    (r"bar\.warp\.sync", Op.WARP_BARRIER, "- members"),
    (r"bar(?:rier)?\.sync(?:\.aligned)?", Op.BARRIER, "- first"),
    (r"bar(?:rier)?\.red\.(?P<mode>and|or)(?:\.aligned)?\.pred", Op.BARRIER, "pred first pred"),
    (r"bar(?:rier)?\.red\.(?P<mode>popc)(?:\.aligned)?\.u32", Op.BARRIER, "u32 first pred"),
    (r"bra(?:\.uni)?", Op.BRANCH, "- label"),
    (r"ret|exit", Op.EXIT, "-"),
]
# These only move the sign bit.
_SIGN_BIT = {"neg.f32": ("xor.b32", "0x80000000"), "abs.f32": ("and.b32", "0x7FFFFFFF")}


@cache
def _form_of(opcode: str) -> tuple[re.Match[str], Op, list[str]]:
    for pattern, op, types in _FORMS:
        if match := re.fullmatch(pattern, opcode):
            return match, op, types.split()
    raise KeyError(opcode)


def _width(kind: str) -> int:
    return 1 if kind == "pred" else int(kind[1:])


def _as_int64(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


class Decoder:
    """`constants` gives the value of each register that is never written."""

    def __init__(self, listing: Listing, symbols: dict[str, int]) -> None:
        self._listing = listing
        self._symbols = symbols | {"%tid.y": 0, "%tid.z": 0, "%ntid.y": 1, "%ntid.z": 1}
        self.registers = {name: k for k, name in enumerate([*SPECIAL, *listing.parameters])}
        self.constants: dict[int, int] = {}
        self.rows = np.zeros(len(listing.statements), INSTRUCTION)
        self.rows["outputs"] = self.rows["guard"] = -1
        for row, statement in zip(self.rows, listing.statements, strict=True):
            try:
                self._decode(row, statement)
            except (KeyError, ValueError):
                shown = f"{statement.opcode} {', '.join(statement.operands)}"[:120]
                raise KernelFault(
                    f"The emulator does not know the instruction `{shown}`, at {statement.place()}."
                ) from None

    def _decode(self, row: np.void, statement: Statement) -> None:
        guard, opcode, operands, _ = statement
        if opcode in _SIGN_BIT:
            opcode, operands = _SIGN_BIT[opcode][0], [*operands, _SIGN_BIT[opcode][1]]
        if guard:
            row["guard"], row["negated"] = self._register(guard.lstrip("!")), guard[0] == "!"
        match, op, (result, *sources) = _form_of(opcode)
        parts = match.groupdict()
        kind = parts.get("t") or "b32"
        types = {"t": kind, "w": f"{kind[0]}{2 * _width(kind)}", "to": parts.get("to")}
        row["op"], row["bits"], row["signed"] = op, _width(kind), kind[0] == "s"
        row["mode"] = _MODES[parts["mode"]] if parts.get("mode") else 0
        row["space"] = {"global": GLOBAL, "shared": SHARED, None: ANY_SPACE}[parts.get("space")]
        row["width"] = int(parts.get("width") or 1)
        if result != "-":
            outputs, *operands = operands
            self._outputs(row, re.findall(r"[%\w]+", outputs), types.get(result) or result)
        slot = 0
        for source, operand in zip(sources, operands, strict=True):
            slot = self._input(row, slot, types.get(source) or source, operand)

    def _outputs(self, row: np.void, names: Sequence[str], kind: str) -> None:
        if row["op"] == Op.MOV and len(names) > 1:
            row["op"], row["width"], kind = Op.UNPACK, len(names), f"b{_width(kind) // len(names)}"
        elif len(names) != row["width"] and (row["op"], len(names)) != (Op.SHUFFLE, 2):
            raise ValueError
        row["outputs"][: len(names)] = [
            -1 if name == "_" else self._register(name) for name in names
        ]
        self._typed(row, -1, kind)

    def _input(self, row: np.void, slot: int, kind: str, operand: str) -> int:
        """Fill the row's inputs from `slot` on, and return the next free one."""
        if kind == "label":
            row["target"] = self._listing.labels[operand]
            return slot
        if kind == "first":  # Of the sixteen barriers, and with no count of threads.
            if operand != "0":
                raise ValueError
            return slot
        if kind == "members":
            slot, kind = 4, "b32"
        elif kind == "address":
            operand, _, offset = operand.strip("[ ]").partition("+")
            row["offset"] = int(offset or "0", 0)
            kind = f"u{_width(self._listing.register_types.get(operand.strip(), 'b64'))}"
        names = [name.strip() for name in operand.strip("{[]}").split(",")]
        if row["op"] == Op.MOV and len(names) > 1:
            row["op"], row["mode"] = Op.PACK, _width(kind) // len(names)
            kind = f"b{row['mode']}"
        for name in names:
            row["inputs"][slot] = self._register(name)
            self._typed(row, slot, kind)
            slot += 1
        return slot

    @staticmethod
    def _typed(row: np.void, slot: int, kind: str) -> None:
        row["masks"][slot] = _as_int64(2 ** _width(kind) - 1)
        row["signs"][slot] = _as_int64(2 ** (_width(kind) - 1)) if kind[0] == "s" else 0

    def _register(self, name: str) -> int:
        if name not in self.registers:
            if name not in self._listing.register_types:
                self.constants[len(self.registers)] = _as_int64(self._value(name))
            self.registers[name] = len(self.registers)
        return self.registers[name]

    def _value(self, name: str) -> int:
        if name in self._symbols:
            return self._symbols[name]
        return int(name[2:], 16) if name[:2] in ("0f", "0F") else int(name.removesuffix("U"), 0)
