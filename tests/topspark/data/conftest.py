import gzip
import struct

import numpy as np
import pytest


@pytest.fixture
def pictures():
    """Twenty 4x6 pictures that reach 255."""
    values = np.random.default_rng(0).integers(0, 256, (20, 4, 6), dtype=np.uint8)
    values[:, 0, 0] = 255
    return values


@pytest.fixture
def digits():
    return np.arange(20, dtype=np.uint8) % 2


@pytest.fixture
def write_idx(pictures, digits):
    """Writes the first 15 pictures as a folder's training part, and the rest as its test part."""

    def write(folder, suffix=""):
        folder.mkdir(parents=True, exist_ok=True)
        for part, rows in (("train", slice(15)), ("t10k", slice(15, None))):
            for kind, array in (("images-idx3", pictures[rows]), ("labels-idx1", digits[rows])):
                content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
                content += array.tobytes()
                path = folder / f"{part}-{kind}-ubyte{suffix}"
                path.write_bytes(gzip.compress(content) if suffix else content)
        return folder

    return write
