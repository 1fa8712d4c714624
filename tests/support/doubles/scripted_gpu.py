"""A stand-in for CuPy whose one stream keeps a clock, and a card whose kernels only take time."""

import json
import re
import sys
import time
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace

import numpy as np

BUS_ID = "0000:43:00.0"
WATTS = 200
KERNEL_SECONDS = 20e-6


class Stream:
    """Work starts no earlier than it was queued, and nothing passes a closed gate."""

    def __init__(self):
        self.clock, self.queue, self.ranges, self.log = 0.0, [], [], []

    def add(self, action):
        self.queue.append((time.perf_counter(), action))

    def run_kernel(self, seconds):
        self.add(lambda: setattr(self, "clock", self.clock + seconds))

    def synchronize(self):
        queue, self.queue = self.queue, []
        for queued, action in queue:
            self.clock = max(self.clock, queued)
            action()
        while time.perf_counter() < self.clock:
            pass


class Pinned(bytearray):
    ptr = 4096


def scripted_cupy():
    stream, pinned = Stream(), Pinned(8)
    flags = np.frombuffer(pinned, np.int32)

    class Event:
        def record(self):
            stream.add(lambda: setattr(self, "time", stream.clock))

        synchronize = staticmethod(stream.synchronize)

    def pass_gate():
        flags[1] = not flags[0]  # Waited for while closed, it can only time out.
        stream.clock = time.perf_counter()

    class RawKernel:
        def __init__(self, source, name):
            assert re.search(rf"\b{name}[(,]", source)
            self.name = name

        def compile(self):
            pass

        def __call__(self, grid, block, arguments):
            stream.log.append(self.name)
            if self.name == "gate":
                stream.add(pass_gate)
            else:
                stream.run_kernel(1e-6 * int(arguments[-2]))

    card = SimpleNamespace(
        id=0, pci_bus_id=BUS_ID, attributes={"MultiProcessorCount": 2, "L2CacheSize": 64}
    )
    cuda = SimpleNamespace(
        Event=Event,
        Device=lambda: card,
        alloc_pinned_memory=lambda size: pinned,
        get_current_stream=lambda: stream,
        get_elapsed_time=lambda start, stop: 1000 * (stop.time - start.time),
        nvtx=SimpleNamespace(RangePush=stream.ranges.append, RangePop=stream.ranges.pop),
        runtime=SimpleNamespace(
            getDeviceProperties=lambda number: {"name": b"Scripted card"},
            profilerStart=lambda: stream.log.append("start"),
            profilerStop=lambda: stream.log.append("stop"),
        ),
    )
    arrays = {"zeros": np.zeros, "empty": np.empty}
    return SimpleNamespace(
        __spec__=ModuleSpec("cupy", None), cuda=cuda, RawKernel=RawKernel, **arrays
    )


def nvml_environment(**script):
    return {
        "PYTHONPATH": str(Path(__file__).with_name("nvml")),
        "SCRIPTED_NVML": json.dumps(script),
    }


def script_nvml(monkeypatch, **script):
    for name, value in nvml_environment(**script).items():
        monkeypatch.setenv(name, value)


def script_cupy(monkeypatch):
    """Returns the stream."""
    monkeypatch.setitem(sys.modules, "cupy", cupy := scripted_cupy())
    return cupy.cuda.get_current_stream()


def script_card(monkeypatch, **script):
    """Make the cuda back end run its real host code on the scripted card. Returns the stream."""
    from topspark.backends import availability, compute, cuda, devices

    stream = script_cupy(monkeypatch)
    script_nvml(monkeypatch, **script)

    class Card(devices.Device):
        xp = SimpleNamespace(**vars(np) | {"empty": np.zeros})  # No kernel fills in the answers.
        why_untimed, bus_id, card_name = None, BUS_ID, "Scripted card"
        multiprocessors = 1

        def __init__(self):
            self.card, self.stream = sys.modules["cupy"].cuda.Device(), stream

        @contextmanager
        def working(self):
            yield
            stream.synchronize()

        def wait(self):
            stream.synchronize()

        def write(self, target, values):
            target[...] = values

        def starter(self, launch):
            def start(*leading):
                stream.log.append((launch.name, *stream.ranges))
                stream.run_kernel(KERNEL_SECONDS)

            return start

    monkeypatch.setattr(cuda, "Gpu", Card)
    for module in (availability, compute):
        monkeypatch.setattr(module, "why_no_cuda", lambda: None)
    return stream
