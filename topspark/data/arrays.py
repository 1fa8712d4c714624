"""Taking in NumPy, pandas, CuPy and PyTorch arrays and lists, without moving them off a GPU."""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topspark.errors import TopSparkError, import_extra

Array = NDArray[Any]


def namespace(array: Any) -> ModuleType:
    """The module whose functions work on `array` where it lies."""
    if hasattr(array, "__cuda_array_interface__"):
        return import_extra("cupy", "cuda", "An array on the GPU")
    return np


def as_numbers(values: Any, place: str) -> Any:
    """A real-valued array: CuPy's if the values are on a GPU, else NumPy's."""
    if hasattr(values, "detach"):
        values = values.detach()  # PyTorch shares no tensor that tracks gradients.
    if (xp := namespace(values)) is not np:
        return xp.from_dlpack(values)
    if hasattr(values, "toarray"):
        raise TopSparkError(f"{place} is a sparse matrix. Make it dense with .toarray().")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TopSparkError(
            f"{place} must hold numbers only, and as many for every sample ({error})."
        ) from error
    if array.dtype.kind not in "buif":
        raise TopSparkError(f"{place} holds {array.dtype.name} values. Give real numbers.")
    return array


def to_host(values: Any) -> Array:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    return np.asarray(values if namespace(values) is np else values.get())
