"""The hardware and packages that a figure was measured with."""

import platform
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
from llvmlite.binding import get_host_cpu_name

from topspark import __version__
from topspark.backends.availability import usable_cores
from topspark.backends.protocol import Backend

_PACKAGES = ("numpy", "numba", "llvmlite", "numba-cuda", "cupy-cuda13x", "nvidia-ml-py", "torch")


def machine(backends: Iterable[Backend]) -> dict[str, Any]:
    versions = {"topspark": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    hardware = {
        "cpu": cpu_name(),
        "usable_cores": usable_cores(),
        "memory_bytes": psutil.virtual_memory().total,
        "system": platform.platform(),
        "gpu": next((backend.card_name for backend in backends if backend.card_name), None),
    }
    return {"hardware": hardware, "versions": versions}


def cpu_name() -> str:
    model = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        model = next(line.partition(":")[2] for line in lines if line.startswith("model name"))
    return f"{model.strip()} ({get_host_cpu_name()})"
