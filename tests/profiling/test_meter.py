import ctypes
import time

import pytest
from doubles.scripted_gpu import BUS_ID, WATTS, script_nvml

from topspark.profiling import PowerMeter

COUNTER, FIELDS = "nvmlDeviceGetTotalEnergyConsumption", "nvmlDeviceGetFieldValues"


def test_sampling_goes_on_while_this_process_holds_the_gil(monkeypatch):
    script_nvml(monkeypatch, reasons=0x4 | 0x1, processes=3)
    with PowerMeter(BUS_ID) as meter:
        start = time.perf_counter()
        ctypes.PyDLL(None).usleep(1_500_000)  # A call through PyDLL keeps the GIL.
        reading = meter.between(start, time.perf_counter())
    assert reading.method == "energy counter"
    assert reading.watts == pytest.approx(WATTS, rel=0.1)
    assert reading.integrated_joules == pytest.approx(WATTS * reading.seconds)
    assert (reading.sm_mhz, reading.memory_mhz) == (1755, 2619)
    assert (reading.throttles, reading.other_processes) == (("power cap",), 2)
    assert meter.description["power_limit_watts"] == 700


@pytest.mark.parametrize(
    ("card", "script", "expected"),
    [
        ("0000:1B:00.0", {"unsupported": [COUNTER]}, (None, 50, True)),
        ("GPU-43", {"zero_counter": True, "no_instant": True}, (None, 200, False)),
        (
            BUS_ID,
            {"unsupported": [COUNTER, FIELDS, "nvmlDeviceGetPowerUsage"]},
            (None, None, False),
        ),
    ],
)
def test_the_named_card_gives_what_it_supports_and_never_zero(monkeypatch, card, script, expected):
    script_nvml(monkeypatch, **script)
    with PowerMeter(card) as meter:
        assert meter.samples()[0][1:4] == expected


@pytest.mark.parametrize(
    ("card", "script", "reason"),
    [
        (BUS_ID, {"mig": 1}, "MIG"),
        ("0000:99:00.0", {}, "Not Found"),
        (BUS_ID, {"unsupported": ["nvmlInit"]}, "Not Supported"),
        (BUS_ID, {"lost_after": 0.5}, "lost"),
    ],
)
def test_no_sensor_gives_none_and_the_reason(monkeypatch, card, script, reason):
    script_nvml(monkeypatch, **script)
    with PowerMeter(card) as meter:
        reading = meter.idle(1.0)
    assert reading.joules is None
    assert reason in reading.method


def test_a_sampler_that_dies_is_a_reason_too(monkeypatch, tmp_path):
    (tmp_path / "pynvml.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with PowerMeter(BUS_ID) as meter:
        assert "did not start" in meter.idle().method


@pytest.mark.gpu
def test_a_real_card_draws_more_when_busy():
    from topspark.profiling.gpu_ceilings import read_bandwidth

    with PowerMeter() as meter:
        if "MIG" in (meter.error or ""):
            pytest.skip(meter.error)
        idle, busy = meter.idle(), meter.measure(lambda: read_bandwidth(2**28))
    assert 1 < idle.watts < busy.watts < 1.2 * meter.description["power_limit_watts"]
    assert busy.integrated_joules == pytest.approx(busy.counter_joules, rel=0.25)
