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


def is_frame(values: Any) -> bool:
    """Whether it is a pandas DataFrame, found without importing pandas."""
    return hasattr(values, "iloc") and values.ndim == 2


def as_numbers(values: Any, place: str) -> Any:
    """A real-valued array: CuPy's if the values are on a GPU, else NumPy's."""
    if hasattr(values, "detach"):
        values = values.detach()  # PyTorch shares no tensor that tracks gradients.
        if str(values.dtype) == "torch.bfloat16":  # NumPy has no such type.
            values = values.float()
    array = _on_host(values, place) if namespace(values) is np else _on_gpu(values, place)
    if array.dtype.kind not in "buif":
        raise TopSparkError(f"{place} holds {array.dtype.name} values. Give real numbers.")
    return array


def _on_gpu(values: Any, place: str) -> Any:
    cupy = namespace(values)
    # DLPack also waits for the array's stream, but Numba's arrays do not offer it.
    here = cupy.cuda.Device().id
    array = None if hasattr(values, "__dlpack__") else cupy.asarray(values)
    card = values.__dlpack_device__()[1] if array is None else array.device.id
    if card != here:
        raise TopSparkError(
            f"{place} is on GPU {card}, but GPU {here} is in use. Move it there, or choose the "
            f"card with CUDA_VISIBLE_DEVICES={card}."
        )
    return cupy.from_dlpack(values) if array is None else array


def _on_host(values: Any, place: str) -> Array:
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
    return array


def to_host(values: Any) -> Array:
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    if hasattr(values, "copy_to_host"):  # Numba's.
        return values.copy_to_host()
    return np.asarray(values if namespace(values) is np else values.get())
