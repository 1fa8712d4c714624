"""Which back ends can run on this machine, and what the others need. Imports no CUDA package."""

import ctypes
import os
import sys
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from typing import NamedTuple

import psutil

# For each CUDA release that an extra installs: the extra, and the oldest card that it compiles for.
_TOOLKITS = {13: ("cuda", (7, 5)), 12: ("cuda12", (7, 0))}
_NEEDS_EXTRA = "the cuda extra (in the checkout: pip install '.[cuda]')"
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # In the driver's CUdevice_attribute.


class Card(NamedTuple):
    release: int  # The newest CUDA that its driver runs.
    capability: tuple[int, int]


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return psutil.cpu_count() or 1


def simulating() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"


def why_no_emulator() -> str | None:
    """The emulator needs the CUDA compiler, and no driver."""
    if not find_spec("numba_cuda"):
        return f"Compiling the CUDA kernels needs {_NEEDS_EXTRA}."
    return "The simulator compiles nothing. Unset NUMBA_ENABLE_CUDASIM." if simulating() else None


def why_no_cuda() -> str | None:
    needs = [] if find_spec("numba_cuda") and find_spec("cupy") else [_NEEDS_EXTRA]
    if not simulating():
        if (card := first_card()) is None:
            needs.append("an NVIDIA GPU and its driver")
        elif need := _need_of(card, None if needs else _installed_release()):
            needs = [need]
    return (
        f"The cuda back end needs {' and '.join(needs)}. Or use --backend cpu." if needs else None
    )


def missing_backends() -> dict[str, str]:
    """Those that cannot run here, with what each needs."""
    reasons = {"cuda": why_no_cuda(), "emulator": why_no_emulator()}
    if not find_spec("torch"):
        reasons["torch"] = "The torch back end needs its extra: pip install '.[torch]'."
    return {name: reason for name, reason in reasons.items() if reason}


@cache
def first_card() -> Card | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version, card, major, minor = (ctypes.c_int() for _ in range(4))
    failed = (
        driver.cuInit(0)  # Fails with no device.
        or driver.cuDriverGetVersion(ctypes.byref(version))
        or driver.cuDeviceGet(ctypes.byref(card), 0)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, card)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, card)
    )
    return None if failed else Card(version.value // 1000, (major.value, minor.value))


@cache
def _installed_release() -> int:
    """CuPy's wheels are named after theirs. Of any other build, hope for the best."""
    return next((n for n in _TOOLKITS if any(metadata.distributions(name=f"cupy-cuda{n}x"))), 0)


def _need_of(card: Card, installed: int | None) -> str | None:
    fitting = [
        n for n, (_, old) in _TOOLKITS.items() if card.release >= n and card.capability >= old
    ]
    found = "this is sm_{}{} under a driver for CUDA {}".format(*card.capability, card.release)
    if not fitting:
        return f"a card of sm_70 or later and a driver for CUDA 12 or later ({found})"
    if installed == 0 or installed in fitting:
        return None
    extra = _TOOLKITS[fitting[0]][0]
    return f"the {extra} extra ({found}; in a new environment: pip install '.[{extra}]')"
