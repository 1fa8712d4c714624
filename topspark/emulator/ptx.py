"""The text of one PTX kernel, taken apart into declarations and statements."""

import linecache
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from topspark.errors import KernelFault

SourceLine = tuple[str, int]

_TOKEN = re.compile(
    r"\s*(?:(?P<loc>\.loc\s[^\n]*)|(?P<label>[$\w]+):(?!:)|(?P<brace>[{}])|(?P<statement>[^;]+);)"
)
_STATEMENT = re.compile(r"(?:@(!?[%\w]+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")
_SHARED = re.compile(r"\.shared\s+\.align\s+(\d+)\s+\.b8\s+([$\w]+)\[(\d+)\]")


class Statement(NamedTuple):
    guard: str | None
    opcode: str
    operands: list[str]
    lines: tuple[SourceLine, ...]  # The Python line, and then those of its callers.

    def place(self) -> str:
        if not self.lines:
            return f"`{self.opcode} {', '.join(self.operands)}`"
        file, number = self.lines[0]
        return f"{file}, line {number}: `{linecache.getline(file, number).strip()}`"


@dataclass
class Listing:
    parameters: dict[str, str]  # Each one's type, in order.
    shared: dict[str, tuple[int, int]]  # Each array's alignment and bytes.
    most_threads: int
    statements: list[Statement] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    register_types: dict[str, str] = field(default_factory=dict)


def parse(ptx: str) -> Listing:
    files = dict(re.findall(r'\.file\s+(\d+)\s+"([^"]*)"', ptx))
    ptx = re.sub(r"//.*", "", ptx)
    signature, _, body = ptx.partition(".entry")[2].partition("{")
    bound = re.search(r"\.maxntid\s+(\d+)", signature)
    listing = Listing(
        {name: kind for kind, name in re.findall(r"\.param\s+\.(\w+)\s+([$\w]+)", signature)},
        {name: (int(align), int(size)) for align, name, size in _SHARED.findall(ptx)},
        int(bound[1]) if bound else 1024,
    )
    callers: dict[tuple[str, ...], tuple[SourceLine, ...]] = {}
    lines: tuple[SourceLine, ...] = ()
    scopes: list[dict[str, str]] = [{}]  # A pair of braces may declare a register's name anew.
    for token in _TOKEN.finditer(body):
        if token["loc"]:
            own, *caller = re.findall(r"(\d+)\s+(\d+)\s+(\d+)", token["loc"])
            outer = callers.get(caller[0], ()) if caller else ()
            # Line 0 marks code that the compiler merged from several lines.
            merged = own[1] == "0"
            lines = (outer or lines) if merged else ((files[own[0]], int(own[1])), *outer)
            callers[own] = lines
        elif token["label"]:
            listing.labels[token["label"]] = len(listing.statements)
        elif token["brace"] == "{":
            scopes.append(dict(scopes[-1]))
        elif token["brace"] == "}":
            scopes.pop()
            if not scopes:
                return listing
        else:
            _add(listing, token["statement"].strip(), scopes[-1], lines)
    raise KernelFault("The PTX holds no whole kernel.")


def _add(listing: Listing, text: str, names: dict[str, str], lines: tuple[SourceLine, ...]) -> None:
    if declared := re.fullmatch(r"\.reg\s+\.(\w+)\s+(.*)", text):
        for name, count in re.findall(r"([%\w]+)(?:<(\d+)>)?", declared[2]):
            for one in [f"{name}{k}" for k in range(int(count))] if count else [name]:
                names[one] = f"%{len(listing.register_types)}"
                listing.register_types[names[one]] = declared[1]
    elif not text.startswith((".pragma", ".shared")):
        parts = _STATEMENT.fullmatch(text)
        assert parts, text
        guard, operands = (
            re.sub(r"[%$\w]+", lambda name: names.get(name[0], name[0]), part or "")
            for part in (parts[1], parts[3])
        )
        found = [operand.strip() for operand in _OPERAND.findall(operands)]
        listing.statements.append(Statement(guard or None, parts[2], found, lines))
