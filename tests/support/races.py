"""A race detector for kernels in the simulator.

Two accesses to the same bytes race if one writes, they come from different threads, they are not
both atomic, and no barrier lies between them. Between blocks, only the end of a launch is one.
The verdict does not depend on the order in which the simulator happens to run threads.
"""

import sys
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import partialmethod
from unittest import mock

import numpy as np
from numba.cuda.simulator import kernel as simulator
from numba.cuda.simulator import kernelapi

from topspark.backends.devices import Device
from topspark.backends.launch import mapped_arrays

_accesses = defaultdict(set)
_lock = threading.Lock()


def _note(array, index, kind):
    thread = threading.current_thread()
    if not hasattr(thread, "blockIdx") or getattr(thread, "in_atomic", False):
        return
    index = index if isinstance(index, tuple) else (index,)
    assert all(0 <= i < n for i, n in zip(index, array.shape, strict=True)), "out of bounds"
    address = array.ctypes.data + sum(int(i) * s for i, s in zip(index, array.strides, strict=True))
    block = tuple(thread.blockIdx)
    caller = sys._getframe(2)
    access = (block, thread.thread_id, getattr(thread, "barriers", 0), kind, caller.f_code.co_name)
    with _lock:
        for byte in range(address, address + array.itemsize, 2):
            _accesses[block if array.is_shared else None, byte].add(access)


class Watched(np.ndarray):
    def __array_finalize__(self, parent):
        self.is_shared = getattr(parent, "is_shared", False)

    def __getitem__(self, index):
        value = super().__getitem__(index)
        if not isinstance(value, np.ndarray):
            _note(self, index, "read")
        return value

    def __setitem__(self, index, value):
        _note(self, index, "write")
        super().__setitem__(index, value)


def _race_among(accesses):
    for block, thread, barriers, kind, where in accesses:
        if kind == "read":
            continue
        for other_block, other_thread, other_barriers, other_kind, other_where in accesses:
            unordered = block != other_block or (
                thread != other_thread and barriers == other_barriers
            )
            if unordered and not kind == other_kind == "atomic":
                return f"{kind} in {where} against {other_kind} in {other_where}"
    return None


def _atomic(self, original, array, index, value):
    _note(array, index, "atomic")
    thread = threading.current_thread()
    thread.in_atomic = True
    try:
        return original(self, array, index, value)
    finally:
        thread.in_atomic = False


class RaceCheckingDevice(Device):
    def __init__(self):
        super().__init__()
        self.races = set()
        self._barriers = defaultdict(lambda: defaultdict(list))

    def shared_array(self, length, dtype):
        array = np.full(length, 99, dtype).view(Watched)  # Real shared memory is not zeroed.
        array.is_shared = True
        return array

    @contextmanager
    def working(self):
        barrier = simulator.BlockThread.syncthreads

        def counted_barrier(thread):
            thread.barriers = getattr(thread, "barriers", 0) + 1
            caller = sys._getframe(2)
            with _lock:
                self._barriers[tuple(thread.blockIdx)][thread.thread_id].append(caller.f_lineno)
            barrier(thread)

        with super().working(), ExitStack() as patches:
            patch = mock.patch.object
            patches.enter_context(patch(simulator.BlockThread, "syncthreads", counted_barrier))
            for name in ("add", "max"):
                watched = partialmethod(_atomic, getattr(kernelapi.FakeCUDAAtomic, name))
                patches.enter_context(patch(kernelapi.FakeCUDAAtomic, name, watched))
            yield

    def bind(self, launch):
        watched = mapped_arrays(lambda array: array.view(Watched), launch.arguments)
        start = super().bind(launch._replace(arguments=watched))

        def checked(*leading):
            _accesses.clear()
            self._barriers.clear()
            start(*leading)
            self.races |= {race for race in map(_race_among, _accesses.values()) if race}
            for paths in self._barriers.values():
                if len(paths) != launch.threads or len(set(map(tuple, paths.values()))) > 1:
                    self.races.add(f"threads of {launch.name} meet different barriers")

        return checked
