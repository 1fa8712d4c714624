import sys
from types import SimpleNamespace

import numpy as np
import pytest

from topspark.data.arrays import as_numbers
from topspark.errors import TopSparkError


def numba_array(dtype="u1", card=0):
    device = SimpleNamespace(id=card)
    return SimpleNamespace(__cuda_array_interface__={}, dtype=np.dtype(dtype), device=device)


def tensor(dtype="u1", card=0):
    return SimpleNamespace(
        **vars(numba_array(dtype, card)), __dlpack__=None, __dlpack_device__=lambda: (2, card)
    )


@pytest.fixture(autouse=True)
def cupy(monkeypatch):
    def from_dlpack(values):
        assert hasattr(values, "__dlpack__")
        assert values.device.id == 0
        return values

    cuda = SimpleNamespace(Device=lambda: SimpleNamespace(id=0))
    double = SimpleNamespace(cuda=cuda, from_dlpack=from_dlpack, asarray=lambda values: values)
    monkeypatch.setitem(sys.modules, "cupy", double)


@pytest.mark.parametrize("on_gpu", [numba_array, tensor])
def test_arrays_on_a_gpu_stay_there_and_are_checked(on_gpu):
    values = on_gpu()
    assert as_numbers(values, "x") is values
    with pytest.raises(TopSparkError, match="complex64 values"):
        as_numbers(on_gpu("c8"), "x")
    with pytest.raises(TopSparkError, match="on GPU 1, but GPU 0 is in use"):
        as_numbers(on_gpu(card=1), "x")
