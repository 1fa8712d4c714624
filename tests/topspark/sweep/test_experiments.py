"""Formulas, few bits and pruning in sweeps."""

import shlex

import pytest

from topspark import TopSparkError
from topspark.kernels.cpu.tasks import kernel_for
from topspark.sweep import work
from topspark.sweep.plan import grid, planned
from topspark.sweep.validation import DataOptions

pytestmark = pytest.mark.usefixtures("no_plots")

TARGETED = "w + rate * (pre - target) / max(scale, 0) / 1.0"  # One formula, so one compile.
PLAIN = "w + rate * pre"


def plan_of(**axes):
    return planned(grid(["mnist-sample"], **axes), DataOptions())


def test_each_formula_gets_its_own_constants_keys_and_engine():
    plan = plan_of(on_post=[TARGETED, PLAIN], **{"rule.target": [0.2, 0.4], "rule.scale": [1]})
    assert len({run.key for run in plan.runs}) == len(plan.runs) == 3
    batches = work.batches(plan.runs, plan.data, networks=8)
    formulas = [[run.parameters["on_post"] for run in batch] for batch in batches]
    assert formulas == [[TARGETED, TARGETED], [PLAIN]]
    with pytest.raises(TopSparkError, match="No formula names traget"):
        plan_of(on_post=[PLAIN], **{"rule.traget": [0.2]})


def test_select_shows_the_formula_and_its_command_gives_the_same_model(sweep, cli, tmp_path):
    rule = ("--set", f"on_post={TARGETED}", "--set", "rule.scale=1", "--set")
    sweep(*rule, "rule.target=0.2")
    assert TARGETED in cli("select", tmp_path / "sweep").out.split("To train")[0]
    compiled = kernel_for.cache_info().currsize
    runs = sweep(*rule, "rule.target=0.2,0.4").json["runs"]
    assert kernel_for.cache_info().currsize == compiled
    assert len({run["state_sha256"] for run in runs}) == 2
    shown = cli("select", tmp_path / "sweep").out
    assert f"on_post='{TARGETED}' rule.scale=1 rule.target=0.2" in shown
    command = shlex.split(shown.splitlines()[-1])
    best = max(runs, key=lambda run: run["validation_accuracy"])
    trained = cli(*command[1:-1], tmp_path / "m", "--json").json
    assert (trained["state_sha256"], trained["accuracy"]) == (
        best["state_sha256"],
        best["accuracy"],
    )


def test_a_formula_that_fails_costs_only_its_own_run(sweep):
    outcome = sweep(
        "--set", f"on_post={TARGETED}", "--set", "rule.target=0.2", "--set", "rule.scale=0,2"
    )
    assert (outcome.status, "1 failed" in outcome.err, "not finite" in outcome.err) == (
        1,
        True,
        True,
    )


def test_few_bits_save_memory_and_modelled_energy(sweep, cli, tmp_path):
    few, full = sweep("--set", "weight_bits=3,15").json["runs"]
    assert (few["footprint_bytes"] <= 20 * (294 + 6), full["footprint_bytes"]) == (True, 62_800)
    assert few["infer_energy_ratio"] < few["infer_operations"] / full["infer_operations"] < 1

    def chosen(limit):
        printed = cli("select", tmp_path / "sweep", "--max-memory", limit, "--json").json
        return {one["set"] for one in (printed["choice"], *printed["runners_up"])}

    assert chosen("6kB") == chosen("10%") == chosen("61KiB") == {"weight_bits=3"}
    assert len(chosen("62800")) == 2
    assert cli("select", tmp_path / "sweep", "--max-memory", "1kB").status == 1
