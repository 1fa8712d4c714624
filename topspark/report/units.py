"""Figures and names as short text. What was not measured is a dash."""

import math

_PREFIXES = dict(zip(range(-3, 5), ("n", "u", "m", "", "k", "M", "G", "T"), strict=True))


def figure(value: float | None, spec: str, unit: str = "") -> str:
    return "-" if value is None else f"{value:{spec}}{unit}"


def quantity(value: float | None, unit: str) -> str:
    """Three digits and an SI prefix."""
    if value is None:
        return "-"
    value = float(f"{value:.3g}")
    power = max(-3, min(4, math.floor(math.log10(abs(value)) / 3))) if value else 0
    return f"{value / 1000**power:.3g} {_PREFIXES[power]}{unit}".rstrip()


def duration(seconds: float | None) -> str:
    return quantity(seconds, "s")


def readable(text: str) -> str:
    """A file's name may hold bytes that the locale cannot decode, and no report could encode."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
