"""`run`, `train`, `infer` and `verify`, as a user calls them."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from topspark import Compute, Simulator, evaluate, load_model
from topspark.cli import COMMANDS
from topspark.cli.results import report_comparison
from topspark.profiling.timer import KernelTime

SMALL = ("--neurons", 30, "--presentations", 600, "--label-size", 600, "--test-size", 200)
CPU = ("--backend", "cpu")


def test_run_prints_the_four_networks(cli):
    printed = cli("run", *SMALL, *CPU, "--json").json
    runs = printed["runs"]
    shown = {
        name: (run["parameters"]["timesteps"], run["parameters"]["refractory"])
        for name, run in runs.items()
    }
    assert shown == {"baseline": (350, 5), "direct": (30, 5), "topspark": (30, 1), "tuned": (10, 1)}
    result = runs["topspark"]
    assert [kernel["name"] for kernel in result["kernels"]] == [
        "cpu_train",
        "cpu_label",
        "cpu_infer",
    ]
    assert (result["joules"], result["backend"], result["mean_steps"]) == (None, "cpu", 30)
    assert "NVML" in result["energy_source"]
    faster = result["infer_images_per_s"] / runs["baseline"]["infer_images_per_s"]
    gains = printed["gains"]["topspark"]
    assert (gains["infer_time"], gains["infer_energy"]) == (faster, None)
    assert runs["direct"]["silent_fraction"] > 0.05
    shown = cli("run", *SMALL, *CPU)
    assert f"accuracy is {result['accuracy']:.1%} against" in shown.out
    assert "Energy was not measured" in shown.out
    assert "warning (direct)" not in shown.err


def test_the_comparison_prints_each_figure_in_its_place(sample, trained, capsys):
    result = evaluate(Simulator(trained, Compute("cpu")), sample.test[:10])
    figures = {"train_images_per_s": 1e3, "infer_images_per_s": 2e3, "energy_source": "nvml"}
    slow = replace(result, **figures, train_joules=60, infer_joules=8)
    fast = replace(slow, train_images_per_s=4e3, infer_images_per_s=1e3, train_joules=40)
    fast = replace(fast, parameters=fast.parameters | {"presentations": 2 * trained.presented})
    fast = replace(fast, infer_joules=1, kernels=[KernelTime("step", 3, 0.25)])
    report_comparison("title", {"baseline": slow, "topspark": fast}, as_json=False)
    text = " ".join(capsys.readouterr().out.split())
    for expected in (
        "training per image 1,000.0 us 250.0 us inference per image 500.0 us 1,000.0 us",
        "training energy 60 J 40 J inference energy 8 J 1 J",
        "step - 250.0 ms / 3",
        "training time 1.0x 4.0x inference time 1.0x 0.5x",
        "training energy 1.0x 3.0x inference energy 1.0x 8.0x",
        "4.0 times less time to train, and 2.0 times more to answer",
        "8.0 times less energy",
    ):
        assert expected in text


def test_back_ends_train_to_the_same_state(cli, tmp_path):
    command = (
        "train",
        "--out",
        tmp_path / "m",
        *SMALL,
        "--presentations",
        40,
        "--label-size",
        200,
        "--json",
        "--backend",
    )
    cpu, torch = cli(*command, "cpu").json, cli(*command, "torch").json
    assert (cpu["state_sha256"], cpu["accuracy"]) == (torch["state_sha256"], torch["accuracy"])


def test_infer_repeats_the_test_and_writes_predictions(cli, sample, tmp_path):
    model, table = tmp_path / "m", tmp_path / "p.csv"
    trained = cli(
        "train", "--out", model, *SMALL, "--scaling", "direct", "--timesteps", 12, "--json"
    ).json
    tested = cli("infer", model, "--test-size", 200, "--predictions", table, "--json").json
    written = pd.read_csv(table)
    assert (
        tested["accuracy"]
        == trained["accuracy"]
        == np.mean(written.prediction == sample.test.labels[:200])
    )
    assert written.prediction.isna().mean() >= tested["silent_fraction"] > 0


def test_infer_at_another_t_with_stated_watts(cli, model_file):
    result = cli("infer", model_file, *CPU, "--timesteps", 100, "--watts", 5, "--json").json
    assert (result["mean_steps"], result["parameters"]["v_threshold"]) == (100, -57)
    assert result["joules"] == pytest.approx(5 * 2000 / result["infer_images_per_s"])
    assert result["energy_source"] == "stated-watts"


def test_a_user_s_own_table_and_a_single_picture(cli, tmp_path):
    x, y = load_digits(return_X_y=True)
    names = np.array(list("abcdefghij"))[y]
    pd.DataFrame(x).add_prefix("p").assign(Label=names).to_csv(tmp_path / "d.csv", index=False)
    data = ("--dataset", tmp_path / "d.csv", "--json")
    outcome = cli("train", "--out", tmp_path / "m", "--neurons", 100, *data)
    assert "held out" in outcome.err
    assert (outcome.json["parameters"]["spacing"], outcome.json["warnings"]) == ("even", [])
    assert cli("infer", tmp_path / "m", *data).json["accuracy"] == outcome.json["accuracy"] >= 0.88
    Image.fromarray(x[0].reshape(8, 8).astype(np.uint8)).save(tmp_path / "zero.png")
    answer = cli("infer", tmp_path / "m", "--dataset", tmp_path / "zero.png", "--json").json
    assert (answer["predictions"], answer["accuracy"]) == (["a"], None)
    shown = cli("infer", tmp_path / "m", "--dataset", tmp_path / "zero.png").out
    assert shown.split()[-3:] == ["0", "a", "zero.png"]


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_a_longer_training_resumes_to_the_same_bits(cli, tmp_path, preset):
    start = ("train", *SMALL, "--preset", preset, "--json", "--out")
    whole = cli(*start, tmp_path / "whole", "--presentations", 9000).json
    cli(*start, tmp_path / "part")
    resumed = cli(*start, tmp_path / "rest", "--resume", tmp_path / "part", "--presentations", 9000)
    assert resumed.json["state_sha256"] == whole["state_sha256"]


def test_resuming_keeps_the_validation_images_out(cli, tmp_path):
    start = ("train", *SMALL, "--validation-size", 500, "--json", "--out")
    whole = cli(*start, tmp_path / "whole", "--presentations", 900).json
    cli(*start, tmp_path / "part")
    resume = ("train", "--resume", tmp_path / "part", "--presentations", 900, "--json")
    assert cli(*resume, "--validation-size", 7).status == 2
    assert cli(*resume).json["state_sha256"] == whole["state_sha256"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_stopped_training_resumes_to_the_same_bits(cli, tmp_path, how):
    endless = ("--neurons", "20", "--presentations", "2e9", "--checkpoint-seconds", "0", *CPU)
    command = [sys.executable, "-m", "topspark", "train", "--out", tmp_path / "m", *endless]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "m").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(how)
        try:
            assert "Traceback" not in process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert "--resume" in cli("infer", tmp_path / "m").err
    length = ("--presentations", load_model(tmp_path / "m").presented + 500, "--json")
    whole = cli("train", "--out", tmp_path / "whole", "--neurons", 20, *length).json
    resumed = cli("train", "--resume", tmp_path / "m", *length).json
    assert (resumed["state_sha256"], resumed["accuracy"]) == (
        whole["state_sha256"],
        whole["accuracy"],
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--neurons", "many"), "neurons must be"),
        (("--timesteps", 10**6), "65,535"),
        (("--set", "rate"), "NAME=VALUE"),
        (("--dataset", "nowhere.csv"), "nowhere.csv"),
        (("--backend", "tpu"), "--backend"),
        (("--backend", "cpu", "--variant", "graph"), "variants"),
        (("--watts", "nan"), "--watts"),
        (("--resume", "MODEL", "--set", "dataset=1"), "dataset"),
        (("--resume", "MODEL", "--neurons", 7), "neurons=100"),
        (("--resume", "MODEL", "--presentations", 7), "16,000"),
    ],
)
def test_a_mistake_gets_a_short_message_and_damages_nothing(cli, model_file, arguments, message):
    before = model_file.read_bytes()
    outcome = cli(
        "train", "--out", model_file, *(model_file if a == "MODEL" else a for a in arguments)
    )
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert len(outcome.err.splitlines()) <= 2
    assert model_file.read_bytes() == before


@pytest.mark.parametrize(
    "arguments",
    [
        ("train", "--dataset=~/d.csv", "--out", "d.csv"),
        ("train", "--out", "d.csv"),
        ("infer", "model.safetensors", "--predictions", "d.csv"),
        ("infer", "model.safetensors", "--dataset=~/p.csv", "--predictions", "p.csv"),
        ("infer", "model.safetensors", "--predictions", "model.safetensors"),
        ("train", "--out", "missing/m"),
    ],
)
def test_an_output_that_would_cost_a_file_is_refused_before_the_work(
    cli, model_file, monkeypatch, arguments
):
    monkeypatch.chdir(folder := model_file.parent)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setattr(Simulator, "prepare", pytest.fail)
    (folder / "d.csv").write_text("label,a\n0,1\n1,2\n")
    (folder / "p.csv").write_text("index,prediction\n0,1\n1,2\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    outcome = cli(*arguments)
    assert outcome.status == 2
    assert "overwrite" in outcome.err or "does not exist" in outcome.err
    assert ("the input" in outcome.err) == any("~" in word for word in arguments)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_output_on_stdout_is_not_mixed_with_the_tables(model_file):
    words = ["infer", model_file, "--test-size", "3", "--predictions", "/dev/stdout"]
    done = subprocess.run([sys.executable, "-m", "topspark", *words], capture_output=True)
    assert (len(done.stdout.splitlines()), b"accuracy" in done.stderr) == (4, True)


def test_names_that_the_locale_cannot_spell_are_no_obstacle(tmp_path):
    rows = "".join(f"{'éü'[k % 2]},{k % 2},{1 - k % 2}\n" for k in range(40))
    (folder := tmp_path / "größe").mkdir()
    (folder / "é.csv").write_text(f"label,ä,ö\n{rows}", "utf-8")
    program = """
