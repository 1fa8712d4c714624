"""The real pynvml with its queries scripted by SCRIPTED_NVML, for the sampler's process.

NVML's first card draws 50 W. Its second, which is CUDA's only one, draws 200 W.
"""

import json
import os
import time
from importlib import metadata
from pathlib import Path

_real = Path(metadata.distribution("nvidia-ml-py").locate_file("pynvml.py"))
exec(compile(_real.read_text(), _real, "exec"), globals())

_script = json.loads(os.environ["SCRIPTED_NVML"])
_start = time.perf_counter()
_WATTS = {"0000:1B:00.0": 50, "0000:43:00.0": 200, "GPU-1b": 50, "GPU-43": 200}


def _scripted(name, answer):
    def query(*arguments):
        if time.perf_counter() - _start > _script.get("lost_after", 1e9):
            raise globals()["NVMLError_GpuIsLost"]()
        if name in _script.get("unsupported", ()):
            raise globals()["NVMLError_NotSupported"]()
        return answer(*arguments)

    assert name in globals(), f"pynvml has no {name}"
    globals()[name] = query


def _handle(card):
    if card not in _WATTS:
        raise globals()["NVMLError_NotFound"]()
    return _WATTS[card]


def _millijoules(watts):
    coarse_seconds = (time.perf_counter() - _start) // 0.1 * 0.1
    return 0 if _script.get("zero_counter") else round(1000 * (5000 + watts * coarse_seconds))


def _fields(watts, ids):
    assert ids == [186]
    fields = (globals()["c_nvmlFieldValue_t"] * 1)()
    if _script.get("no_instant"):
        fields[0].nvmlReturn, fields[0].value.uiVal = 3, 777_000  # Not supported, and junk.
    else:
        fields[0].value.uiVal = 1000 * watts
    return fields


for _name, _answer in {
    "nvmlInit": lambda: None,
    "nvmlSystemGetDriverVersion": lambda: "580.0",
    "nvmlDeviceGetHandleByPciBusId": _handle,
    "nvmlDeviceGetHandleByUUID": _handle,
    "nvmlDeviceGetName": lambda watts: "Scripted card",
    "nvmlDeviceGetMigMode": lambda watts: [_script.get("mig", 0), 0],
    "nvmlDeviceGetEnforcedPowerLimit": lambda watts: 700_000,
    "nvmlDeviceGetMaxClockInfo": lambda watts, clock: 1980,
    "nvmlDeviceGetClockInfo": lambda watts, clock: {1: 1755, 2: 2619}[clock],
    "nvmlDeviceGetCurrentClocksEventReasons": lambda watts: _script.get("reasons", 1),
    "nvmlDeviceGetComputeRunningProcesses": lambda watts: [None] * _script.get("processes", 1),
    "nvmlDeviceGetTotalEnergyConsumption": _millijoules,
    "nvmlDeviceGetFieldValues": _fields,
    "nvmlDeviceGetPowerUsage": lambda watts: 1000 * watts,
}.items():
    _scripted(_name, _answer)
