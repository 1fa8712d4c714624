"""Local receptive fields: which pixels each group of neurons sees."""

from functools import lru_cache

import numpy as np

from topspark.data import DataInfo
from topspark.data.arrays import Array
from topspark.data.ink import as_pictures
from topspark.errors import TopSparkError
from topspark.limits import require_memory
from topspark.model.parameters import Parameters


def picture_shape(data: DataInfo) -> tuple[int, int, int]:
    """Height, width and channels, of data that can be cut into patches."""
    if data.picture_shape is None:
        raise TopSparkError(
            f"Patches need pictures, and the samples of {data.name} have the shape "
            f"{data.image_shape}. Reshape them to (height, width), or use preset tuned."
        )
    if data.coding:
        raise TopSparkError("Patches need one input for each pixel. Use --coding shared.")
    return data.picture_shape


def field_shape(p: Parameters, data: DataInfo) -> tuple[int, int]:
    """The number of groups, and the inputs of each. It allocates nothing that large."""
    if not p.patch:
        return 1, data.inputs
    height, width, channels = picture_shape(data)
    groups = len(_starts(height, p.patch, p.stride)) * len(_starts(width, p.patch, p.stride))
    return groups, min(p.patch, height) * min(p.patch, width) * channels


def receptive_fields(p: Parameters, data: DataInfo) -> Array | None:
    """`Network.fields`: patches in reading order, each as (rows, columns, channels), flattened."""
    if not p.patch:
        return None
    picture_shape(data)
    return _fields(data.image_shape, p.patch, p.stride)


def patches(images: Array, fields: Array | None) -> Array:
    """What the groups see of some of the images, as rows. They take about as much memory."""
    if fields is None:
        return images
    some = images[:: max(1, fields.size // images.shape[1])]
    return some.take(fields, 1).reshape(-1, fields.shape[1])


@lru_cache(maxsize=8)
def _fields(shape: tuple[int, ...], patch: int, stride: int) -> Array:
    pixels = as_pictures(np.arange(np.prod(shape), dtype=np.int32)[None], shape)[0]
    tops, lefts = (_starts(side, patch, stride) for side in pixels.shape[:2])
    needed = 8 * len(tops) * len(lefts) * pixels[:patch, :patch].size
    require_memory(needed, "The table of patches", "Use a longer stride.")
    fields = np.array([pixels[y : y + patch, x : x + patch].ravel() for y in tops for x in lefts])
    fields.flags.writeable = False
    return fields


def _starts(side: int, patch: int, stride: int) -> list[int]:
    """The last patch lies flush with the edge, so that a stride need not divide the picture."""
    last = max(0, side - patch)
    return [*range(0, last, stride or patch), last]
