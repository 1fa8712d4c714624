import pickle

import numpy as np
import pytest

from topspark import Compute, Simulator, evaluate, load_model, save_model
from topspark.model.perceptron import Perceptron, SpikeLists

STEP = 4096


def lists(images):
    return SpikeLists(np.concatenate(images).astype(np.int32), np.int64(list(map(len, images))))


def naive(weights, images, labels):
    """The weights after each sample."""
    for fired, label in zip(images, labels, strict=True):
        scores, weights = weights[fired].sum(0), weights.copy()
        rival = max((k for k in range(len(scores)) if k != label), key=scores.__getitem__)
        while fired and (weights[fired, label] - weights[fired, rival]).sum() <= 6 * STEP * len(
            fired
        ):
            np.add.at(weights, (fired, label), STEP)
            np.add.at(weights, (fired, rival), -STEP)
        yield weights


def test_online_it_sums_the_weights_after_each_sample():
    random = np.random.RandomState(0)
    labels = random.randint(3, size=300)
    images = [(label + random.randint(3, size=random.randint(5))).tolist() for label in labels]
    start = Perceptron(STEP * random.randint(-4, 4, (5, 3), np.int32), np.full((5, 3), 10))
    history = list(naive(start.weights, images, labels))
    after = start.continued(lists(images), labels, 3, keep=1)
    assert np.array_equal(after.weights, history[-1])
    assert np.array_equal(after.sums, 10 + sum(history))


@pytest.mark.parametrize(("keep", "weight", "total"), [(0.9, 900, 6561), (0.01, 500, 12)])
def test_old_learning_fades_but_never_at_once(keep, weight, total):
    start = Perceptron(np.int32([[1000, 0]]), np.int64([[10_000, 0]]))
    after = start.continued(lists([[]] * 1000), np.zeros(1000, int), 2, keep)
    assert (after.weights[0, 0], after.sums[0, 0]) == (weight, total + 1000 * weight)


def test_samples_sorted_by_class_are_shuffled():
    # One neuron fires for both classes, a little more often for the one that comes last.
    labels = np.repeat([0, 1], [2000, 3000])
    sums = Perceptron.fitted(lists([[0]] * 5000), labels, (1, 2), seed=0).sums
    assert (
        sums[0, 1] / STEP / 5000 > 2
    )  # In file order it would swing from -4 to 4, and average 0.8.


@pytest.fixture(scope="module")
def learned(trained, sample):
    simulator = Simulator(trained.with_settings(readout="learned"), Compute("cpu"))
    simulator.label(sample.train)
    return simulator.model


def test_labelling_for_learned_votes_gathers_the_same_statistics(learned, trained):
    assert np.array_equal(learned.statistics.spikes, trained.statistics.spikes)


@pytest.mark.parametrize("kind", ["evidence", "learned"])
def test_the_new_read_outs_serve_a_single_group(learned, sample, kind):
    by_class, other = (
        evaluate(Simulator(learned.with_settings(readout=name), Compute("cpu")), sample.test)
        for name in ("class", kind)
    )
    assert other.accuracy > by_class.accuracy - 0.01 > 0.7
    assert not np.array_equal(other.predictions, by_class.predictions)


def test_a_saved_or_pickled_model_goes_on_where_it_stood(learned, sample, tmp_path):
    save_model(learned, tmp_path / "model")
    ends = []
    for model in (learned, load_model(tmp_path / "model"), pickle.loads(pickle.dumps(learned))):
        simulator = Simulator(model, Compute("cpu"))
        simulator.label(sample.test[:50], keep=1)
        ends.append(simulator.model.statistics.perceptron)
    start = learned.statistics.perceptron
    assert 0 < np.abs(ends[0].weights - start.weights).sum() < np.abs(start.weights).sum()
    for end in ends[1:]:
        assert np.array_equal(end.weights, ends[0].weights)
        assert np.array_equal(end.sums, ends[0].sums)


def test_it_learns_a_class_that_it_has_not_seen(learned, sample):
    simulator, sevens = Simulator(learned, Compute("cpu")), sample.train[sample.train.labels == 7]
    simulator.label(sevens, [77] * len(sevens), keep=0.001)
    assert simulator.predict(sevens).count(77) > 0.7 * len(sevens)
