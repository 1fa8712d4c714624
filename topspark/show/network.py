"""Plots of what a model has learned."""

import numpy as np
from matplotlib.axes import Axes

from topspark.data import Label
from topspark.data.arrays import Array
from topspark.errors import TopSparkError
from topspark.model import Model
from topspark.model.readout import DEAD
from topspark.model.synapses import synapse_weights
from topspark.show.canvas import UNSEEN, axes_or_new, draw_rows, draw_tiles, name_ticks, pictures_of

MOST_CLASSES = 30
_UNLABELLED_ROWS = 5


def plot_weights(model: Model, ax: Axes | None = None, *, per_class: int = 20) -> Axes:
    """What the synapses read, for the neurons of each class that fired most, a class to a row.

    Each neuron is scaled to its own largest weight. Without labels, the first neurons are drawn.
    """
    if per_class < 1:
        raise TopSparkError(f"per_class must be at least 1, not {per_class}.")
    names, members = _busiest(model, per_class)
    neurons, ax = np.concatenate(members), axes_or_new(ax)
    weights = synapse_weights(model)[neurons]
    weights /= np.maximum(weights.max(1, keepdims=True), 1e-9)
    if (fields := model.fields) is not None:
        whole = np.full((len(neurons), model.data.inputs), UNSEEN, np.float32)
        np.put_along_axis(whole, fields[neurons // model.parameters.neurons], weights, 1)
        weights = whole
    sizes = np.array([len(row) for row in members])
    if (pictures := pictures_of(weights, model.data)) is None:
        draw_rows(ax, weights, model.data)
        ends = sizes.cumsum() - 0.5
        ax.hlines(ends[:-1], -0.5, weights.shape[1] - 0.5, color="white", linewidth=1.5)
        places = ends - sizes / 2
    else:
        grid = np.full((len(members), sizes.max(), *pictures.shape[1:]), np.nan, np.float32)
        grid[np.arange(sizes.max()) < sizes[:, None]] = pictures
        places, _ = draw_tiles(ax, grid)
    name_ticks(ax, "y", places[: len(names)], names)
    ax.set(ylabel="class" if names else "the first neurons")
    return ax


def _busiest(model: Model, most: int) -> tuple[list[Label], list[Array]]:
    """The first classes that have neurons, and for each the neurons that fired most."""
    if not model.statistics or not model.statistics.spikes.any():
        first = np.arange(min(len(model.thetas), _UNLABELLED_ROWS * most))
        return [], np.split(first, range(most, len(first), most))
    labels = model.statistics.neuron_labels()
    order = np.argsort(-model.statistics.spikes.sum(1), kind="stable")
    classes = np.unique(labels[labels != DEAD])[:MOST_CLASSES].tolist()
    names = [model.data.classes[k] for k in classes]
    return names, [order[labels[order] == k][:most] for k in classes]


def neurons_per_class(model: Model) -> Array:
    """A count for each class, and last one for the neurons that never fired."""
    if not model.statistics:
        raise TopSparkError("The model has no labels yet. Call Simulator.label first.")
    places = len(model.data.classes) + 1
    return np.bincount(model.statistics.neuron_labels() % places, minlength=places)


def plot_neurons_per_class(model: Model, ax: Axes | None = None) -> Axes:
    """How many neurons each class has, and how many are dead: they never fired in labelling."""
    counts, ax = neurons_per_class(model), axes_or_new(ax)
    if len(counts) <= MOST_CLASSES + 1:
        ax.bar(range(len(counts)), counts, color=["C0"] * (len(counts) - 1) + ["0.6"])
        name_ticks(ax, "x", range(len(counts)), [*model.data.classes, "dead"])
        ax.set(xlabel="class")
    else:
        ax.stairs(counts[:-1], np.arange(len(counts)) - 0.5, fill=True)
        ax.set(xlabel=f"class, by its index; {counts[-1]:,} neurons are dead")
    ax.set(ylabel="neurons")
    ax.locator_params("y", integer=True)
    return ax


def plot_thetas(model: Model, ax: Axes | None = None) -> Axes:
    """A histogram of what learning has added to each neuron's threshold."""
    ax = axes_or_new(ax)
    ax.hist(model.thetas.astype(np.float64), bins=30)
    ax.set(xlabel="theta, mV", ylabel="neurons")
    ax.locator_params("y", integer=True)
    return ax
