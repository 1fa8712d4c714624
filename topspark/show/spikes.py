"""Plots of a network's spikes and potentials, over a few samples shown one after another."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from topspark.backends.compute import Compute
from topspark.data import Split, to_images
from topspark.data.arrays import Array, to_host
from topspark.errors import TopSparkError
from topspark.model import Model
from topspark.show.canvas import axes_or_new, name_ticks
from topspark.show.network import MOST_CLASSES
from topspark.simulator import Simulator


def plot_raster(model: Model, x: Any, ax: Axes | None = None) -> Axes:
    """A mark for each spike, with learning off. Labelled neurons are sorted by class."""
    winners, _ = _recorded(model, x, potentials=False)
    (count, _, steps), labels, ax = winners.shape, model.neuron_labels, axes_or_new(ax)
    heights = np.argsort(np.argsort(labels, kind="stable"))
    sample, group, step = np.nonzero(winners >= 0)
    neurons, colours = winners[sample, group, step], [f"C{k}" for k in sample]
    ax.scatter(sample * steps + step, heights[neurons], marker="|", c=colours)
    classes, sizes = np.unique(labels, return_counts=True)
    if model.statistics and len(classes) <= MOST_CLASSES + 1:
        ends, names = sizes.cumsum() - 0.5, (*model.data.classes, "dead")
        name_ticks(ax, "y", ends - sizes / 2, [names[k] for k in classes])
        ax.hlines(ends[:-1], -0.5, count * steps, color="0.92", linewidth=0.8, zorder=0)
    ax.set(ylabel="neuron, by class" if model.statistics else "neuron")
    ax.set(ylim=(-0.02 * len(labels) - 0.5, 1.02 * len(labels) - 0.5))
    _part_samples(ax, count, steps)
    return ax


def plot_potentials(model: Model, x: Any, ax: Axes | None = None) -> Axes:
    """For each sample, its busiest neuron's potential, threshold (dashes) and spikes."""
    winners, potentials = _recorded(model, x, potentials=True)
    (count, _, steps), p, ax = winners.shape, model.parameters.scaled(), axes_or_new(ax)
    for k, own in enumerate(winners):
        busiest = np.bincount(own[own >= 0], minlength=1).argmax()
        group, place = divmod(busiest, p.neurons)
        times, threshold = k * steps + np.arange(steps), p.v_threshold + model.thetas[busiest]
        ax.plot(times, potentials[k, group, :, place], color=f"C{k}", label=f"neuron {busiest}")
        ax.hlines(threshold, times[0], times[-1], color=f"C{k}", linestyle="--")
        spikes = times[own[group] == busiest]
        ax.scatter(spikes, np.full(len(spikes), threshold), marker="^", color=f"C{k}")
    ax.set(ylabel="potential, mV")
    _part_samples(ax, count, steps)
    return ax


def _recorded(model: Model, x: Any, *, potentials: bool) -> tuple[Array, Array]:
    """Winners as (samples, groups, steps), and potentials with an axis more, for the neurons."""
    images = x.images if isinstance(x, Split) else to_images(x, model.data)
    images = images if model.data.spikes else to_host(images)
    if not len(images):
        raise TopSparkError("There is no sample to draw. Pass one or a few.")
    trace = Simulator(model, Compute("cpu")).record(Split(images, None), potentials=potentials)
    p = model.parameters
    winners = trace.winners.reshape(len(images), -1, p.timesteps)
    firsts = np.arange(winners.shape[1])[:, None] * p.neurons
    shape = (-1, *winners.shape[1:], p.neurons)
    return np.where(winners >= 0, winners + firsts, -1), trace.potentials.reshape(shape)


def _part_samples(ax: Axes, count: int, steps: int) -> None:
    for k in range(1, count):
        ax.axvline(k * steps - 0.5, color="0.8", linewidth=0.8)
    ax.set(xlabel="step", xlim=(-0.5, count * steps - 0.5))
