import csv
import json
import shlex

import numpy as np
import pytest

from topspark import Compute, Simulator, load_model
from topspark.data import Split
from topspark.profiling import Summary
from topspark.sweep import work
from topspark.sweep.plan import grid, planned
from topspark.sweep.store import Store
from topspark.sweep.validation import DataOptions, set_aside

pytestmark = pytest.mark.usefixtures("no_plots")


def counts(result):
    return result["computed"], result["reused"]


def own_data(path, sample, test_from=300):
    images, labels = sample.train.images[::16], sample.train.labels[::16]
    test = {"x_test": images[test_from:], "y_test": labels[test_from:]} if test_from else {}
    np.savez(path, x_train=images[:300], y_train=labels[:300], **test)
    return path


def test_validation_images_leave_the_training_set(sample):
    rest, validation = set_aside(sample, 500)
    kept, aside = ({bytes(image) for image in s.images} for s in (rest.train, validation))
    assert len(aside) == 500
    assert not kept & aside
    assert kept | aside == {bytes(image) for image in sample.train.images}


def test_a_grid_has_a_row_per_run_and_computes_the_baseline_once(sweep, tmp_path):
    result = sweep("--timesteps", "10,350", "--scaling", "direct,topspark", "--seed", "0,1").json
    assert counts(result) == (6, 0)
    with (tmp_path / "sweep/results.csv").open() as file:
        rows = {(r["scaling"], r["timesteps"], r["seed"]): r for r in csv.DictReader(file)}
    assert len(rows) == 8
    assert len({row["state_sha256"] for row in rows.values()}) == 6
    baseline, short = rows["direct", "350", "0"], rows["topspark", "10", "0"]
    assert float(short["accuracy"]) > float(rows["direct", "10", "0"]["accuracy"])
    assert float(short["infer_energy_ratio"]) == pytest.approx(10 / 350, rel=0.02)
    measured = float(short["infer_seconds"]) / float(baseline["infer_seconds"])
    assert float(short["infer_latency_ratio"]) == pytest.approx(measured)
    assert (short["latency_source"], short["energy_source"]) == ("measured", "modelled")
    assert len(list(tmp_path.glob("sweep/runs/*.safetensors"))) == 1  # The baseline's.


