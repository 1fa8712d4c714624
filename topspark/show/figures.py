"""The plots at the size of a page. A profile's report takes the first two as well."""

import numpy as np
from matplotlib.figure import Figure

from topspark.data import Split
from topspark.jobs import HistoryPoint, Result
from topspark.model import Model
from topspark.report.page import drawing
from topspark.show.answers import UNKNOWN, plot_confusion, plot_history, plot_mistakes
from topspark.show.canvas import are_pictures, short
from topspark.show.network import MOST_CLASSES, plot_neurons_per_class, plot_thetas, plot_weights
from topspark.show.spikes import plot_potentials, plot_raster

_SAMPLES_SHOWN = 6
_COLUMN_NAMES_INCHES = 2.2
_RECORDED_POTENTIALS = 2**24


def weights_figure(model: Model) -> Figure:
    rows = np.clip(len(model.data.classes) if model.statistics else 0, 6, MOST_CLASSES)
    height = 0.5 * rows + (0.2 if are_pictures(model.data) else _COLUMN_NAMES_INCHES)
    with drawing(10, height, "Learned weights") as figure:
        plot_weights(model, figure.subplots())
    return figure


def spikes_figure(model: Model, samples: Split) -> Figure:
    fitting = _RECORDED_POTENTIALS // (model.parameters.timesteps * len(model.thetas))
    samples = samples.spread(min(_SAMPLES_SHOWN, max(1, fitting)))
    with drawing(10, 6, "Spikes, potentials and thresholds") as figure:
        raster, volts = figure.subplots(2, sharex=True, height_ratios=(3, 2))
        plot_raster(model, samples, raster).set(xlabel="")
        plot_potentials(model, samples, volts)
        volts.set(xlabel="step; dashes are thresholds, triangles spikes")
        if samples.labels is not None:
            names = [short((*model.data.classes, UNKNOWN)[k]) for k in samples.labels]
            middles = (np.arange(len(names)) + 0.5) * model.parameters.timesteps - 0.5
            raster.secondary_xaxis("top", xlabel="the sample's class").set_ticks(middles, names)
        figure.legend(loc="outside lower center", ncols=_SAMPLES_SHOWN)
    return figure


def neurons_figure(model: Model) -> Figure:
    with drawing(10, 3.2, "Neurons for each class, and their thetas") as figure:
        *counts, thetas = figure.subplots(1, 2 if model.statistics else 1, squeeze=False)[0]
        for ax in counts:
            plot_neurons_per_class(model, ax)
        plot_thetas(model, thetas)
    return figure


def history_figure(history: list[HistoryPoint]) -> Figure:
    with drawing(10, 3.2, "Validation accuracy against presentations") as figure:
        plot_history(history, figure.subplots())
    return figure


def confusion_figure(result: Result) -> Figure:
    side = np.clip(2 + 0.35 * len(result.classes), 4.5, 8)
    with drawing(side + 0.5, side, "The confusion matrix") as figure:
        plot_confusion(result, figure.subplots())
    return figure


def mistakes_figure(model: Model, samples: Split, result: Result, count: int) -> Figure:
    height = 1.2 + count / 14 if are_pictures(model.data) else _COLUMN_NAMES_INCHES + count / 6
    with drawing(10, height, "Mistaken samples") as figure:
        plot_mistakes(model, samples, result, figure.subplots(), most=count)
    return figure
