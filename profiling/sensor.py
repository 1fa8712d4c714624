"""Polls one GPU through NVML. PowerMeter runs this file as a process, which no GIL can starve.

It prints a JSON line about the card, then one for each sample, until its stdin closes. A line
with the key `error` is the last.
"""

import json
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_PERIOD_SECONDS = 0.01
# Clocks and processes are slow to ask for, and slow to change.
_SAMPLES_PER_STATUS = 10
_THROTTLES = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "thermal slowdown (software)",
    0x40: "thermal slowdown (hardware)",
    0x80: "power brake",
}


class Sensor:
    def __init__(self, nvml: Any, card: str) -> None:
        """`card` is a UUID or a PCI bus id, because CUDA and NVML number devices differently."""
        self._nvml = nvml
        nvml.nvmlInit()
        by_uuid = card.startswith(("GPU-", "MIG-"))
        find = nvml.nvmlDeviceGetHandleByUUID if by_uuid else nvml.nvmlDeviceGetHandleByPciBusId
        self._handle = find(card)

    def describe(self) -> dict[str, Any]:
        nvml = self._nvml
        mig = self._ask(nvml.nvmlDeviceGetMigMode)
        if mig and mig[0] == nvml.NVML_DEVICE_MIG_ENABLE:
            return {"error": "the card is split by MIG, and a slice has no power reading"}
        return {
            "name": self._ask(nvml.nvmlDeviceGetName),
            "driver": nvml.nvmlSystemGetDriverVersion(),
            "power_limit_watts": _from_milli(self._ask(nvml.nvmlDeviceGetEnforcedPowerLimit)),
            "max_sm_mhz": self._ask(nvml.nvmlDeviceGetMaxClockInfo, nvml.NVML_CLOCK_SM),
        }

    def sample(self) -> dict[str, Any]:
        nvml = self._nvml
        millijoules = self._ask(nvml.nvmlDeviceGetTotalEnergyConsumption)
        now = time.perf_counter()  # The same clock in every process.
        fields = self._ask(nvml.nvmlDeviceGetFieldValues, [nvml.NVML_FI_DEV_POWER_INSTANT])
        # The call succeeds even where the field is not supported.
        instant = bool(fields) and fields[0].nvmlReturn == nvml.NVML_SUCCESS
        milliwatts = fields[0].value.uiVal if instant else self._ask(nvml.nvmlDeviceGetPowerUsage)
        return {
            "time": now,
            "joules": _from_milli(millijoules),
            "watts": _from_milli(milliwatts),
            "instant": instant,
        }

    def status(self) -> dict[str, Any]:
        nvml = self._nvml
        reasons = self._ask(nvml.nvmlDeviceGetCurrentClocksEventReasons)
        processes = self._ask(nvml.nvmlDeviceGetComputeRunningProcesses)
        return {
            "sm_mhz": self._ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM),
            "memory_mhz": self._ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM),
            "throttles": None
            if reasons is None
            else [name for bit, name in _THROTTLES.items() if reasons & bit],
            "processes": None if processes is None else len(processes),
        }

    def _ask(self, query: Callable[..., Any], *arguments: Any) -> Any:
        """None for what this card or driver does not offer. A lost card is an error."""
        try:
            return query(self._handle, *arguments)
        except self._nvml.NVMLError as error:
            if error.value == self._nvml.NVML_ERROR_GPU_IS_LOST:
                raise
            return None


def _from_milli(value: int | None) -> float | None:
    # No running card draws nothing: a zero is a driver's way to say that it does not know.
    return value / 1000 if value else None


def _say(line: dict[str, Any]) -> None:
    print(json.dumps(line), flush=True)


def main(card: str) -> None:
    import pynvml

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on.
    parent = threading.Thread(target=sys.stdin.read)
    parent.start()
    try:
        sensor, count = Sensor(pynvml, card), 0
        _say(description := sensor.describe())
        while "error" not in description and parent.is_alive():
            _say(sensor.sample() | ({} if count % _SAMPLES_PER_STATUS else sensor.status()))
            count += 1
            parent.join(_PERIOD_SECONDS)
    except pynvml.NVMLError as error:
        _say({"error": f"NVML says: {error}"})


if __name__ == "__main__":
    main(sys.argv[1])
