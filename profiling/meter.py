"""A GPU's power and energy over windows of time, sampled by a process of its own."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from .readings import Reading, Sample, reading_between

WINDOW_SECONDS = 2.0
_START_SECONDS = 20.0
# Power takes this long to follow a change of load.
_SETTLE_SECONDS = 0.3


class PowerMeter:
    """Samples while its `with` block runs. With no sensor, readings hold None and the reason.

    `card` is a PCI bus id or a UUID, and defaults to CuPy's current device.
    """

    def __init__(self, card: str | None = None) -> None:
        self._card = card
        self._samples: list[Sample] = []
        self._cleanup = ExitStack()
        self._unread: Callable[[], str] = str
        self._part_line = ""
        self.description: dict[str, Any] = {}
        self.error: str | None = None

    def __enter__(self) -> Self:
        try:
            card = self._card or _current_card()
        except (ImportError, RuntimeError) as error:
            self.error = f"there is no CUDA device ({str(error).strip().splitlines()[0]})"
            return self
        with ExitStack() as cleanup:
            # A file, because a pipe would fill and stop the sampler while this process is busy.
            log = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "samples")
            sampler = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("sensor.py"), card],
                stdin=subprocess.PIPE,
                stdout=cleanup.enter_context(log.open("w")),
                stderr=subprocess.DEVNULL,
            )
            cleanup.enter_context(sampler)
            cleanup.callback(sampler.kill)  # It may be stuck in the driver.
            self._unread = cleanup.enter_context(log.open()).read
            deadline = time.perf_counter() + _START_SECONDS
            while not (self.samples() or self.error):
                if sampler.poll() is not None or time.perf_counter() > deadline:
                    self.error = "the NVML sampler did not start; is nvidia-ml-py installed?"
                time.sleep(0.01)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.samples()
        self._unread = str
        self._cleanup.close()

    def samples(self) -> list[Sample]:
        """The timeline so far."""
        *lines, self._part_line = (self._part_line + self._unread()).split("\n")
        for line in map(json.loads, lines):
            if "error" in line:
                self.error = line["error"]
            elif "time" in line:
                self._samples.append(Sample(**line))
            else:
                self.description = line
        return self._samples

    def between(self, start: float, stop: float) -> Reading:
        """The energy between two values of time.perf_counter."""
        samples = self.samples()
        if self.error and not (samples and samples[-1].time >= stop):
            return Reading(stop - start, self.error)
        return reading_between(samples, start, stop)

    def measure(
        self,
        work: Callable[[], object],
        seconds: float = WINDOW_SECONDS,
        wait: Callable[[], object] = lambda: None,
    ) -> Reading:
        """Repeat `work` for `seconds`. If it only queues kernels, `wait` must wait for them."""
        if self.error:
            return Reading(0.0, self.error)

        def repeat(duration: float) -> tuple[float, float, int]:
            start, calls = time.perf_counter(), 0
            while not calls or time.perf_counter() - start < duration:
                work()
                calls += 1
            wait()
            return start, time.perf_counter(), calls

        repeat(_SETTLE_SECONDS)
        start, stop, calls = repeat(seconds)
        return replace(self.between(start, stop), calls=calls)

    def idle(self, seconds: float = WINDOW_SECONDS) -> Reading:
        return self.measure(lambda: time.sleep(0.05), seconds)


def _current_card() -> str:
    import cupy

    return cupy.cuda.Device().pci_bus_id
