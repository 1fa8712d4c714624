import numpy as np
import pytest
from PIL import Image

from topspark import Simulator, load_model
from topspark.adapt.governed import BatchLog, Limits, StreamLog

CALL_SECONDS, STEP_SECONDS = 2e-6, 1e-6


@pytest.fixture(autouse=True)
def scripted_clock(monkeypatch):
    """Time passes only by the steps simulated, so nothing here depends on the machine."""
    now, respond = [0.0], Simulator.respond

    def charged(self, *arguments, **options):
        responses = respond(self, *arguments, **options)
        now[0] += float(np.sum(CALL_SECONDS + STEP_SECONDS * responses.steps))
        return responses

    monkeypatch.setattr(Simulator, "respond", charged)
    monkeypatch.setattr("topspark.adapt.agent.perf_counter", lambda: now[0])


@pytest.fixture
def adapt(cli, model_file):
    return lambda *more: cli("adapt", model_file, "--backend", "cpu", "--json", *more)


def fixed_run(result, timesteps):
    return next(run for run in result["fixed"] if run["timesteps"] == timesteps)


def test_an_energy_budget_is_spent_for_more_accuracy_than_a_fixed_t(adapt):
    result = adapt("--energy-budget", "24mJ", "--watts", 2, "--images", 1000, "--timesteps", "3,30")
    result = result.json
    assert result["joules"] == pytest.approx(0.024, rel=0.02)
    assert result["mean_timesteps"] == pytest.approx(10, rel=0.03)  # 12 us an image, less the call.
    assert result["best_fixed_timesteps"] == 3
    assert result["accuracy"] > fixed_run(result, 3)["accuracy"]
    assert fixed_run(result, 30)["joules"] == pytest.approx(2 * 1000 * 32e-6)


def test_a_summary_weighs_batches_by_their_images():
    batches = [BatchLog(30, 10, 8.0, 4.0, 0, 1.0), BatchLog(40, 2, 8.0, 2.0, 0, 0.2)]
    assert StreamLog(Limits(None, 8.0, watts=3), batches).summary() == pytest.approx(
        {
            "accuracy": 0.8,
            "mean_timesteps": 8,
            "seconds": 2,
            "joules": 6,
            "budget_used": 0.75,
            "kept": True,
        }
    )


def test_a_cut_budget_is_met_and_plotted(adapt, tmp_path):
    plot = tmp_path / "stream.png"
    result = adapt(
        "--energy-budget", "50%", "--watts", 1, "--images", 1000, "--cut-to", 0.75, "--plot", plot
    ).json
    assert result["joules"] == pytest.approx(0.75 * 0.5 * 1000 * 32e-6, rel=0.02)
    assert np.mean(result["timesteps"][:100]) > 1.5 * np.mean(result["timesteps"][100:])
    assert Image.open(plot).format == "PNG"


def test_a_deadline_picks_the_best_t_that_meets_it(adapt):
    arguments = ("--deadline", "13us", "--timesteps", "3,5,10,30", "--images", 256)
    result = adapt(*arguments, "--cut-to", 0.6).json
    assert result["timesteps"] == [10, 10, 5, 5]
    assert (result["late_fraction"], fixed_run(result, 10)["late_fraction"]) == (0, 0.5)


def test_a_fixed_run_scores_as_infer_does(adapt, cli, model_file):
    result = adapt("--energy-budget", "1J", "--watts", 1, "--timesteps", 10).json
    inferred = cli("infer", model_file, "--timesteps", 10, "--json").json
    assert result["accuracy"] == pytest.approx(inferred["accuracy"])


def test_early_exit_affords_a_longer_t(adapt):
    budget = ("--energy-budget", "14mJ", "--watts", 1, "--images", 1000, "--timesteps", "5,10,30")
    assert adapt(*budget, "--early-exit").json["accuracy"] > adapt(*budget).json["accuracy"]


@pytest.mark.parametrize(
    ("limit", "image"),
    [(("--deadline", "2us"), 0), (("--energy-budget", "50%", "--watts", 1, "--cut-to", 0.3), 100)],
)
def test_an_infeasible_limit_is_said_so(adapt, limit, image):
    outcome = adapt(*limit, "--images", 200, "--timesteps", "5,30")
    assert outcome.status == 1
    assert f"Not feasible from image {image} on" in outcome.err


def test_learning_recovers_when_the_data_changes(adapt, trained, sample, tmp_path):
    def transposed(split):
        return split.images.reshape(-1, 28, 28).transpose(0, 2, 1)

    other, out = tmp_path / "transposed.npz", tmp_path / "adapted.safetensors"
    train, test = sample.train, sample.test
    np.savez(
        other,
        x_train=transposed(train),
        y_train=train.labels,
        x_test=transposed(test),
        y_test=test.labels,
    )
    result = adapt("--learn", "--dataset", other, "--images", 30_000, "--out", out).json
    accuracy = result["test_accuracy"][str(other)]
    assert accuracy["before"] < 0.3
    assert accuracy["after"] > 0.65
    assert result["accuracy"] > fixed_run(result, 30)["accuracy"] + 0.2
    assert load_model(out).presented == trained.presented + 30_000


@pytest.mark.parametrize("option", ["--plot", "--out"])
def test_a_users_file_stops_the_stream_before_it_starts(adapt, tmp_path, monkeypatch, option):
    (mine := tmp_path / "photo.png").write_text("mine")
    monkeypatch.delattr("topspark.adapt.job.Agent")
    outcome = adapt("--deadline", "1ms", option, mine)
    assert (outcome.status, "will not overwrite" in outcome.err) == (2, True)


def test_the_table_has_the_limit_and_a_row_for_each_t(cli, model_file):
    limit = ("--deadline", "13us", "--timesteps", "10, 30", "--images", 64)
    words = " ".join(cli("adapt", model_file, "--backend", "cpu", *limit).out.split())
    assert "64 images, 13 us each" in words
    assert "10.0 0.00% yes fixed T=30" in words
    assert words.endswith("30.0 100.00% no")


def test_a_learner_sees_only_the_stated_share_of_labels(adapt, monkeypatch):
    seen, label = [], Simulator.label

    def counted(self, images, **options):
        seen.append(len(images.labels))
        label(self, images, **options)

    monkeypatch.setattr(Simulator, "label", counted)
    monkeypatch.setattr("topspark.adapt.agent.Agent.seconds_per_image", lambda *_: {30: 1.0})
    assert adapt("--learn", "--images", 1400, "--labelled-every", 50).status == 0
    assert sum(seen) == 28


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--energy-budget", "1J"), "--watts"),
        ((), "--deadline or --energy-budget"),
        (("--deadline", "1J"), "such as 50us"),
        (("--deadline", "1ms", "--cut-to", 50), "between 0 and 1"),
        (("--deadline", "1ms", "--timesteps", "10,0"), "timesteps must be"),
        (("--deadline", "1ms", "--plot", "model.safetensors"), "must end in .png"),
    ],
)
def test_mistakes_are_named(adapt, arguments, words):
    outcome = adapt(*arguments)
    assert outcome.status == 2
    assert words in outcome.err


def test_the_stream_runs_with_few_bits_if_asked(adapt, tmp_path):
    job = ("--deadline", "1s", "--images", 200, "--timesteps", 30, "--out", tmp_path / "out")
    coarse = adapt(*job, "--set", "prune=0.97").json
    assert load_model(tmp_path / "out").parameters.prune == 0.97
    assert coarse["accuracy"] < adapt(*job).json["accuracy"] - 0.1
