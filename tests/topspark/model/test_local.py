import nir
import numpy as np
import pytest

from topspark import (
    Compute,
    Model,
    Simulator,
    TopSparkClassifier,
    TopSparkError,
    evaluate,
    export_nir,
    from_arrays,
    load_model,
    preset_parameters,
    resume,
    save_model,
    synapse_weights,
    train,
)
from topspark.profile.work import count_work
from topspark.profile.workload import Workload

CPU = Compute("cpu")
SMALL = {"patch": 14, "stride": 7, "neurons": 64, "presentations": 3000}
SMALL |= {"potentiation_halving": 150}
OPTIONS = ("--preset", "local", "--neurons", 32, "--presentations", 1000)
OPTIONS += ("--set", "patch=16", "--set", "stride=12")


@pytest.fixture(scope="module")
def local(sample):
    return train(Model.untrained(sample, preset_parameters(sample, "local", **SMALL)), sample, CPU)[
        0
    ]


def pictures(*shape, **reading):
    x = np.random.RandomState(0).randint(0, 256, (20, *shape), np.uint8)
    return from_arrays(x, np.arange(20) % 2, hold_out=False, **reading)


def untrained(data, preset="local", **settings):
    return Model.untrained(data, preset_parameters(data, preset, **settings))


@pytest.mark.parametrize(
    ("shape", "patch", "stride", "groups", "neurons"),
    [
        ((28, 28), 10, 3, 49, 384),
        ((32, 32, 3), 11, 3, 64, 64),
        ((3, 20, 20), 7, 2, 64, 192),
        ((8, 8), 4, 1, 25, 384),
        ((3, 12), 4, 1, 9, 384),
    ],
)
def test_the_preset_follows_the_pictures(shape, patch, stride, groups, neurons):
    model = untrained(pictures(*shape))
    p = model.parameters
    assert (p.patch, p.stride, model.group_count, p.neurons) == (patch, stride, groups, neurons)
    assert set(model.fields.ravel()) == set(range(np.prod(shape)))
    assert model.weights.size <= 2_000_000


def test_the_last_patch_lies_flush_with_the_edge():
    fields = untrained(pictures(3, 5), patch=2, stride=2, neurons=1).fields
    assert fields[:, 0].tolist() == [0, 2, 3, 5, 7, 8]
    assert fields[-1].tolist() == [8, 9, 13, 14]


@pytest.mark.parametrize(("shape", "order"), [((6, 7, 3), (0, 1, 2)), ((3, 6, 7), (1, 2, 0))])
def test_a_patch_has_every_colour_of_its_pixels(shape, order):
    fields = untrained(pictures(*shape), patch=4, stride=3, neurons=1).fields
    pixels = np.arange(126).reshape(shape).transpose(order)
    assert np.array_equal(fields[1], pixels[:4, 3:].ravel())


@pytest.mark.parametrize(
    ("data", "preset", "settings", "message"),
    [
        (pictures(64), "local", {}, "Patches need pictures"),
        (pictures(64), "tuned", {"patch": 3}, "Patches need pictures"),
        (pictures(8, 8, coding="curves"), "local", {}, "--coding shared"),
        (pictures(8, 8), "tuned", {"stride": 3}, "Set patch too"),
        (pictures(8, 8), "local", {"timesteps": 3000}, "25 groups times 3,000 timesteps"),
    ],
)
def test_patches_that_cannot_work_are_refused(data, preset, settings, message):
    with pytest.raises(TopSparkError, match=message):
        untrained(data, preset, **settings)


def test_no_neuron_starts_at_a_blank_patch(sample):
    corner = untrained(sample, neurons=64).weights[:64]
    assert (np.median(corner, axis=1) < corner.max(1) / 4).all()


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_one_patch_of_the_whole_picture_is_the_plain_network(sample, preset):
    def trained(**settings):
        simulator = Simulator(untrained(sample, preset, neurons=20, **settings), CPU)
        simulator.train(sample.train, more=100)
        return simulator.model.state_sha256()

    assert trained(patch=28) == trained()


def test_patches_beat_whole_images_and_learned_votes_beat_counted_ones(local, sample):
    def accuracy(model):
        return evaluate(Simulator(model, CPU), sample.test).accuracy

    whole = train(untrained(sample, "tuned", neurons=144, presentations=3000), sample, CPU)[1]
    assert accuracy(local) > accuracy(local.with_settings(readout="evidence")) > whole.accuracy


def test_a_prediction_is_the_sum_of_all_groups_votes(local, sample, monkeypatch):
    monkeypatch.setattr("topspark.simulator._RECORDED_STEPS", 1000)
    simulator, images = Simulator(local, CPU), sample.test[:50]
    counts, responses = simulator.spike_counts(images), simulator.respond(images)
    assert np.array_equal(counts.sum(1), responses.spikes)
    votes = local.statistics.readout("learned").votes
    assert np.array_equal((counts @ votes).argmax(1), responses.predictions)


