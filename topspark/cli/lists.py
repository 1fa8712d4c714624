"""Comma-separated lists, read in the same way by every option that takes one."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from topspark.errors import TopSparkError


def split_list(text: str) -> list[str]:
    """The distinct items. A comma in parentheses, as in `min(w, 1)`, belongs to its item."""
    items, depth = [""], 0
    for character in text:
        depth = max(0, depth + (character == "(") - (character == ")"))
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    if not all(item.strip() for item in items):
        raise TopSparkError(f"The list {text!r} has an empty item. Write it as a,b,c.")
    return list(dict.fromkeys(item.strip() for item in items))


def list_option(*names: str, item: click.ParamType = click.STRING, **settings: Any) -> Any:
    """An option whose value is a list of `item`, and empty if it is not given."""

    def convert(context: click.Context, option: click.Parameter, text: str | None) -> list[Any]:
        if text is None:
            return []
        parts = [text] if item is click.STRING and _is_path(text) else split_list(text)
        return list(dict.fromkeys(item.convert(part, option, context) for part in parts))

    settings.setdefault("metavar", "LIST")
    return click.option(*names, callback=convert, **settings)


def _is_path(text: str) -> bool:
    """The name of a file may hold a comma."""
    with suppress(OSError, RuntimeError):  # Too long for a name, or no such user's home.
        return "," in text and Path(text).expanduser().exists()
    return False
