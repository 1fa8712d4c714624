"""Arrays that were checked once, and cannot change afterwards."""

from typing import Any

import numpy as np

from topspark.data.arrays import Array, to_host
from topspark.errors import TopSparkError


class _Checked(np.ndarray):
    """Owns the values behind a frozen array, so that they are not copied or scanned again."""


def frozen(name: str, values: Any, dtype: type, most: float = 1e30) -> Array:
    """A read-only copy of any NumPy, CuPy or PyTorch array whose values lie in 0..`most`."""
    if type(getattr(values, "base", None)) is _Checked and values.dtype == dtype:
        return values
    if hasattr(values, "detach") and values.is_floating_point() and values.element_size() < 4:
        values = values.float()  # NumPy has no bfloat16.
    given = values if type(values) is np.ndarray else to_host(values)
    if given.dtype.kind not in "buif" or not given.size:
        raise TopSparkError(f"{name} must be an array of real numbers.")
    low, high = float(given.min()), float(given.max())
    if not 0 <= low <= high <= most:
        raise TopSparkError(
            f"{name} must lie in 0..{most:g}, but reach from {low:g} to {high:g}. "
            "Clip or rescale them, and fill in any NaN."
        )
    owner = _Checked(given.shape, dtype)
    owner[...] = given
    owner.flags.writeable = False
    return owner.view(np.ndarray)
