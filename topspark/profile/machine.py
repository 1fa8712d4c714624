"""The hardware and packages that a figure was measured with."""

import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
from llvmlite.binding import get_host_cpu_name

from topspark import __version__
from topspark.backends.compute import simulating, usable_cores, why_no_cuda

_PACKAGES = ("numpy", "numba", "llvmlite", "numba-cuda", "cupy-cuda13x", "nvidia-ml-py", "torch")


def machine(*, gpu: bool) -> dict[str, Any]:
    versions = {"topspark": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    hardware = {
        "cpu": f"{_cpu_model()} ({get_host_cpu_name()})",
        "usable_cores": usable_cores(),
        "memory_bytes": psutil.virtual_memory().total,
        "system": platform.platform(),
        "gpu": _gpu_model() if gpu else None,
    }
    return {"hardware": hardware, "versions": versions}


def _cpu_model() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _gpu_model() -> str:
    if simulating() or why_no_cuda():
        import torch

        return torch.cuda.get_device_name()
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
