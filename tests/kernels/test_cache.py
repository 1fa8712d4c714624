import os
import subprocess
import sys
from pathlib import Path

import pytest

from topspark.kernels.cache import Entry, _digest

SUPPORT = str(Path(__file__).parents[1] / "support")
SCRIPT = """
from topspark.kernels.cpu.compiler import kernel
def make(step):
    return kernel(lambda x: x + step, key=step)
kernels = make(1), make(2)
print(*(k(10) for k in kernels), sum(k.stats.cache_hits.total() for k in kernels))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path / "topspark"


def test_each_form_is_kept_apart_and_a_damaged_one_is_rebuilt(folder):
    def run():
        return subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()

    assert run() == ["11", "12", "0"]
    one, _ = folder.iterdir()
    one.write_bytes(one.read_bytes()[:-9])
    assert run() == ["11", "12", "1"]
    assert run() == ["11", "12", "2"]


def test_an_entry_follows_its_sources_and_takes_no_other_s_code(tmp_path):
    source = tmp_path / "rule.py"
    source.write_text("old")
    entry, other = Entry((tmp_path,), "k", 100), Entry((tmp_path,), "k", 400)
    entry.write(b"code")
    other.path.write_bytes(entry.path.read_bytes())
    assert (entry.read(), other.read()) == (b"code", None)
    source.write_text("new")
    _digest.cache_clear()
    assert Entry((tmp_path,), "k", 100).read() is None


def test_unused_entries_go_and_an_unwritable_cache_is_no_error(tmp_path, monkeypatch):
    old, new = Entry((), "old"), Entry((), "new")
    old.write(b"")
    os.utime(old.path, (0, 0))
    new.write(b"")
    assert (old.read(), new.read()) == (None, b"")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(new.path))
    Entry((), "new").write(b"code")
    assert Entry((), "new").read() is None


def test_forms_of_the_cpu_kernel_that_were_compiled_apart_keep_their_own_code():
    script = """
from cases import make_case
from topspark import Compute
for spacing in input().split():
    case = make_case(9, 12, 4, timesteps=9, spacing=spacing)
    print(Compute("cpu").open().load(case.networks).infer(case.images, None).spikes)
"""

    def run(spacings):
        command = [sys.executable, "-c", f"import sys; sys.path.append({SUPPORT!r}){script}"]
        return subprocess.check_output(command, text=True, input=spacings)

    assert run("random") + run("given") == run("random given")
