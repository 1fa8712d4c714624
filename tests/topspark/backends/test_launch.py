"""We pack kernel parameters ourselves, so they must stay what Numba would have packed."""

import struct
from types import SimpleNamespace

import pytest

from topspark.backends.launch import kernel_parameters, mapped_arrays

pytest.importorskip("numba_cuda")


def as_on_a_gpu(array):
    """Has what we read of a CuPy array, and what Numba reads of one of its own."""
    names = ("ndim", "size", "itemsize", "dtype", "shape", "strides", "flags")
    twin = SimpleNamespace(**{name: getattr(array, name) for name in names}, ptr=array.ctypes.data)
    twin.data, twin._layout = twin, SimpleNamespace(strides_in_bytes=array.strides)
    twin.to_device = lambda *_: twin
    return twin


@pytest.mark.parametrize("variant", ["unfused", "fused", "persistent"])
def test_parameters_follow_numba_s_convention(variant, monkeypatch):
    from numba.cuda import dispatcher

    from topspark.profile.compiled import launches_of

    monkeypatch.setattr(dispatcher, "wrap_arg", lambda value: value)
    packer = object.__new__(dispatcher._Kernel)
    packer.extensions = []
    for launch in launches_of(variant, 7, 5):
        arguments, expected = mapped_arrays(as_on_a_gpu, (*launch.leading, *launch.arguments)), []
        for kind, value in zip(launch.types(), arguments, strict=True):
            packer._prepare_args(kind, value, 0, [], expected)
        assert len(expected) > 40
        assert kernel_parameters(arguments) == [
            struct.pack("q", value) if type(value) is int else bytes(value) for value in expected
        ]
