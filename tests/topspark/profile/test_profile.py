import itertools
import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from doubles.scripted_gpu import KERNEL_SECONDS, WATTS, script_card

from topspark import Compute
from topspark.names import VARIANTS
from topspark.profile import session
from topspark.profile.bottleneck import what_limits
from topspark.profile.kernel_times import KernelProfile, Transfers
from topspark.profile.roofline import Level, Roofline
from topspark.profile.tables import runs_table
from topspark.profile.workload import LoadedWorkload, Workload
from topspark.profiling import Summary, noise

SMALL = ("--neurons", 12, "--timesteps", 5, "--presentations", 100, "--seconds", 0.02)


def test_the_three_files_of_a_cpu_profile_with_a_users_name(cli, tmp_path):
    data = tmp_path / "<img src=x> $a_$.npz"
    np.savez(data, x=np.random.default_rng(0).integers(0, 256, (60, 20)), y=np.arange(60) % 3)
    out, options = tmp_path / "new" / "folder", ("--backend", "cpu", "--watts", 10, "--json")
    printed = cli("profile", *SMALL, "--dataset", data, "--out", out, *options).json
    assert json.loads((out / "profile.json").read_text()) == printed
    assert (printed["schema_version"], printed["versions"]["numpy"]) == (1, np.__version__)
    (run,) = printed["runs"]
    assert [(k["name"], k["calls"], k["share"]) for k in run["kernels"]] == [("cpu_infer", 1, 1)]
    per_call, per_image = (run["kernels"][0][key]["median"] for key in ("per_call", "per_image"))
    assert per_image == pytest.approx(per_call / run["images"])
    assert run["energy"]["source"] == "stated-watts"
    assert run["energy"]["joules_per_image"] == 10 * run["wall_per_image"]["median"]
    events = json.loads((out / "trace.json").read_text())["traceEvents"]
    assert sum(e["ph"] == "X" for e in events) == run["kernels"][0]["per_call"]["samples"]
    page = (out / "report.html").read_text()
    assert "&lt;img src=x&gt; $a_$" in page
    assert page.count("<img") == page.count('src="data:image/png') == 3  # None of one bar.
    assert "<h2>Work per image</h2>" in page
    assert page.index("cpu tiled takes ") < page.index("<h2>")
    assert cli("compare", out, out / "profile.json", "--fail-on-regression").status == 0


def test_a_saved_model_in_the_terminal_has_no_energy(cli, model_file):
    options = ("--backend", "cpu", "--mode", "train", "--timesteps", 10, "--seconds", 0.02)
    out = cli("profile", "--model", model_file, *options, "--set", "prune=0.75").out
    assert re.search(r"connection sparsity +7[45]\.", out)
    assert "Training on mnist-sample, N=100, T=10" in out
    assert "normalise" in out
    assert "none: NVML meters only GPUs" in out


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        (("--seconds", "nan"), "--seconds"),
        (("--once", "--backend", "cpu"), "--once needs"),
        (("--ladder", "--variant", "fused"), "--ladder"),
        (("--mode", "train", "--early-exit"), "--early-exit"),
        (("--out", __file__), "is a file"),
    ],
)
def test_mistakes(cli, options, hint):
    status, _, err = cli("profile", *options)
    assert (status, hint in err, len(err.splitlines())) == (2, True, 1)


@pytest.mark.parametrize("name", ["profile.json", "trace.json", "report.html"])
def test_a_users_file_in_the_folder_stops_the_profile_before_any_work(
    cli, tmp_path, monkeypatch, name
):
    (tmp_path / name).write_text("mine")
    monkeypatch.delattr("topspark.profile.job.trained")
    status, _, err = cli("profile", *SMALL, "--out", tmp_path)
    assert (status, "will not overwrite" in err, (tmp_path / name).read_text()) == (2, True, "mine")


