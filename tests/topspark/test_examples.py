import re
import runpy
from pathlib import Path

import matplotlib
import pytest

from topspark.backends.availability import why_no_emulator

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Returns what the script printed, and the percentages in it."""
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")

    def run(name):
        runpy.run_path(str(EXAMPLES / name))
        printed = capsys.readouterr().out
        return printed, [float(number) for number in re.findall(r"([\d.]+)%", printed)]

    return run


def test_each_example_is_listed_and_run():
    for page in (EXAMPLES / "README.md", Path(__file__)):
        assert [p.name for p in EXAMPLES.glob("*.py") if p.name not in page.read_text()] == []


def test_own_rule(run, tmp_path):
    built_in, own = run("own_rule.py")[1]
    assert min(built_in, own) > 70
    assert (tmp_path / "own_rule.png").exists()


def test_table(run, tmp_path):
    assert run("table.py")[1][0] > 88
    assert "Learned weights" in (tmp_path / "table.html").read_text()


@pytest.mark.skipif(bool(why_no_emulator()), reason="needs the cuda extra")
def test_check_kernel(run):
    printed = run("check_kernel.py")[0]
    assert re.search(r" [1-9]\d* spikes, 0 differences\ntrain: [1-9].*infer: [1-9]", printed, re.S)


def test_budget(run):
    printed, (accuracy, spent) = run("budget.py")
    assert (printed[:6], accuracy > 70, 95 < spent <= 100) == ("4 bits", True, True)
