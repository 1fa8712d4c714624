"""Stand-ins for CuPy and the driver, under which the real `Gpu` class runs on the emulator.

As on a card, work only joins a stream's queue, and has happened once something waits for it.
"""

import ctypes
import sys
from enum import IntEnum
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np

from topspark.backends import availability, gpu, offline
from topspark.backends.emulated import _decoded
from topspark.emulator import EmulatedArray, Memory

KERNEL_SECONDS = 2e-3
Result = IntEnum("Result", {"CUDA_SUCCESS": 0, "CUDA_ERROR_LAUNCH_FAILED": 719})


class Stream:
    every, current = {}, []

    def __init__(self, non_blocking=False):
        self.ptr, self.queue, self.done, self.clock = id(self), [], 0, 0.0
        self.captured, self.arrays = None, []
        Stream.every[self.ptr] = self

    def __enter__(self):
        Stream.current.append(self)

    def __exit__(self, *_):
        Stream.current.pop()

    def add(self, action):
        (self.queue if self.captured is None else self.captured).append(action)

    def run_to(self, end):
        while self.done < end:
            action, self.queue[self.done] = self.queue[self.done], None
            self.done += 1
            action()

    def synchronize(self):
        assert self.captured is None
        self.run_to(len(self.queue))
        self.arrays.clear()

    def record(self):
        (event := Event()).record(self)
        return event

    def wait_event(self, event):
        self.add(event.synchronize)

    def begin_capture(self):
        self.captured = []

    def end_capture(self):
        actions, self.captured = self.captured, None
        return SimpleNamespace(launch=lambda stream: stream.queue.extend(actions))


class Event:
    def record(self, stream=None):
        stream, self.time = stream or Stream.current[-1], None
        stream.add(lambda: setattr(self, "time", stream.clock))
        self.stream, self.end = stream, len(stream.queue)

    def synchronize(self):
        self.stream.run_to(self.end)


class Card:
    id, pci_bus_id, compute_capability, mem_info = 0, "0000:43:00.0", "90", (2**28, 2**29)
    attributes = {"MultiProcessorCount": 4}  # noqa: RUF012

    def __enter__(self):
        pass

    def __exit__(self, *_):
        pass


def emulate_driver(monkeypatch, capability=(9, 0), release=13):
    """Returns the driver. Its launches fail from number `fails_at` on."""
    memory, sources = Memory(), {}
    monkeypatch.setattr(Stream, "current", [Stream()])
    get, put = EmulatedArray.get, EmulatedArray.set

    def get_in_order(array):
        Stream.current[-1].synchronize()
        return get(array)

    def set_in_order(array, values):
        twin, staged = array[:], np.array(values)
        Stream.current[-1].add(lambda: put(twin, staged))

    def pooled(make):
        def make_on_stream(*arguments, **options):
            array = make(*arguments, **options)
            Stream.current[-1].arrays.append(array)  # A pool reuses memory in its stream's order.
            return array

        return make_on_stream

    def compile_cubin(launch, capability):
        cubin = offline.compile_cubin(launch, capability)
        sources[cubin] = offline.compile_ptx(launch, capability)
        return cubin

    def get_function(cubin, name):
        assert cubin.startswith(b"\x7fELF")
        assert b".text." + name + b"\0" in cubin
        return Result(0), _decoded(sources[cubin], name.decode())

    def launch(program, columns, rows, _z, threads, _y, _layers, shared, stream, pointers, extra):
        driver.launches += 1
        if driver.launches >= driver.fails_at:
            return (Result(719),)
        addresses = (ctypes.c_uint64 * len(program.parameter_bytes)).from_address(pointers)
        values = list(map(ctypes.string_at, addresses, program.parameter_bytes))

        def run():
            program.launch(memory, (columns, rows), threads, values)
            stream.clock += KERNEL_SECONDS

        stream.add(run)
        return (Result(0),)

    driver = SimpleNamespace(
        CUresult=Result, CUstream=Stream.every.get, launches=0, fails_at=np.inf,
        cuModuleLoadData=lambda cubin: (Result(0), cubin), cuModuleGetFunction=get_function,
        cuLaunchKernel=launch,
    )  # fmt: skip
    cuda = SimpleNamespace(
        Device=Card, Stream=Stream, Event=Event, get_current_stream=lambda: Stream.current[-1],
        get_elapsed_time=lambda start, stop: 1000 * (stop.time - start.time),
        runtime=SimpleNamespace(getDeviceProperties=lambda number: {"name": b"Emulated card"}),
    )  # fmt: skip
    cupy = SimpleNamespace(
        __spec__=ModuleSpec("cupy", None), cuda=cuda,
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
        **{name: pooled(getattr(memory, name)) for name in ("empty", "zeros", "asarray")},
    )  # fmt: skip
    from cuda import bindings

    monkeypatch.setattr(Card, "compute_capability", "{}{}".format(*capability))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(bindings, "driver", driver)
    monkeypatch.setattr(gpu, "compile_cubin", compile_cubin)
    monkeypatch.setattr(EmulatedArray, "get", get_in_order)
    monkeypatch.setattr(EmulatedArray, "set", set_in_order)
    monkeypatch.setattr(availability, "first_card", lambda: availability.Card(release, capability))
    return driver
