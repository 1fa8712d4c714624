import json
import shutil
from pathlib import Path

import pytest

from topspark.sweep import scores
from topspark.sweep.plan import grid, planned
from topspark.sweep.store import CostPerImage, Outcome, Store
from topspark.sweep.validation import DataOptions

# By T: each seed's validation and test accuracy, and microseconds per image.
SCRIPT = {
    10: ([0.80, 0.84], [0.99, 0.99], 10),
    30: ([0.94, 0.84], [0.70, 0.80], 20),
    100: ([0.90, 0.90], [0.60, 0.60], 40),
    350: ([0.88, 0.88], [0.95, 0.95], 100),
}


def scripted(folder, timesteps=tuple(SCRIPT), hardware=lambda t: "cpu", watts=None):
    runs = planned(grid(["mnist-sample"], timesteps=timesteps, seed=[0, 1]), DataOptions()).runs
    store = Store(folder)
    store.add(runs)
    for run in runs:
        t, seed = run.parameters["timesteps"], run.parameters["seed"]
        validation, test, microseconds = SCRIPT[t]
        seconds = {"infer": microseconds * 1e-6, "train": t * 1e-6}
        joules = {phase: watts and watts * value for phase, value in seconds.items()}
        timings = {hardware(t): CostPerImage(seconds, joules, "nvml")} if seed == 0 else {}
        operations = {"train": t, "infer": t}
        outcome = Outcome(
            None, test[seed], validation[seed], operations=operations, timings=timings
        )
        store.put(run.key, outcome)
    return folder


@pytest.mark.parametrize(
    ("arguments", "timesteps", "score"),
    [
        ((), 100, 90),
        (("--tau", 10), 30, 89 - 10 * 0.2),
        (("--tau", 100), 10, 82 - 100 * 0.1),
        (("--epsilon", 10), 30, 89 - 10 * 30 / 350),
        (("--tau", 10, "--phase", "train"), 30, 89 - 10 * 30 / 350),
        (("--tau", 100, "--min-accuracy", 0.85), 30, 89 - 100 * 0.2),
        (("--max-latency", 0.15), 10, 82),
        (("--max-latency", "25us"), 30, 89),
        (("--max-energy", "5%"), 10, 82),
    ],
)
def test_the_score_is_of_mean_validation_accuracy(cli, tmp_path, arguments, timesteps, score):
    choice = cli("select", scripted(tmp_path), "--json", *arguments).json["choice"]
    assert (choice["timesteps"], choice["score"]) == (timesteps, pytest.approx(score))
    assert choice["accuracy"] == pytest.approx(sum(SCRIPT[timesteps][1]) / 2)
    assert choice["energy_source"] == "modelled"


def test_the_table_has_the_runners_up_and_the_command(cli, tmp_path):
    lines = cli("select", scripted(tmp_path)).out.splitlines()
    assert [line.split()[0] for line in lines if "T=" in line] == ["T=100", "T=30", "T=350", "T=10"]
    assert "--timesteps 100" in lines[-1]


def test_measured_energy_is_used_where_there_is_some(cli, tmp_path):
    folder = scripted(tmp_path, watts=100)
    choice = cli("select", folder, "--json", "--max-energy", "2.5mJ").json["choice"]
    assert (choice["timesteps"], choice["energy_source"]) == (30, "nvml")
    assert choice["energy_ratio"] == pytest.approx(0.2)


def test_a_timing_from_other_hardware_is_not_held_against_the_baseline(cli, tmp_path):
    folder = scripted(tmp_path, hardware=lambda t: "gpu" if t == 100 else "cpu", watts=100)
    choice = cli("select", folder, "--json").json["choice"]
    assert (choice["latency_source"], choice["energy_source"]) == ("modelled", "modelled")
    assert choice["latency_ratio"] == pytest.approx(100 / 350)


def test_with_no_baseline_the_costliest_setting_stands_in(cli, tmp_path):
    outcome = cli("select", scripted(tmp_path, (10, 30)), "--json")
    assert outcome.json["runners_up"][0]["latency_ratio"] == pytest.approx(0.5)
    assert "no baseline" in outcome.err


def test_no_choice_is_null_and_status_1(cli, tmp_path):
    outcome = cli("select", scripted(tmp_path), "--json", "--min-accuracy", 0.91)
    assert (outcome.status, json.loads(outcome.out)["choice"]) == (1, None)


def test_the_pareto_front_drops_what_is_slower_and_no_better(tmp_path):
    settings = scores.settings_of(Store(scripted(tmp_path)).stored_runs())
    front = scores.pareto_front(scores.all_normalised(settings, "infer"))
    assert [one.setting.fields["timesteps"] for one in front] == [10, 30, 100]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--min-accuracy", 90), "fraction"),
        (("--max-energy", "1mJ"), "no measured energy"),
        (("--max-latency", "fast"), "such as 50us"),
        (("--neurons", 7), "It has: 400"),
    ],
)
def test_mistakes_are_named(cli, tmp_path, arguments, words):
    outcome = cli("select", scripted(tmp_path), *arguments)
    assert outcome.status == 2
    assert words in outcome.err


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_stored_folder_opens_and_a_newer_one_is_refused(cli, tmp_path, name):
    """Never regenerate these folders: they stand for the sweeps that users have."""
    folder = shutil.copytree(Path(__file__).with_name(name), tmp_path / "old")
    choice = cli("select", folder, "--json", "--tau", 10).json["choice"]
    assert (choice["timesteps"], choice["accuracy"]) == (30, 0.685)
    assert choice["latency_source"] == "measured"
    (folder / "sweep.json").write_text('{"format_version": 3}')
    assert "Upgrade TopSpark" in cli("select", folder).err
    assert "holds no sweep" in cli("select", tmp_path).err
