"""Which stored runs a sweep takes as they are, and which files it leaves alone."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from topspark import Parameters
from topspark.backends import cpu
from topspark.sweep import timing
from topspark.sweep.plan import run_key
from topspark.sweep.validation import DataOptions, load_split

pytestmark = pytest.mark.usefixtures("no_plots")

# What the frozen folders were made with.
FROZEN = (
    *("--timesteps", "30,350", "--presentations", 2000, "--set", "theta_power=0.7"),
    *("--label-size", 500, "--validation-size", 800, "--test-size", 200),
)


def counts(outcome):
    return outcome.json["computed"], outcome.json["reused"]


def edit_rule(monkeypatch, rule):
    """As if the kernels potentiated a little more under this rule."""
    load = cpu.CpuBackend.load

    def edited(network):
        p = network.parameters
        rate = p.potentiation * (1.001 if p.rule == rule else 1)
        return network._replace(parameters=p.changed(potentiation=rate))

    monkeypatch.setattr(cpu.CpuBackend, "load", lambda self, n: load(self, [*map(edited, n)]))


def test_an_edited_rule_outdates_the_runs_that_use_it(sweep, monkeypatch, tmp_path):
    before = sweep("--rule", "stdp1,stdp2", "--timesteps", "10,20").json["runs"]
    edit_rule(monkeypatch, "stdp2")
    outcome = sweep("--rule", "stdp1,stdp2", "--timesteps", 10)
    assert counts(outcome) == (1, 1)
    after = {(r["rule"], r["timesteps"]): r["state_sha256"] for r in outcome.json["runs"]}
    assert sorted(after) == [("stdp1", 10), ("stdp1", 20), ("stdp2", 10)]
    assert after["stdp2", 10] not in [run["state_sha256"] for run in before]
    assert len(list(tmp_path.glob("sweep/runs/outdated/*.json"))) == 2


def test_an_edit_to_early_exit_outdates_only_runs_with_it(sweep, monkeypatch):
    sweep("--early-exit", "off,on")
    monkeypatch.setattr("topspark.simulator.calibrated_lead", lambda *_: 0.01)
    assert counts(sweep("--early-exit", "off,on")) == (1, 1)


def test_faster_code_reuses_runs_but_never_mixes_their_times(sweep, monkeypatch):
    old = sweep("--timesteps", "10,350").json["runs"][0]
    monkeypatch.setattr(timing, "_source_hash", lambda: "faster")
    outcome = sweep("--timesteps", "10,30,350")
    assert counts(outcome) == (1, 2)
    runs = {run["timesteps"]: run for run in outcome.json["runs"]}
    assert runs[10]["infer_latency_ratio"] == old["infer_latency_ratio"]
    assert (runs[30]["hardware"][-6:], runs[30]["latency_source"]) == ("faster", "measured")


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_released_store_is_reused_while_the_bits_are_its_own(sweep, monkeypatch, tmp_path, name):
    shutil.copytree(Path(__file__).with_name(name), tmp_path / "sweep")
    assert counts(sweep(*FROZEN)) == (0, 2)
    edit_rule(monkeypatch, "stdp1")
    assert counts(sweep(*FROZEN)) == (2, 0)


def test_a_key_holds_a_new_parameter_only_off_its_default_and_which_images_label():
    @dataclass(frozen=True)
    class Later(Parameters):
        novelty: int = 3

    data = load_split("mnist-sample", 0, DataOptions(label_size=100))
    old, default, other = (
        run_key(p, data, False) for p in (Parameters(), Later(), Later(novelty=4))
    )
    assert old == default != other
    assert run_key(Parameters(), data._replace(labelling=data.dataset.train[1:101]), False) != old


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("results.csv", ("--dataset", "results.csv")),
        ("results.csv", ()),
        ("report.html", ()),
        ("sweep.json", ()),
        ("claims.md", ("--paper", "--dataset", "mnist-sample")),
        ("cost.png", ("--paper", "--dataset", "mnist-sample")),
    ],
)
def test_a_users_file_stops_the_sweep_before_any_work(sweep, tmp_path, monkeypatch, name, options):
    monkeypatch.chdir(tmp_path)
    table = np.c_[np.arange(400) % 2, np.arange(400) % 7, np.arange(400) % 5]
    np.savetxt(name, table, "%d", ",", header="label,a,b", comments="")
    mine = Path(name).read_bytes()
    outcome = sweep("--out", ".", *options)
    assert (outcome.status, name in outcome.err) == (2, True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: mine}


def test_a_released_store_gets_its_sizes_from_a_repeat_of_the_sweep(sweep, cli, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "sweep")
    assert "Repeat the sweep" in cli("select", folder, "--max-memory", "1MB").err
    assert sweep(*FROZEN).json["computed"] == 0
    choice = cli("select", folder, "--max-memory", "1MB", "--json").json["choice"]
    assert choice["footprint_bytes"] == choice["neurons"] * 785 * 4