def test_a_changing_load_makes_every_figure_unreliable(cli, monkeypatch, tmp_path):
    slower_and_slower = (2.0**k for k in itertools.count())
    monkeypatch.setattr("topspark.profiling.load.timed", lambda *_: next(slower_and_slower))
    profile = cli("profile", *SMALL, "--backend", "cpu", "--out", tmp_path, "--json").json
    notes = [level["note"] for roof in profile["runs"][0]["rooflines"] for level in roof["levels"]]
    assert {note.split(":")[0] for note in notes} == {"unreliable"}
    assert "cpu tiled: These times are unreliable" in profile["notes"][0]
    assert "limits it" not in (tmp_path / "report.html").read_text()
    kernels = cli("compare", tmp_path, tmp_path, "--json").json["kernels"]
    assert {kernel["verdict"] for kernel in kernels} == {"unreliable"}


@pytest.mark.parametrize(
    ("each", "images", "passes"), [(1e-6, 4000, 10), (1e-3, 125, 10), (5, 1, 1)]
)
def test_a_slow_back_end_keeps_to_its_seconds(trained, sample, monkeypatch, each, images, passes):
    now = [0.0]
    monkeypatch.setattr(noise, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(LoadedWorkload, "__call__", lambda _, n: now.append(now.pop() + n * each))
    monkeypatch.setattr(session, "count_work", lambda _: None)
    monkeypatch.setattr(session, "pass_images", lambda *_: 4000)
    backend = Compute("cpu").open()
    backend.own_kernels = False
    monkeypatch.setattr("topspark.profiling.load.timed", lambda *_: 1)
    (run,) = session.profile(Workload(trained, sample, "infer"), [backend], seconds=2).runs
    assert (run.images, run.wall_per_image.median) == (images, pytest.approx(each))
    assert min(passes, 5) <= run.wall_per_image.samples
    assert now[0] <= 3 + 4 * each


@pytest.mark.parametrize(
    ("wall", "share", "words"),
    [
        (4e-6, 0.9, "4 us an image, 75% of it in host and transfers, so launches and copies"),
        (1.25e-6, 0.9, "80% of it in k. Weights move at 90% of the L1 ceiling, so memory"),
        (1.25e-6, 0.1, "so instructions and their latency limit it"),
    ],
)
def test_the_first_line_names_what_limits_the_fastest_run(wall, share, words):
    def run(name, wall):
        kernels = [KernelProfile("k", 1, per_image=Summary(5, 1e-6, 0))]
        roofs = [Roofline("", 1, 1, [Level("L1", 1, 1, 1, share, None)])]
        timed = {"wall_per_image": Summary(5, wall, 0), "rooflines": roofs}
        return session.RunProfile(name, 1, kernels, None, **timed)

    line = what_limits(session.Profile(None, None, [run("slow", 1), run("fast", wall)]))
    assert (line.split()[0], words in line) == ("fast", True)


def test_the_tables_give_times_per_image():
    wall, up, down = (Summary(5, seconds, 0.01) for seconds in (2e-6, 1e-4, 1e-5))
    kernels = [KernelProfile("k", 1, per_image=Summary(5, 5e-7, 0))] * 3
    moves = Transfers(1, up, 1, down)
    run = session.RunProfile("r", 100, kernels, None, wall_per_image=wall, transfers=moves)
    assert runs_table([run]).trimmed().rows == [
        ["r", "100", "500,000", "2 us", "1.0%", "1.5 us", "1 us", "100 ns"]
    ]


def test_the_ladder_on_a_scripted_card(cli, monkeypatch, tmp_path):
    pytest.importorskip("numba_cuda")
    script_card(monkeypatch, processes=2)
    monkeypatch.setattr(session, "WINDOW_SECONDS", 1.0)
    monkeypatch.setattr("topspark.profile.job.why_no_emulator", lambda: "It has its own test.")
    options = ("--backend", "cuda", "--ladder", "--mode", "train", "--images", 2, "--json")
    profile = cli("profile", *SMALL, *options, "--out", tmp_path).json
    runs = dict(zip(VARIANTS, profile["runs"], strict=True))
    calls = {v: {k["name"]: k["calls"] for k in run["kernels"]} for v, run in runs.items()}
    assert calls["fused"] == {"train_begin": 2, "train_step": 10, "train_end": 2}
    assert calls["persistent"] == {"train_persistent": 1}
    step, (graph,) = runs["fused"]["kernels"][1], runs["graph"]["kernels"]
    assert step["share"] == pytest.approx(5 / 7, rel=1e-3)
    assert graph["per_call"]["median"] == pytest.approx(7 * KERNEL_SECONDS, rel=1e-3)
    assert runs["graph"]["transfers"]["upload_bytes"] == 2 * 784
    assert runs["graph"]["energy"]["watts"] == pytest.approx(WATTS, rel=0.15)
    assert "cuda graph: Other processes on the card: 1. They count too." in profile["notes"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    power, steps = ([e["ts"] for e in events if e["name"] == n] for n in ("power", "train_step"))
    assert min(power) < min(steps) < max(steps) < max(power)


def test_a_variants_report_has_the_counts_and_resources_of_the_kernels_command(cli, tmp_path):
    pytest.importorskip("numba_cuda")
    chosen = (*SMALL[:-2], "--variant", "persistent")
    assert cli("profile", *chosen, "--backend", "emulator", "--out", tmp_path).status == 0
    counted = cli("kernels", *chosen, "--count", "--job", "infer", "--images", 8, "--json")
    (counts,) = counted.json["counts"]
    listed = cli("kernels", *chosen, "--kernel", "infer_persistent", "--arch", "sm_90", "--json")
    page = (tmp_path / "report.html").read_text().split("The CUDA variants")[1]
    header, row = (re.findall("<t[hd]>(.*?)<", line) for line in page.split("<tr>")[1:3])
    cells = dict(zip(header, row, strict=True))
    assert "images/s" not in cells
    assert cells["critical path"] == f"{counts['critical_path']:,.0f}"
    assert cells["registers"] == str(listed.json["kernels"][0]["registers"])
    (saved := tmp_path / "counts.json").write_text(counted.out)
    assert {k["verdict"] for k in cli("compare", saved, saved, "--json").json["kernels"]} == {
        "equal"
    }


def test_one_launch_mode_adds_no_kernel_of_its_own(cli, monkeypatch):
    pytest.importorskip("numba_cuda")
    stream = script_card(monkeypatch)
    printed = cli("profile", *SMALL, "--variant", "persistent", "--once", "--images", 9).json
    assert printed == {"launches": {"persistent": {"infer_persistent": 1}}}
    assert stream.log[-3:] == ["start", ("infer_persistent", "infer_persistent"), "stop"]


def test_the_simulator_gives_counts_and_no_measurement(cli, tmp_path):
    pytest.importorskip("numba_cuda")
    command = [sys.executable, "-m", "topspark", "profile", *map(str, SMALL), "--variant", "fused"]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    subprocess.run([*command, "--watts", "5", "--out", tmp_path], env=environment, check=True)
    (run,) = json.loads((tmp_path / "profile.json").read_text())["runs"]
    assert [(k["calls"], k["per_call"]) for k in run["kernels"]] == [
        (1, None),
        (5, None),
        (1, None),
    ]
    assert run["wall_per_image"] is run["compile_seconds"] is None
    assert run["energy"]["joules_per_image"] is None
    assert "holds no times" in cli("compare", tmp_path, tmp_path).err


@pytest.mark.gpu
def test_a_real_profile_has_launches_transfers_and_energy(cli):
    (run,) = cli("profile", "--backend", "cuda", "--seconds", 0.2, "--json").json["runs"]
    (kernel,) = run["kernels"]
    assert kernel["launch"]["median"] > 0
    assert kernel["unheld_calls"] == 0
    assert 0 < kernel["per_image"]["median"] < run["wall_per_image"]["median"]
    assert run["energy"]["source"] == "nvml" or "MIG" in run["energy"]["source"]
