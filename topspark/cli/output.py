"""Tables and JSON go to stdout; progress and notes go to stderr."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import click
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import MofNCompleteColumn, TaskID
from rich.progress import Progress as Bars
from rich.table import Table

from topspark.files import standard_descriptor
from topspark.progress import Progress


def tell(*notes: str) -> None:
    for note in notes:
        click.echo(note, err=True)


def make_way_for(output: Path | None) -> None:
    """If the command's output file is stdout, print all else to stderr, or it would spoil it."""
    if output and standard_descriptor(output) == 1:
        click.get_current_context().with_resource(redirect_stdout(sys.stderr))


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(title=title, title_justify="left", title_style="bold", box=SIMPLE_HEAD)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    # No markup, so that a user's names stay text; no wrapping when the output is a file.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a callback that draws a bar for each stage that it is told of."""
    console = Console(stderr=True)
    columns = (*Bars.get_default_columns(), MofNCompleteColumn())
    tasks: dict[str, TaskID] = {}
    bars = Bars(*columns, console=console, redirect_stdout=False, refresh_per_second=4)
    with ExitStack() as stack:

        def update(stage: str, done: int, total: int) -> None:
            if not tasks:  # Only now, or a job that fails its checks would leave an empty line.
                stack.enter_context(bars)
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
            bars.update(tasks[stage], completed=done, total=total)

        yield update
