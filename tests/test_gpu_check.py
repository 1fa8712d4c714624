import json
import runpy
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "gpu_check.py"


@pytest.fixture
def script(monkeypatch, tmp_path):
    pytest.importorskip("numba_cuda")
    options = ["--rehearse", "--commit", "abc", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["gpu_check.py", *options])
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return runpy.run_path(str(SCRIPT))["main"].__globals__


def test_each_step_is_in_the_record_before_the_next_begins(script, tmp_path):
    step, record = script["Step"], tmp_path / "rehearsal.json"
    read = f"python -c 'import sys; print(open(sys.argv[1]).read())' {record} --json"
    script["stages"] = lambda _: [
        [step("first", "python -c 'import topspark.kernels; 1 / 0'", 60, {})],
        [step("second", read, 60, {})],
        [step("third", "python -c pass", 60, {"no_such_module": "its-package"})],
    ]
    assert script["main"]() == 1
    steps = json.loads(record.read_text())["steps"]
    assert [s["outcome"] for s in steps.values()] == ["failed", "passed", "needs its-package"]
    assert "ZeroDivisionError" in steps["second"]["result"]["steps"]["first"]["log"]


def test_a_step_that_runs_out_of_time_keeps_its_log(script):
    command = "python -uc 'import time; print(123); time.sleep(600)'"
    found = script["run"](script["Step"]("slow", command, 0, {}), 3)
    assert (found["outcome"], found["log"]) == ("out of time", "123\n")


def test_a_missing_package_is_named_before_anything_runs(script, capsys):
    script["ESSENTIAL"]["no_such_module"] = "its-package"
    assert script["main"]() == 2
    assert "pip install its-package" in capsys.readouterr().err


@pytest.mark.parametrize("rehearsal", [False, True])
def test_every_command_is_one_that_topspark_takes(script, rehearsal):
    from topspark.cli import topspark

    commands = [step.command for stage in script["stages"](rehearsal) for step in stage]
    ours = [c.partition("-m topspark ")[2].split() for c in commands if "-m topspark " in c]
    assert len(ours) > 15
    for name, *arguments in ours:
        topspark.get_command(None, name).make_context(name, arguments)
