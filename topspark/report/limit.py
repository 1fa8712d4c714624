"""A limit on time, energy or memory as a user types it: 50us, 2 mJ, 64kB, or 25% of another."""

import math
import re
from typing import NamedTuple

from topspark.errors import TopSparkError

_PREFIXES = {"n": 1e-9, "u": 1e-6, "\N{MICRO SIGN}": 1e-6, "m": 1e-3, "": 1.0, "k": 1e3}
_BYTE_PREFIXES = {
    "": 1,
    "k": 1e3,
    "K": 1e3,
    "M": 1e6,
    "G": 1e9,
    "Ki": 2**10,
    "Mi": 2**20,
    "Gi": 2**30,
}


class Limit(NamedTuple):
    value: float
    relative: bool

    def given(self, reference: float) -> float:
        return self.value * reference if self.relative else self.value


def parse_limit(
    text: str | None, unit: str, option: str, *, bare_is_share: bool = False
) -> Limit | None:
    if text is None:
        return None
    prefixes = _BYTE_PREFIXES if unit == "B" else _PREFIXES
    suffixes = {prefix + unit: Limit(scale, False) for prefix, scale in prefixes.items()}
    suffixes |= {"%": Limit(0.01, True), "": Limit(1.0, bare_is_share)}
    match = re.fullmatch(r"\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*(\S*)\s*", text)
    if not match or match[2] not in suffixes or not 0 < float(match[1]) < math.inf:
        examples = "64kB, 2MB" if unit == "B" else f"50u{unit}, 2m{unit}"
        raise TopSparkError(
            f"{option} takes a positive amount such as {examples} or 25%, not {text!r}."
        )
    scale, relative = suffixes[match[2]]
    return Limit(float(match[1]) * scale, relative)
