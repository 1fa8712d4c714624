import csv
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from topspark.report.page import Section, Table, drawing, write_page
from topspark.sweep.claims import claims
from topspark.sweep.paper import DATASETS, paper_requests
from topspark.sweep.plan import planned
from topspark.sweep.scores import settings_of
from topspark.sweep.store import CostPerImage, Outcome, StoredRun
from topspark.sweep.validation import DataOptions


def test_a_page_keeps_text_as_text(tmp_path):
    with drawing() as figure:
        figure.subplots().barh([r"$\nonsense$", "b"], [1, 2])
    blocks = ["<i>", Table(["<u>"], [["<s>"]]), figure]
    write_page(tmp_path / "page.html", "<b>", [Section("<q>", blocks)])
    page = (tmp_path / "page.html").read_text()
    assert all(f"&lt;{tag}&gt;" in page and f"<{tag}>" not in page for tag in "biusq")


def test_a_data_sets_name_stays_text(sweep, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "=a,<b>$_^$.npz"
    np.savez(name, x_train=sample.train.images[::16], y_train=sample.train.labels[::16])
    assert sweep("--dataset", name, "--timesteps", "5,10").status == 0
    with (tmp_path / "sweep/results.csv").open() as file:
        assert next(csv.DictReader(file))["dataset"] == f"'{name}"
    page = (tmp_path / "sweep/report.html").read_text()
    assert ("&lt;b&gt;" in page, "<b>" in page, page.count("<img")) == (True, False, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_the_locale_cannot_decode(sample, tmp_path):
    names = ["é.npz".encode(), "ü.npz".encode("latin-1")]
    for name, step in zip(names, (64, 65), strict=True):
        images = {"x_train": sample.train.images[::step], "y_train": sample.train.labels[::step]}
        np.savez(tmp_path / os.fsdecode(name), **images)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    def run(*arguments):
        command = [sys.executable, "-m", "topspark", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=ascii_only)

    run("sweep", "--out", "s", "--dataset", b",".join(names), "--neurons=20", "--presentations=50")
    with (tmp_path / "s/results.csv").open(encoding="utf-8") as file:
        assert [row["dataset"] for row in csv.DictReader(file)] == ["é.npz", r"\xfc.npz"]
    assert "é.npz" in (tmp_path / "s/report.html").read_text("utf-8")
    assert b"/" + names[1] in run("select", "s", "--dataset", names[1]).splitlines()[-1]


def test_the_paper_study_has_the_papers_grid():
    def kind(settings):
        extra = settings.keys() - {"neurons", "rule", "scaling", "timesteps", "seed"}
        return extra.pop() if extra else settings["neurons"]

    assert Counter(kind(request.settings) for request in paper_requests(DATASETS)) == {
        400: 2 * 2 * 2 * 8 * 3,  # SweepData sets, rules, scalings, T and seeds.
        **dict.fromkeys((100, 1600, 3600), 2 * 2 * 2 * 4),
        **dict.fromkeys(("v_threshold", "refractory", "theta_plus"), 2 * 2 * 8),
        "tau_theta": 4 * 2 * 3,
        "v_rest": 3 * 2 * 3,
    }


def test_claims_are_worked_out_from_the_runs():
    def scripted(run):
        p = run.parameters
        enough = p["timesteps"] >= (30 if p["scaling"] == "topspark" else 100)
        accuracy = (0.86 if enough else 0.5) + p["seed"] / 100 - 0.3 * (p["theta_plus"] == 0)
        accuracy += 0.05 * (p["v_rest"] == -60)
        cost = dict.fromkeys(("train", "infer"), p["timesteps"] + 10)
        timings = {"cpu": CostPerImage(cost, dict.fromkeys(cost), "none")}
        return StoredRun(run, Outcome(None, accuracy, accuracy, operations=cost, timings=timings))

    requests = paper_requests(["mnist-sample"], rule=["stdp1"], neurons=[400])
    table, sensitivity = claims(settings_of(map(scripted, planned(requests, DataOptions()).runs)))
    rows = {claim: rest for claim, *rest in table.blocks[1].rows}
    assert rows["accuracy: stdp1, topspark, T=30"] == ["86", "87.0 ± 1.0", "agrees"]
    assert rows["accuracy: stdp1, topspark, T=10"][2] == "disagrees: ours is lower"
    assert rows["gain in steps within 2 points: stdp1, direct"][1].startswith("T=100, 3.5x")
    gain = rows["its gain in training time: stdp1, topspark"]
    assert gain == ["10.8x", "9.0x (measured)", "agrees"]
    assert rows["points over direct: stdp1, theta_plus=0"][2] == "agrees"
    assert rows["points over direct: stdp1, v_threshold=-53"][2] == "disagrees"
    last = sensitivity.blocks[0].rows[-1]
    assert last == ["stdp1, v_rest=-60", "91.0", "55.0", "55.0", "55.0", "91.0"]


def test_a_tiny_paper_study_writes_its_plots_and_claims(sweep, tmp_path):
    tiny = ("--neurons", "10,20", "--rule", "stdp1", "--timesteps", 30, "--seed", 0)
    runs = sweep("--paper", "--dataset", "mnist-sample", *tiny).json["runs"]
    plots = {path.stem for path in tmp_path.glob("sweep/*.png")}
    assert plots == {"accuracy", "sizes", "ablations", "cost", "trade-off"}
    wanted = {"neurons": 10, "scaling": "topspark", "timesteps": 30, "set": ""}
    accuracy = next(run["accuracy"] for run in runs if wanted.items() <= run.items())
    line = f"| accuracy: stdp1, topspark, T=30 | 86 | {100 * accuracy:.1f} |"
    assert line in (tmp_path / "sweep/claims.md").read_text("utf-8")
