import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from doubles.scripted_gpu import nvml_environment

TESTS = Path(__file__).parents[2]
PAGE = (TESTS.parent / "docs" / "own-kernel.md").read_text()
TIMING, *VARIANT = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
SCRIPTED_CUPY = f"""import sys; sys.path.append({str(TESTS / "support")!r})
from doubles.scripted_gpu import scripted_cupy
sys.modules["cupy"] = scripted_cupy()
"""


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_the_python_runs(real, tmp_path):
    pytest.importorskip("numba_cuda")
    pytest.importorskip("torch")
    script = tmp_path / "page.py"
    script.write_text("\n".join([TIMING, *VARIANT] if real else [SCRIPTED_CUPY, TIMING, *VARIANT]))
    stand_ins = {} if real else {"NUMBA_ENABLE_CUDASIM": "1", **nvml_environment()}
    if not real:  # The simulator would take hours over so many.
        script.write_text(script.read_text().replace("images=10_000", "images=1"))
    out = subprocess.check_output([sys.executable, script], env=os.environ | stand_ins, text=True)
    assert "by: energy counter" in out or "MIG" in out
    assert re.findall("differences: (.*)", out) == ["[]", "[]"]
    assert re.search(f"cuda one-warp {'Summary' if real else 'None'}", out)


def test_the_commands_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = ("--neurons", 12, "--timesteps", 5, "--backend", "cpu")
    brief = {"profile": (*small, "--presentations", 100, "--seconds", 0.02), "verify": small}
    for line in re.findall(r"^topspark (.*)", PAGE, re.MULTILINE):
        status, out, err = cli(*line.split(), *brief.get(line.split()[0], ()))
        assert status == 0, err
    assert re.search("cpu_train .* (faster|slower|within noise|unreliable|too few samples)", out)
