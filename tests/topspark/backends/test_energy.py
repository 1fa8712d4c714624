import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from doubles.scripted_gpu import BUS_ID, WATTS, script_nvml

from topspark.backends.energy import energy_per_call, metered

ON_A_GPU = SimpleNamespace(card=BUS_ID, why_untimed=None)


def test_short_work_is_repeated_until_it_can_be_metered(monkeypatch):
    script_nvml(monkeypatch)
    ends = []
    energy = energy_per_call(ON_A_GPU, lambda: (time.sleep(0.01), ends.append(time.time())), 0.01)
    seconds = (ends[-1] - ends[0]) / (len(ends) - 1)
    assert (energy.source, energy.joules) == ("nvml", pytest.approx(WATTS * seconds, rel=0.15))


def test_a_block_is_metered_only_if_it_is_long_enough(monkeypatch):
    script_nvml(monkeypatch)
    with metered(ON_A_GPU) as short:
        pass
    assert (short.joules, "too short" in short.source) == (None, True)
    with metered(ON_A_GPU) as long:
        time.sleep(1.2)
    assert (long.source, long.joules) == ("nvml", pytest.approx(WATTS * 1.2, rel=0.15))


def test_stated_watts_win_and_repeat_nothing():
    energy = energy_per_call(ON_A_GPU, pytest.fail, 0.5, watts=30)
    assert (energy.source, energy.joules) == ("stated-watts", 15)


def test_a_block_at_stated_watts_takes_power_times_time(monkeypatch):
    clock = SimpleNamespace(perf_counter=iter([10, 14]).__next__)
    monkeypatch.setattr("topspark.backends.energy.time", clock)
    with metered(ON_A_GPU, watts=30) as energy:
        pass
    assert (energy.source, energy.joules) == ("stated-watts", 120)


def test_a_cpu_run_imports_neither_nvml_nor_cuda(model_file):
    script = f"""
import atexit, sys
from topspark.cli import main
atexit.register(lambda: print(sorted({{"pynvml", "cupy", "numba.cuda"}} & set(sys.modules))))
main(["infer", {str(model_file)!r}, "--backend", "cpu"])"""
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert out.endswith("--watts\n[]\n")


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda", "torch"])
def test_inference_on_a_real_card_is_metered(cli, model_file, backend):
    if backend == "torch" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    result = cli("infer", model_file, "--backend", backend, "--json").json
    if "MIG" not in result["energy_source"]:
        assert (result["energy_source"], result["joules"] > 0) == ("nvml", True)
