"""The command line: a module for each command, each a thin layer over the Python API.

Commands import NumPy and the rest inside their functions, so that `--help` answers at once.
"""

import atexit
import gc
import importlib
import io
import math
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from topspark import __version__
from topspark.errors import TopSparkError
from topspark.limits import left_under_ulimit, require_memory

COMMANDS = (
    *("run", "train", "infer", "show", "verify"),
    *("kernels", "profile", "compare", "bench"),
    *("sweep", "select", "adapt", "export"),
)
_STARTING_BYTES = 400 * 2**20
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"topspark.cli.{cmd_name}").command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def topspark() -> None:
    """Train, test and profile spiking networks that learn by STDP. Start with `topspark run`."""
    if left_under_ulimit() < math.inf:
        # We multiply no matrices, yet NumPy and SciPy would each map 40 MB for every core.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        require_memory(_STARTING_BYTES, "Starting TopSpark", "Allow it more.")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """A command's return value is the exit status. A user's mistake gives 2 and no traceback."""
    if arguments is None:  # The process is ours.
        # Searching Numba's objects for garbage, as they load and again at exit, takes 0.2 s.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may not fit the encoding.
    try:
        sys.exit(topspark.main(arguments, "topspark", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        _fail(error.format_message(), 2)
    except click.ClickException as error:
        _fail(f"error: {error.format_message()} See --help.", 2)
    except (TopSparkError, OSError) as error:
        _fail(f"error: {error}", 2)
    except MemoryError:
        _fail("error: Memory ran out. Use fewer --neurons or samples, or raise `ulimit -v`.", 2)
    except click.Abort:
        _fail("Interrupted.", 130)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(message, err=True)
    sys.exit(status)
