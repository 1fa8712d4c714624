"""The one exception that means "the request is wrong", as opposed to a fault of ours."""

import importlib
from types import ModuleType


class TopSparkError(ValueError):
    """A mistake the user can mend. The message names the cause and the way out."""


class KernelFault(TopSparkError):
    """A kernel did what a GPU forbids or leaves undefined, or what the emulator does not know."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TopSparkError(
            f"{purpose} needs {module}, which cannot be imported. "
            f"In the TopSpark checkout, run: pip install '.[{extra}]'"
        ) from error
