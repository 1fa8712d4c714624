import numpy as np
import pytest

from topspark import TopSparkError
from topspark.kernels.readout import cast_votes
from topspark.model.perceptron import Perceptron
from topspark.model.readout import DEAD, ClassStatistics

# Class 1 had twice the images. Neuron 3 is dead, and no neuron prefers class 2.
STATISTICS = ClassStatistics(
    np.array([[6.0, 4, 2], [5, 10, 0], [3, 8, 3], [0, 0, 0]]), np.array([10.0, 20, 10])
)


def prediction(kind, winners):
    readout, scores, label = STATISTICS.readout(kind), np.zeros(3, np.int32), -1
    for winner in winners:
        label, _ = cast_votes(scores, readout.votes[winner], readout.divisors)
    return label


def test_neurons_take_the_class_of_their_highest_mean_count():
    assert STATISTICS.neuron_labels().tolist() == [0, 0, 1, DEAD]
    assert STATISTICS.dead_fraction() == 0.25


def test_class_readout_compares_mean_counts():
    assert prediction("class", [0, 2]) == 1
    assert prediction("class", [0, 1, 2]) == 0


def test_proportion_readout_weighs_each_spike():
    readout = STATISTICS.readout("proportion")
    shares = [[0.6, 0.2, 0], [0.5, 0.5, 0], [0.3, 0.4, 0], [0, 0, 0]]
    assert np.allclose(readout.votes / readout.divisors, shares, atol=2**-15)
    assert prediction("proportion", [0, 2, 2, 2]) == 0


def test_a_dead_neuron_has_no_vote():
    assert prediction("class", [3]) == prediction("proportion", [3]) == -1


def test_evidence_adds_up_the_logarithms_of_smoothed_shares():
    readout = STATISTICS.readout("evidence")
    odds = np.exp(16 * readout.votes / readout.divisors)
    # As if every class had had 40/3 images, and each neuron a tenth of a spike more for it.
    assert np.allclose(odds[1], np.array([20 / 3 + 0.1, 20 / 3 + 0.1, 0.1]) / 0.1, rtol=1e-3)
    assert np.allclose(odds[2], [1, (16 / 3 + 0.1) / 4.1, 1], rtol=1e-3)
    assert (prediction("evidence", [1, 2]), prediction("evidence", [3])) == (1, -1)


def test_votes_fit_the_kernels_whatever_the_counts():
    huge = np.array([[-(2**50), 2**50], [5, 5]])
    perceptron = Perceptron(np.zeros((2, 2), np.int32), huge)
    statistics = ClassStatistics(np.array([[0, 1e15], [3, 3]]), np.ones(2), perceptron)
    for kind in ("evidence", "learned"):
        assert statistics.readout(kind).votes.tolist() == [[0, 2**15], [0, 0]]


def test_learned_votes_must_have_been_learned():
    with pytest.raises(TopSparkError, match="no learned votes"):
        STATISTICS.readout("learned")
