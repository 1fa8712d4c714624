from dataclasses import replace
from pathlib import Path

import pytest

from topspark import (
    Compute,
    Model,
    Simulator,
    TopSparkError,
    evaluate,
    load_history,
    load_model,
    preset_parameters,
    resume,
    train,
)
from topspark.jobs import HistoryPoint

CPU = Compute("cpu")
SIZES = {"label_size": 300, "test_size": 100}
SMALL = ("--neurons", 20, "--label-size", 300, "--test-size", 100, "--backend", "cpu", "--json")


@pytest.fixture
def untrained(sample):
    return Model.untrained(sample, preset_parameters(sample, neurons=20, presentations=1000))


def test_a_curve_changes_no_bit_of_the_model_and_no_count_of_the_tests(sample, untrained, tmp_path):
    _, plain = train(untrained, sample, CPU, out=tmp_path / "plain", **SIZES)
    model, result = train(untrained, sample, CPU, out=tmp_path / "m", evaluate_every=300, **SIZES)
    saved = [load_model(tmp_path / name) for name in ("plain", "m")]
    assert len({(one.state_sha256(), one.parameters, one.data) for one in saved}) == 1
    assert [point.presented for point in result.history] == [0, 300, 600, 900, 1000]
    assert result.history[-1].accuracy > result.history[0].accuracy + 0.2
    assert (result.accuracy, result.kernels[-1].calls) == (plain.accuracy, plain.kernels[-1].calls)
    assert "800 training images" in result.notes[-1]
    assert (load_history(tmp_path / "m", model), plain.history) == (result.history, [])
    assert load_history(tmp_path / "m", untrained) == []


def test_the_curve_s_own_images_label_no_neuron(sample, untrained, monkeypatch):
    used, label = [], Simulator.label

    def watched(simulator, split, **options):
        used.append({bytes(image) for image in split.images})
        label(simulator, split, **options)

    monkeypatch.setattr(Simulator, "label", watched)
    train(untrained, sample, CPU, evaluate_every=1000, calibrate=False)
    validation = {bytes(image) for image in sample.without_validation()[1].images}
    # The curve's two points, and then the model itself.
    assert [len(images & validation) for images in used] == [0, 0, 800]


def test_resuming_goes_on_with_the_curve_on_the_images_that_were_left_out(cli, sample, tmp_path):
    job = (*SMALL, "--evaluate-every", 200)
    start = ("--validation-size", 150, "--presentations")
    whole = cli("train", *job, *start, 600, "--out", tmp_path / "whole").json
    cli("train", *job, *start, 400, "--out", tmp_path / "part")
    resumed = ("--resume", tmp_path / "part", "--presentations", 600, "--out", tmp_path / "rest")
    assert cli("train", *job, *resumed).json["history"] == whole["history"]
    simulator, validation = Simulator(load_model(tmp_path / "rest")), sample.without_validation(150)
    assert whole["history"][-1]["accuracy"] == evaluate(simulator, validation[1]).accuracy
    assert whole["notes"] == []


def test_ctrl_c_keeps_the_curve_and_the_length_of_training(sample, untrained, model_file):
    def stop(stage, done, total):
        assert total == 1000
        if done > 300:
            raise KeyboardInterrupt

    job = {"out": model_file, "evaluate_every": 300} | SIZES
    with pytest.raises(KeyboardInterrupt):
        train(untrained, sample, CPU, progress=stop, **job)
    _, result = train(*resume(model_file), CPU, **job)
    assert [point.presented for point in result.history] == [0, 300, 600, 900, 1000]
    left = sorted(path.name for path in model_file.parent.iterdir())
    assert left == ["model.safetensors", "model.safetensors.history.json"]


@pytest.mark.parametrize(("every", "message"), [(0, "at least 1"), (9, "--evaluate-every 10 or")])
def test_too_many_points_are_refused(sample, untrained, every, message):
    long = replace(untrained, parameters=untrained.parameters.changed(presentations=10_000))
    with pytest.raises(TopSparkError, match=message):
        train(long, sample, CPU, evaluate_every=every)


def test_the_curve_replaces_no_file_of_the_user_s(sample, untrained, tmp_path):
    (tmp_path / "m.history.json").write_text("{}")
    with pytest.raises(TopSparkError, match="will not overwrite"):
        train(untrained, sample, CPU, out=tmp_path / "m", evaluate_every=500)
    assert not (tmp_path / "m").exists()


def test_a_curve_of_format_1_opens():
    model = load_model(Path(__file__).parents[1] / "model/fixtures/model-format-1.safetensors")
    history = load_history(Path(__file__).parent / "fixtures/format-1", model)
    assert history == [HistoryPoint(0, 0.25, 0.0, 0.5), HistoryPoint(100, 0.75, 0.125, 0.0)]
