import json
import sys
import time

import numpy as np
import pytest
from doubles.scripted_gpu import script_cupy

from topspark.profiling import time_kernel
from topspark.profiling.perfetto import MAX_SPANS, trace_events
from topspark.profiling.readings import Sample
from topspark.profiling.spans import DeviceSpanTimer, Span


def test_a_slow_launch_and_the_events_are_no_part_of_device_time(monkeypatch):
    stream, cuda = script_cupy(monkeypatch), sys.modules["cupy"].cuda
    elapsed = cuda.get_elapsed_time
    cuda.get_elapsed_time = lambda *events: elapsed(*events) + 0.004  # The events' own 4 us.

    def launch():
        time.sleep(0.003)
        stream.run_kernel(5e-6)

    timing = time_kernel(launch, cold=True, seconds=0.02)
    assert timing.seconds.median == pytest.approx(5e-6, rel=1e-3)
    assert timing.overhead_seconds == pytest.approx(4e-6, rel=1e-3)
    assert timing.launch_seconds.median >= 0.003
    assert timing.unheld == 0


def test_a_launch_that_waits_for_its_stream_is_flagged_and_the_gate_gives_up(monkeypatch):
    stream = script_cupy(monkeypatch)

    def launch():
        stream.log.append("launch")
        stream.synchronize()

    timing = time_kernel(launch, seconds=0.01)
    assert timing.unheld == timing.seconds.samples
    assert stream.log[stream.log.index("launch") :].count("gate") == 3


def test_a_failed_launch_opens_the_gate_and_closes_its_range(monkeypatch):
    stream, timer = script_cupy(monkeypatch), DeviceSpanTimer()
    with pytest.raises(ZeroDivisionError), timer.span("broken"):
        raise ZeroDivisionError(*stream.ranges)
    stream.synchronize()
    assert timer._gate.held()
    assert (stream.ranges, timer.spans) == ([], [])


def test_the_first_calls_are_not_timed():
    calls = []
    timing = time_kernel(lambda: calls.append(1), gpu=False, seconds=0.01)
    assert (timing.seconds.samples, timing.launch_seconds) == (len(calls) - 2, None)


def test_a_trace_has_kernels_and_power_on_one_clock():
    tracks = {"fused": [Span("step", 100.5, 0.25, 1e-5)]}
    _, span, power = trace_events(tracks, [Sample(100.0, None, 70.0)])["traceEvents"]
    assert (span["ph"], span["ts"], span["dur"]) == ("X", 500_000, 250_000)
    assert (power["ph"], power["ts"], power["args"]) == ("C", 0, {"watts": 70.0})


def test_a_trace_is_bounded():
    spans = [Span("train_synapses", k / 7, 1e-5 / 3, 1e-4 / 3) for k in range(50_000)]
    samples = [Sample(k / 7, None, 312.345, sm_mhz=1980) for k in range(50_000)]
    trace = trace_events({"a": spans, "b": spans}, samples)
    assert len(json.dumps(trace)) < 4e6
    assert trace["otherData"]["dropped_spans"] == 100_000 - MAX_SPANS


@pytest.mark.gpu
def test_real_events_leave_out_the_host_and_cannot_deadlock():
    import cupy

    values = cupy.zeros(1000, np.float32)

    def slow_launch():
        time.sleep(0.02)
        values.fill(1)

    with cupy.cuda.Stream(non_blocking=True) as stream:
        timing = time_kernel(slow_launch, cold=True, seconds=0.1)
        assert 0 < timing.seconds.median < timing.launch_seconds.median / 2
        assert time_kernel(stream.synchronize, seconds=0.1).unheld
