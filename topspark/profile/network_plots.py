"""Pictures of the profiled network: what it has learned, and how it answers."""

import numpy as np
from matplotlib.figure import Figure

from topspark.backends.compute import Compute
from topspark.data import Split
from topspark.model import Model
from topspark.profile.workload import Workload
from topspark.report.page import drawing
from topspark.simulator import Simulator

_NEURONS_SHOWN = 100
_TILES_PER_ROW = 20
_IMAGES_SHOWN = 6
_RECORDED_POTENTIALS = 2**24


def weights_plot(model: Model) -> Figure:
    weights, shape = model.weights[:_NEURONS_SHOWN], model.data.image_shape
    with drawing(9, 2.8, "Learned weights") as figure:
        axes = figure.subplots()
        if len(shape) == 2 and not model.data.coding:
            columns = min(_TILES_PER_ROW, len(weights))
            rows = -(-len(weights) // columns)
            # NaN is left blank, which parts the tiles and fills the last row.
            padding = ((0, rows * columns - len(weights)), (0, 1), (0, 1))
            tiles = np.pad(weights.reshape(-1, *shape), padding, constant_values=np.nan)
            sheet = np.block([list(row) for row in np.split(tiles, rows)])
            picture = axes.imshow(sheet, cmap="magma")
            axes.set_axis_off()
        else:
            picture = axes.imshow(weights, cmap="magma", aspect="auto", interpolation="nearest")
            axes.set(xlabel="input", ylabel="neuron")
        axes.set_title(f"Weights of the first {len(weights)} neurons")
        figure.colorbar(picture, shrink=0.8)
    return figure


def raster_plot(workload: Workload) -> Figure:
    """A few images in a row, with the potential and threshold of each one's busiest neuron."""
    model = workload.model
    p = model.parameters.scaled()
    count = min(_IMAGES_SHOWN, max(1, _RECORDED_POTENTIALS // (p.timesteps * p.neurons)))
    images = workload.images[:count]
    trace = Simulator(model, Compute("cpu")).record(Split(images, None))
    with drawing(9, 5, "Spikes, potentials and thresholds") as figure:
        raster, volts = figure.subplots(2, sharex=True)
        for k, (winners, potentials) in enumerate(
            zip(trace.winners, trace.potentials, strict=True)
        ):
            steps, fired = k * p.timesteps + np.arange(p.timesteps), winners >= 0
            raster.scatter(steps[fired], winners[fired], marker="|", color=f"C{k}")
            busiest = np.bincount(winners[fired], minlength=1).argmax()
            threshold = p.v_threshold + model.thetas[busiest]
            volts.plot(steps, potentials[:, busiest], color=f"C{k}", label=f"neuron {busiest}")
            volts.hlines(threshold, steps[0], steps[-1], color=f"C{k}", linestyle="--")
            spikes = steps[winners == busiest]
            volts.scatter(spikes, np.full(len(spikes), threshold), marker="^", color=f"C{k}")
            for axes in (raster, volts):
                axes.axvline(steps[0] - 0.5, color="0.85", linewidth=0.8)
        raster.set(ylabel="neuron that fired", ylim=(-0.05 * p.neurons, 1.05 * p.neurons))
        volts.set(ylabel="potential, mV", xlabel="step; dashes are thresholds, triangles spikes")
        figure.legend(loc="outside lower center", ncols=_IMAGES_SHOWN)
    return figure
