"""A limit on time or energy as a user types it: 50us, 2 mJ, or 25% of some reference."""

import math
import re
from typing import NamedTuple

from topspark.errors import TopSparkError

_PREFIXES = {"n": 1e-9, "u": 1e-6, "\N{MICRO SIGN}": 1e-6, "m": 1e-3, "": 1.0, "k": 1e3}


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
    suffixes = {prefix + unit: Limit(scale, False) for prefix, scale in _PREFIXES.items()}
    suffixes |= {"%": Limit(0.01, True), "": Limit(1.0, bare_is_share)}
    match = re.fullmatch(r"\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*(\S*)\s*", text)
    if not match or match[2] not in suffixes or not 0 < float(match[1]) < math.inf:
        raise TopSparkError(
            f"{option} takes a positive amount such as 50u{unit}, 2m{unit} or 25%, not {text!r}."
        )
    scale, relative = suffixes[match[2]]
    return Limit(float(match[1]) * scale, relative)
