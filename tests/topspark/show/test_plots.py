from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

import topspark
from topspark import Compute, Model, Simulator, TopSparkError, evaluate, from_arrays
from topspark.jobs import HistoryPoint
from topspark.model.readout import ClassStatistics

CPU = Compute("cpu")


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def result(trained, sample):
    return evaluate(Simulator(trained, CPU), sample.test[:200])


def texts(items):
    return [item.get_text() for item in items]


def labelled(data, spikes):
    model = Model.untrained(data, topspark.preset_parameters(data, neurons=len(spikes)))
    return replace(model, statistics=ClassStatistics(spikes, np.ones(len(data.info.classes))))


def test_a_class_s_row_starts_with_its_busiest_neuron(trained, ax):
    sheet = topspark.plot_weights(trained, ax).images[0].get_array()
    sevens = np.flatnonzero(trained.neuron_labels == 7)
    weights = trained.weights[sevens[trained.statistics.spikes[sevens].sum(1).argmax()]]
    tile = sheet[7 * 29 + 1 : 8 * 29, :28].filled()
    np.testing.assert_allclose(tile.ravel(), weights / weights.max(), atol=1e-3)
    assert texts(ax.get_yticklabels()) == list("0123456789")


def test_the_weights_are_drawn_as_the_synapses_read_them(trained, ax):
    sheet = topspark.plot_weights(trained.with_settings(weight_bits=2), ax).images[0].get_array()
    assert set(np.rint(sheet.compressed() * 300)) == {0, 100, 200, 300}


def test_colour_pictures_keep_their_colour(ax):
    pictures = np.zeros((4, 6, 7, 3), np.uint8)
    pictures[..., 2] = 255
    data = from_arrays(pictures, [0, 1, 0, 1], hold_out=False)
    blue = labelled(data, np.eye(2)).with_weights(data.train.images[:2] / 255)
    sheet = topspark.plot_weights(blue, ax).images[0].get_array()
    assert (sheet.shape, sheet[1, 0].tolist()) == ((14, 8, 3), [0, 0, 1])


def test_a_coded_table_is_drawn_under_its_columns_names(ax):
    x, y = load_iris(return_X_y=True, as_frame=True)
    x.columns = ["$a_$", "b", "c", "d"]  # As mathtext, the first would fail to draw.
    model = labelled(from_arrays(x, y), np.eye(3))
    assert topspark.plot_weights(model, ax).images[0].get_array().shape == model.weights.shape
    assert texts(ax.get_xticklabels()) == list(x.columns)
    assert ax.get_xticks()[0] == (model.data.coding.curves - 1) / 2
    ax.figure.draw_without_rendering()


def test_dead_neurons_have_their_own_bar(ax):
    model = labelled(from_arrays(*load_iris(return_X_y=True)), np.eye(4, 3)[[0, 0, 2, 3, 3, 3]])
    bars = topspark.plot_neurons_per_class(model, ax).patches
    assert [bar.get_height() for bar in bars] == [2, 0, 1, 3]


def test_every_theta_is_in_the_histogram(trained, ax):
    bars = topspark.plot_thetas(trained, ax).patches
    assert sum(bar.get_height() for bar in bars) == 100
    assert bars[0].get_x() == pytest.approx(trained.thetas.min())


def test_the_confusion_matrix_counts_silence_apart(result, ax):
    labels, predictions = np.array([0, 0, 0, 1, -1]), np.array([0, 1, -1, 1, 0])
    small = replace(result, labels=labels, predictions=predictions, classes=("a", "b"))
    assert small.confusion.tolist() == [[1, 1, 1], [0, 1, 0]]
    assert result.confusion.trace() / result.confusion.sum() == result.accuracy
    cells = topspark.plot_confusion(small, ax).texts
    assert [cell.get_position() for cell in cells] == [(0, 0), (1, 0), (2, 0), (1, 1)]
    with pytest.raises(TopSparkError, match="needs labels"):
        replace(result, labels=None).confusion  # noqa: B018


def test_of_very_many_classes_the_worst_are_drawn(result, ax):
    labels = np.arange(60_000)
    predictions = np.where(labels == 59_999, 40_000, labels)
    many = replace(result, labels=labels, predictions=predictions, classes=tuple(range(60_000)))
    shares = topspark.plot_confusion(many, ax).images[0].get_array()
    assert texts(ax.get_yticklabels())[-2:] == ["40000", "59999"]
    assert texts(ax.get_xticklabels())[shares[-1].argmax()] == "40000"


def test_a_mistake_is_drawn_with_its_own_classes(trained, sample, result, ax):
    samples = sample.test[:200]
    first = np.flatnonzero(result.predictions != samples.labels)[0]
    sheet = topspark.plot_mistakes(trained, samples, result, ax).images[0].get_array()
    assert np.array_equal(np.rint(sheet[14:42, :28].ravel() * 255), samples.images[first])
    assert ax.texts[0].get_text() == f"{samples.labels[first]} > {result.predictions[first]}"
    with pytest.raises(TopSparkError, match="samples that were tested"):
        topspark.plot_mistakes(trained, sample.test, result, ax)


def test_the_raster_has_each_spike_at_its_step_and_class(trained, sample, ax):
    winners = Simulator(trained, CPU).record(sample.test[:3]).winners.ravel()
    marks = topspark.plot_raster(trained, sample.test.images[:3], ax).collections[0].get_offsets()
    assert marks[:, 0].tolist() == np.flatnonzero(winners >= 0).tolist()
    classes = np.sort(trained.neuron_labels)[marks[:, 1].astype(int)]
    assert classes.tolist() == trained.neuron_labels[winners[winners >= 0]].tolist()


def test_the_potential_is_the_busiest_neuron_s(trained, sample, ax):
    trace = Simulator(trained, CPU).record(sample.test[:1])
    busiest = np.bincount(trace.winners[trace.winners >= 0]).argmax()
    line = topspark.plot_potentials(trained, sample.test[:1], ax).lines[0]
    assert np.array_equal(line.get_ydata(), trace.potentials[0, :, busiest])


def test_a_curve_is_accuracy_against_presentations(result, ax):
    history = [HistoryPoint(0, 0.1, 0, 0), HistoryPoint(50, 0.7, 0, 0)]
    line = topspark.plot_history(replace(result, history=history), ax).lines[0]
    assert line.get_xydata().tolist() == [[0, 0.1], [50, 0.7]]
    with pytest.raises(TopSparkError, match="evaluate_every"):
        topspark.plot_history(result, ax)


def test_a_patch_is_drawn_at_its_place_in_the_picture(ax):
    data = from_arrays(np.eye(64).reshape(64, 8, 8), np.arange(64) % 2, coding="shared")
    model = Model.untrained(data, topspark.preset_parameters(data, neurons=1, patch=4, stride=4))
    statistics = ClassStatistics(np.array([[0, 0], [5, 0], [0, 5], [0, 0]]), np.ones(2))
    model = replace(model.with_weights(np.ones((4, 16))), statistics=statistics)
    lit = topspark.plot_weights(model, ax).images[0].get_array() == 1
    assert (lit[1:5, 4:8].all(), lit[14:18, :4].all(), lit.sum()) == (True, True, 32)