def test_an_interrupted_sweep_resumes_with_nothing_lost_or_repeated(sweep, monkeypatch, tmp_path):
    arguments, train = ("--timesteps", "5,10,20,30", "--threads", 1), work.train_together

    def interrupted_at_10(models, *rest):
        if models[0].parameters.timesteps <= 10:
            raise KeyboardInterrupt
        return train(models, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(work, "train_together", interrupted_at_10)
        assert sweep(*arguments).status == 130
    resumed = sweep(*arguments).json
    assert counts(resumed) == (2, 2)
    assert all(run["latency_source"] == "measured" for run in resumed["runs"])
    whole = sweep(*arguments, "--out", tmp_path / "whole", "--threads", 2).json
    for name in ("accuracy", "state_sha256"):
        assert [run[name] for run in resumed["runs"]] == [run[name] for run in whole["runs"]]


def test_a_failed_run_spares_the_rest_and_is_tried_again(sweep, monkeypatch, tmp_path):
    train = work.train_together

    def failing_at_20(models, *rest):
        if models[0].parameters.timesteps == 20:
            raise MemoryError("<full>")
        return train(models, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(work, "train_together", failing_at_20)
        outcome = sweep("--timesteps", "10,20,30")
    assert outcome.status == 1
    errors = [run["error"] for run in json.loads(outcome.out)["runs"]]
    assert errors == [None, "MemoryError: <full>", None]
    assert "MemoryError: &lt;full&gt;" in (tmp_path / "sweep/report.html").read_text()
    assert counts(sweep("--timesteps", "10,20,30").json) == (1, 2)


def test_networks_trained_together_equal_those_trained_alone(monkeypatch):
    axes = {"neurons": [20], "presentations": [300], "timesteps": [10, 30], "seed": [0, 1]}
    plan = planned(grid(["mnist-sample"], **axes), DataOptions(None, None, 200, 100, 100))
    setup = work.WorkerSetup(plan.data, Compute("cpu", threads=1))

    def outcomes(networks):
        batches = work.batches(plan.runs, plan.data, networks)
        assert len(batches) == 4 // networks
        return {key: outcome for b in batches for key, outcome, _ in work.perform(setup, b, ())}

    alone = outcomes(1)
    assert outcomes(4) == alone

    def untrained(dataset, parameters, original=work.Model.untrained):
        assert (parameters.timesteps, parameters.seed) != (30, 0)
        return original(dataset, parameters)

    monkeypatch.setattr(work.Model, "untrained", untrained)
    assert sum(outcome == alone[key] for key, outcome in outcomes(4).items()) == 3


def test_a_stored_run_is_reused_only_for_the_same_settings_and_data(sweep, sample, tmp_path):
    data = ("--dataset", own_data(tmp_path / "own.npz", sample), "--preset", "paper")
    assert counts(sweep(*data).json) == (1, 0)
    assert counts(sweep(*data, "--timesteps", 30, "--set", "tau_theta=1e6").json) == (0, 1)
    for change in (("--set", "tau_theta=1e5"), ("--label-size", 150), ("--test-size", 50)):
        assert counts(sweep(*data, *change).json) == (1, 0)
    own_data(tmp_path / "own.npz", sample, test_from=310)
    result = sweep(*data).json
    assert counts(result) == (1, 0)
    assert len(result["runs"]) == 1  # Those of the old data are no longer listed.


def test_a_damaged_run_is_computed_again(sweep, tmp_path):
    first = sweep().json["runs"][0]
    (tmp_path / f"sweep/runs/{first['key']}.json").write_text("{")
    assert sweep().json["runs"][0]["accuracy"] == first["accuracy"]


def test_on_other_hardware_the_baseline_is_timed_again(sweep, monkeypatch):
    sweep("--timesteps", "10,350")
    monkeypatch.setattr("topspark.sweep.timing._device_name", lambda backend: "other")
    runs = sweep("--timesteps", "30,350", "--watts", 3).json["runs"]
    by_timesteps = {run["timesteps"]: run for run in runs}
    assert [by_timesteps[t]["hardware"].startswith("other") for t in (10, 30)] == [False, True]
    assert [by_timesteps[t]["energy_source"] for t in (10, 30)] == ["modelled", "stated-watts"]
    assert {run["latency_source"] for run in runs} == {"measured"}


def test_a_rate_of_samples_becomes_seconds_and_joules_per_image(sweep, monkeypatch):
    monkeypatch.setattr("topspark.sweep.timing.WINDOW_SECONDS", 1)
    monkeypatch.setattr("topspark.sweep.timing.sustained_rate", lambda *_: Summary(3, 50, 0))
    run = sweep("--watts", 3).json["runs"][0]  # Its sample has 100 images.
    assert (run["train_seconds"], run["train_joules"]) == pytest.approx((2e-4, 6e-4))


def test_watts_can_be_stated_afterwards(sweep):
    sweep()
    run = sweep("--watts", 3).json["runs"][0]
    assert run["infer_joules"] == pytest.approx(3 * run["infer_seconds"])


@pytest.mark.parametrize("own", [False, True])
def test_the_printed_command_trains_the_chosen_model(sweep, cli, sample, tmp_path, own):
    arguments = ["--seed", "3,4", "--early-exit", "--set", "inhibition=90", "--timesteps", "10,20"]
    if own:  # With no test part, so that the seed picks the hold-out; and with preset tuned.
        arguments += ["--dataset", own_data(tmp_path / "my data.npz", sample, test_from=0)]
    runs = sweep(*arguments).json["runs"]
    choice = cli("select", tmp_path / "sweep", "--json").json["choice"]
    swept = next(r for r in runs if (r["timesteps"], r["seed"]) == (choice["timesteps"], 3))
    _, *command = shlex.split(choice["command"])
    trained = cli(*command, "--out", tmp_path / "model.safetensors", "--json").json
    for name in ("state_sha256", "accuracy", "mean_steps"):
        assert trained[name] == swept[name]


def test_early_exit_saves_its_share_of_the_counted_operations(sweep, monkeypatch):
    monkeypatch.setattr("topspark.simulator.calibrated_lead", lambda *_: 0.1)
    full, early = sweep("--early-exit", "off,on").json["runs"]
    assert early["mean_steps"] < 20
    share = early["infer_operations"] / full["infer_operations"]
    assert share == pytest.approx(early["mean_steps"] / 30, rel=0.15)  # Validation against test.


def test_silence_is_that_of_the_test_images(sweep, sample, tmp_path):
    train, path = sample.train[::16], tmp_path / "own.npz"
    blank = {"x_test": 0 * train.images[:9], "y_test": train.labels[:9]}
    np.savez(path, x_train=train.images, y_train=train.labels, **blank)
    assert sweep("--dataset", path, "--preset", "paper").json["runs"][0]["silent_fraction"] == 1


def test_validation_accuracy_is_that_of_the_images_set_aside(sweep, sample, tmp_path):
    run = sweep("--timesteps", 350).json["runs"][0]
    model = load_model(Store(tmp_path / "sweep").model_path(run["key"]))
    aside = set_aside(sample, 100)[1]
    predictions = Simulator(model).respond(Split(aside.images, None)).predictions
    assert run["validation_accuracy"] == np.mean(predictions == aside.labels) != run["accuracy"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--timesteps", "10,0"), "timesteps must be"),
        (("--timesteps", "10,,30"), "empty item"),
        (("--set", "tau=1,2"), "no parameter 'tau'"),
        (("--preset", "paper,best"), "preset must be"),
        (("--early-exit", "yes"), "off,on"),
        (("--validation-size", 10**6), "leaves none"),
        (("--paper", "--scaling", "direct"), "--paper chooses scaling"),
    ],
)
def test_a_mistake_stops_the_sweep_before_it_writes(sweep, tmp_path, arguments, words):
    outcome = sweep(*arguments)
    assert outcome.status == 2
    assert words in outcome.err
    assert not (tmp_path / "sweep").exists()