import sys
from topspark.cli import main
data, model, table = sys.argv[1:]
for words in (
    ["train", "--dataset", data, "--out", model, "--neurons", "4"],
    ["infer", model, "--dataset", data, "--predictions", table],
    ["export", model],
    ["export", model],
):
    try:
        main(words)
    except SystemExit as stop:
        assert stop.code == 0
"""
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    names = [folder / name for name in ("é.csv", "é.safetensors", "ü.csv")]
    subprocess.run([sys.executable, "-c", program, *names], env=ascii_only, check=True)
    assert set(pd.read_csv(names[2]).prediction) == {"é", "ü"}
    assert (folder / "é.nir").exists()


def test_the_reason_for_auto_s_choice_is_told_once(cli, model_file, monkeypatch):
    monkeypatch.setattr("topspark.backends.cpu.CpuBackend.notes", ("The GPU is busy.",))
    for arguments in (("infer", model_file), ("run", *SMALL)):
        outcome = cli(*arguments, *CPU)
        assert (outcome.err.count("GPU is busy"), outcome.out.count("GPU is busy")) == (1, 0)


def test_memory_that_runs_out_gets_a_message(cli, model_file, monkeypatch):
    monkeypatch.setattr(Simulator, "prepare", lambda *_, **__: np.empty(2**60, np.uint8))
    outcome = cli("infer", model_file)
    assert (outcome.status, "Memory ran out" in outcome.err) == (2, True)


@pytest.mark.skipif(sys.platform != "linux", reason="others do not enforce ulimit -v")
@pytest.mark.parametrize(("room", "message"), [(2**28, "Starting"), (2**30 * 3 // 4, "A network")])
def test_a_job_past_the_ulimit_is_refused(cli, tmp_path, monkeypatch, room, message):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    process = psutil.Process()
    limits = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + room, limits[1]))
    try:
        outcome = cli("train", "--out", tmp_path / "m", "--neurons", 60_000, "--presentations", 0)
    finally:
        process.rlimit(psutil.RLIMIT_AS, limits)
    assert (outcome.status, message in outcome.err, "ulimit -v" in outcome.err) == (2, True, True)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    assert f"topspark {command}" in cli(command, "--help").out


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], "numpy numba"), (["run", *CPU, *SMALL], "torch cupy numba.cuda pynvml pandas")],
)
def test_nothing_heavy_is_imported_until_asked(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "topspark", *map(str, arguments)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint(unwanted.split())
