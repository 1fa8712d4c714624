"""The sizes past which a job is refused, before anything is allocated for it."""

import math

import psutil

from topspark.errors import TopSparkError

# A neuron's index and its spike count get 16 bits each in the key that elects a winner.
MAX_NEURONS = 65_536
MAX_TIMESTEPS = 65_535
# The sum of one 15-bit weight per input must fit a signed 32-bit integer.
MAX_INPUTS = 65_536
MAX_CLASSES = 65_536
# The presentation's number keys a 32-bit hash.
MAX_PRESENTATIONS = 2**31 - 1
MAX_DATA_BYTES = 16 * 2**30


def require_memory(needed_bytes: int, what: str, way_out: str) -> None:
    """Refuse a job that would not fit the memory that is free now."""
    free, allowed = psutil.virtual_memory().available, max(0, left_under_ulimit())
    if needed_bytes > min(free, allowed):
        raise TopSparkError(
            f"{what} needs {needed_bytes / 2**30:.2f} GiB of memory and "
            f"{min(free, allowed) / 2**30:.2f} GiB is free"
            f"{' under `ulimit -v`' if allowed < free else ''}. {way_out}"
        )


def left_under_ulimit() -> float:
    """Bytes of address space that `ulimit -v` still allows, on systems that enforce it."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return math.inf
    process = psutil.Process()
    limit, _ = process.rlimit(psutil.RLIMIT_AS)
    return math.inf if limit == psutil.RLIM_INFINITY else limit - process.memory_info().vms