def test_a_recording_has_a_row_for_each_group_however_it_is_cut_up(local, sample):
    simulator, images = Simulator(local, CPU), sample.test[:5]
    whole = simulator.record(images)
    assert whole.potentials.shape == (5 * 9, 10, 64)
    simulator._inferring.steps = 20
    assert np.array_equal(simulator.record(images).potentials, whole.potentials)
    assert np.array_equal(simulator.record(images[4:]).winners, whole.winners[-9:])


def test_training_resumes_with_the_same_bits(local, sample, tmp_path):
    simulator = Simulator(untrained(sample, **SMALL), Compute("cpu", threads=3))
    simulator.train(sample.train, more=1234)
    save_model(simulator.model, tmp_path / "model")
    settings = {"presentations": 3000}
    train(*resume(tmp_path / "model", sample, settings=settings), CPU, out=tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert (model.state_sha256(), model.exit_lead) == (local.state_sha256(), local.exit_lead)
    assert np.array_equal(model.statistics.perceptron.sums, local.statistics.perceptron.sums)


def test_fewer_steps_keep_most_of_the_accuracy(local, sample):
    simulator = Simulator(local, CPU)
    full = evaluate(simulator, sample.test)
    simulator.timesteps = 5
    cut = evaluate(simulator, sample.test)
    assert (cut.mean_steps, cut.accuracy > full.accuracy - 0.04) == (5, True)


def test_work_is_counted_over_all_groups(local, sample):
    work = count_work(Workload(local, sample, "infer"))
    assert (work.steps, work.synaptic_operations["Dense"]) == (10, 10 * 9 * 64 * 196)
    assert work.input_sparsity == pytest.approx(1 - work.input_spikes / (10 * 9 * 196))
    spikes = Simulator(local, CPU).respond(sample.test).spikes.mean()
    assert work.activation_sparsity == pytest.approx(1 - spikes / (10 * 9 * 64))


def test_the_export_has_nodes_for_each_group(local, tmp_path):
    for _ in range(2):  # It knows its own file, and so may replace it.
        export_nir(local, tmp_path / "model.nir")
    graph = nir.read(tmp_path / "model.nir")
    assert np.array_equal(graph.metadata["fields"], local.fields)
    nodes, own = graph.nodes, slice(4 * 64, 5 * 64)
    assert np.array_equal(nodes["patch_4"].weight @ local.fields.ravel(), local.fields[4])
    weights, read = nodes["synapses_4"].weight, synapse_weights(local)[own]
    assert np.allclose(weights / weights.max(1)[:, None], read / read.max(1)[:, None])
    votes = local.statistics.readout("learned").votes[own]
    assert np.array_equal(nodes["votes_4"].weight.T * 2**15, votes)
    assert {("input", "patch_4"), ("inhibition_4", "neurons_4"), ("votes_4", "total")} < {
        *graph.edges
    }


def test_the_classifier_learns_from_one_small_batch_after_another(sample):
    x, y = sample.train.images.reshape(-1, 28, 28), sample.train.labels
    classifier = TopSparkClassifier(64, preset="local", settings={"patch": 14, "stride": 7})
    scores = []
    for start in range(0, 3000, 20):
        classifier.partial_fit(x[start : start + 20], y[start : start + 20], classes=range(10))
        if start in (180, 2980):
            scores.append(classifier.score(x[-1000:], y[-1000:]))
    assert scores[1] > max(0.85, scores[0] + 0.05)
    assert classifier.transform(x[:2]).shape == (2, 9 * 64)


def test_a_sweep_gives_the_models_of_train(cli, tmp_path):
    sizes = ("--validation-size", 500, "--label-size", 500, "--test-size", 200)
    alone = cli("train", *OPTIONS, *sizes, "--out", tmp_path / "model", "--json").json
    outcome = cli("sweep", *OPTIONS[:-1], "stride=6,12", *sizes, "--out", tmp_path / "sweep")
    assert outcome.status == 0, outcome.err
    results = (tmp_path / "sweep" / "results.csv").read_text()
    assert (results.count(alone["state_sha256"]), results.count("\n")) == (1, 3)


def test_adapting_goes_on_learning_the_votes(cli, local, tmp_path):
    save_model(local, tmp_path / "model")
    job = ("--learn", "--images", 400, "--labelled-every", 1, "--out", tmp_path / "after", "--json")
    (test,) = cli("adapt", tmp_path / "model", *job).json["test_accuracy"].values()
    assert test["after"] > test["before"] - 0.02
    after = load_model(tmp_path / "after").statistics.perceptron.weights
    assert np.any(after * np.sign(local.statistics.perceptron.weights) < 0)  # More than fading.


def test_learned_votes_follow_labels_that_change(local, sample):
    simulator, (x, y) = Simulator(local, CPU), (sample.train.images, 9 - sample.train.labels)
    for start in range(0, 2000, 50):
        simulator.label(x[start : start + 50], y[start : start + 50], keep=0.95 if start else 0.1)
    assert np.mean(simulator.respond(sample.test).predictions == 9 - sample.test.labels) > 0.85
