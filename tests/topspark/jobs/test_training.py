import os
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from topspark import (
    Compute,
    Model,
    Simulator,
    TopSparkError,
    evaluate,
    load_model,
    preset_parameters,
    resume,
    save_model,
    train,
)
from topspark.backends.cpu import CpuEngine
from topspark.model.health import training_warnings
from topspark.model.readout import ClassStatistics

CPU = Compute("cpu")
SIZES = {"label_size": 300, "test_size": 100}


@pytest.fixture
def untrained(sample):
    return Model.untrained(sample, preset_parameters(sample, neurons=20, presentations=2000))


def stopping_in(wanted, failure):
    def progress(stage, done, total):
        if stage == wanted:
            raise failure

    return progress


@pytest.mark.parametrize(
    ("stage", "failure", "every"),
    [("train", KeyboardInterrupt, 1e9), ("label", KeyboardInterrupt, 1e9), ("train", OSError, 0)],
)
def test_a_finished_model_stays_until_its_successor_is_finished(
    sample, untrained, model_file, stage, failure, every
):
    before, job = model_file.read_bytes(), {"out": model_file, "checkpoint_seconds": every} | SIZES
    with pytest.raises(failure):
        train(untrained, sample, CPU, progress=stopping_in(stage, failure), **job)
    assert model_file.read_bytes() == before
    model, data = resume(model_file)
    assert (model.parameters.neurons, model.presented > 0, model.statistics) == (20, True, None)
    assert "model.safetensors.checkpoint" in data.notes[-1]
    _, result = train(model, data, CPU, **job)
    whole, saved = train(untrained, sample, CPU, **SIZES)[0], load_model(model_file)
    assert (saved.state_sha256(), saved.exit_lead) == (whole.state_sha256(), whole.exit_lead)
    assert "learned nothing" not in " ".join(result.warnings)
    assert list(model_file.parent.iterdir()) == [model_file]


def test_a_finished_model_under_the_checkpoint_s_name_stays_too(
    sample, trained, untrained, model_file
):
    save_model(trained, other := model_file.with_name(f"{model_file.name}.checkpoint"))
    with pytest.raises(KeyboardInterrupt):
        train(untrained, sample, out=model_file, progress=stopping_in("train", KeyboardInterrupt))
    train(*resume(model_file), out=model_file, **SIZES)
    assert [load_model(path).parameters.neurons for path in (model_file, other)] == [20, 100]


def test_an_output_that_is_refused_costs_no_training(sample, untrained, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(TopSparkError, match="will not overwrite"):
        train(
            untrained, sample, CPU, out=tmp_path / "notes", progress=stopping_in("train", OSError)
        )


def test_a_pipe_gets_the_finished_model_and_no_checkpoint(sample, untrained, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    small = Model.untrained(sample, untrained.parameters.changed(neurons=2))  # Fits the buffer.
    model, _ = train(replace(small, presented=1990), sample, out=pipe, checkpoint_seconds=0)
    (tmp_path / "received").write_bytes(os.read(reader, 2**20))
    os.close(reader)
    assert load_model(tmp_path / "received").state_sha256() == model.state_sha256()


def test_an_image_whose_spikes_cast_no_vote_is_not_silent(sample, trained):
    mute = replace(trained, statistics=ClassStatistics(np.zeros((100, 10)), np.ones(10)))
    result = evaluate(Simulator(mute, CPU), sample.test[:20])
    assert (result.accuracy, result.silent_fraction, result.dead_fraction) == (0, 0, 1)


def test_accuracy_is_judged_against_the_commonest_class(sample, trained):
    skewed = replace(trained, statistics=ClassStatistics(np.ones((100, 10)), [11] + [1] * 9))
    poor, fair = (training_warnings(skewed, sample.train.images, 0, a) for a in (0.56, 0.58))
    assert ("commonest class (55%)" in poor[0], fair) == (True, [])


def test_resuming_a_finished_model_says_that_it_learned_nothing(model_file):
    _, result = train(*resume(model_file), CPU, **SIZES)
    assert ("learned nothing" in result.warnings[-1], result.train_images_per_s) == (True, None)


def test_one_class_is_refused_for_training_but_not_for_testing(sample, trained, untrained):
    sevens = sample.train[sample.train.labels == 7]
    with pytest.raises(TopSparkError, match="one class"):
        train(untrained, replace(sample, train=sevens), CPU)
    assert evaluate(Simulator(trained, CPU), sevens).accuracy > 0.5


def test_every_figure_follows_from_the_clock(sample, untrained, tmp_path, monkeypatch):
    """An image takes 3 s to learn, 2 s to label and 1 s to test, and a save takes an hour."""
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)

    def taking(seconds, function):
        def timed(*arguments):
            clock.now += seconds(*arguments)
            return function(*arguments)

        return timed

    for module in ("jobs.checkpoints", "jobs.evaluation", "backends.energy"):
        monkeypatch.setattr(f"topspark.{module}.time", clock)
    monkeypatch.setattr("topspark.jobs.checkpoints.save_model", taking(lambda *_: 3600, save_model))
    for name, seconds in {
        "train": lambda engine, images, orders, *_: 3 * orders.size,
        "label": lambda engine, images, *_: 2 * len(images),
        "infer": lambda engine, images, *_: len(images),
    }.items():
        monkeypatch.setattr(CpuEngine, name, taking(seconds, getattr(CpuEngine, name)))

    half = replace(untrained, presented=1000)
    model, r = train(half, sample, CPU, out=tmp_path / "m", watts=5, **SIZES)
    assert (r.train_seconds, r.label_seconds) == (3000, 600)
    assert (r.train_images_per_s, r.infer_images_per_s) == (1 / 3, 1)
    assert (r.train_joules, r.infer_joules, r.joules) == (15_000, 500, 15_500)
    assert (r.test_images, model.statistics.images.sum()) == (100, 300)
    assert r.dead_fraction == np.mean(model.statistics.spikes.sum(1) == 0)


def test_a_back_end_whose_times_mean_nothing_reports_none(sample, untrained):
    backend = CPU.open()
    backend.why_untimed = "it is emulated"
    result = train(untrained, sample, backend, watts=5, **SIZES)[1].to_json()
    timed = [name for name in result if name.endswith(("joules", "seconds", "per_s", "kernels"))]
    assert (len(timed), any(result[name] for name in timed)) == (8, False)
    assert (result["energy_source"], result["accuracy"] > 0) == ("none: it is emulated", True)


def test_early_exit_is_calibrated_unless_nobody_wants_it(sample, untrained):
    jobs = ({}, {"calibrate": False}, {"calibrate": False, "early_exit": True})
    leads = [train(untrained, sample, CPU, **job, **SIZES)[0].exit_lead for job in jobs]
    assert [lead is None for lead in leads] == [False, True, False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule.target": "0.2"}, r"with rule.target=0.4, not 0.2\."),
        ({"on_post": "w + rate * pre"}, r"with on_post=w - target, not w \+ rate \* pre\."),
        ({"on_pre": "w"}, "with on_pre=the built-in formula, not w"),
        ({"weight_bits": "4"}, "with weight_bits=15, not 4"),
    ],
)
def test_resuming_takes_only_the_model_s_own_rule(sample, untrained, tmp_path, settings, message):
    own = {"on_post": "w  - target", "rule.target": "0.4"}
    parameters = untrained.parameters.changed(**own)
    save_model(replace(untrained, parameters=parameters), tmp_path / "m")
    assert resume(tmp_path / "m", sample, settings=own)[0].parameters == parameters
    with pytest.raises(TopSparkError, match=message):
        resume(tmp_path / "m", sample, settings=settings)
