"""Plots of how well a model answers."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter

from topspark.data import Split
from topspark.data.arrays import Array, to_host
from topspark.errors import TopSparkError
from topspark.jobs import HistoryPoint, Result
from topspark.jobs.evaluation import confusion_matrix
from topspark.model import Model
from topspark.show.canvas import (
    axes_or_new,
    draw_rows,
    draw_tiles,
    name_ticks,
    pictures_of,
    short,
)
from topspark.show.network import MOST_CLASSES

NO_ANSWER, UNKNOWN = "none", "unknown"
_MOST_NUMBERED = 16
_TILES_PER_ROW = 12


def plot_confusion(result: Result, ax: Axes | None = None) -> Axes:
    """True classes against answers. Of very many classes, those in the most mistakes."""
    labels, predictions, names = _labels(result), result.predictions, list(result.classes)
    columns, count = [*names, NO_ANSWER], len(names)
    if count > MOST_CLASSES:
        involved = np.stack([labels, predictions])[:, labels != predictions]
        wrong = np.bincount(involved[involved >= 0], minlength=count)
        kept = np.sort(np.argsort(-wrong, kind="stable")[:MOST_CLASSES])
        places = np.append(np.full(count, MOST_CLASSES), -1)
        places[kept] = range(MOST_CLASSES)
        labels, predictions = places[labels], places[predictions]
        names = [names[k] for k in kept]
        columns = [*names, "another", NO_ANSWER]
    counts = confusion_matrix(labels, predictions, len(columns) - 1)[: len(names)]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    ax = axes_or_new(ax)
    ax.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1))  # Or rare mistakes would not show.
    if len(names) <= _MOST_NUMBERED:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.35 else "black"
            ax.text(column, row, counts[row, column], ha="center", va="center", c=colour, size=8)
    name_ticks(ax, "x", range(len(columns)), columns)
    name_ticks(ax, "y", range(len(names)), names)
    ax.set(xlabel="answer", ylabel="true class")
    return ax


def mistakes(result: Result, most: int) -> Array:
    """The positions of up to so many wrong answers, evenly spaced: a file may be sorted."""
    wrong = np.flatnonzero((result.predictions < 0) | (result.predictions != _labels(result)))
    return wrong[np.linspace(0, len(wrong), min(most, len(wrong)), endpoint=False).astype(int)]


def plot_mistakes(
    model: Model, samples: Split, result: Result, ax: Axes | None = None, *, most: int = 36
) -> Axes:
    """Some of the `samples` that `result` got wrong, each marked `true class > answer`."""
    if len(samples) != len(result.predictions):
        raise TopSparkError(
            f"The result is of {len(result.predictions):,} samples, and these are "
            f"{len(samples):,}. Pass the samples that were tested."
        )
    wrong, ax = mistakes(result, most), axes_or_new(ax)
    if not len(wrong):
        ax.text(0.5, 0.5, "No mistakes", ha="center", transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    truths = [short((*result.classes, UNKNOWN)[k]) for k in _labels(result)[wrong]]
    answers = [short((*result.classes, NO_ANSWER)[k]) for k in result.predictions[wrong]]
    rows = to_host(samples[wrong].images) / np.float32(255)
    marks = [f"{truth} > {answer}" for truth, answer in zip(truths, answers, strict=True)]
    if (pictures := pictures_of(rows, model.data)) is None:
        draw_rows(ax, rows, model.data)
        ax.set_yticks(range(len(rows)), marks, parse_math=False)
        return ax
    columns, (_, height, _, _) = min(_TILES_PER_ROW, len(wrong)), pictures.shape
    grid = np.full((-(-len(wrong) // columns), columns, *pictures.shape[1:]), np.nan, np.float32)
    grid.reshape(-1, *pictures.shape[1:])[: len(wrong)] = pictures
    ys, xs = draw_tiles(ax, grid, gap=-(-height // 2))
    for k, mark in enumerate(marks):
        text = mark if len(mark) <= 12 else f"{truths[k][:12]}\n> {answers[k][:10]}"
        x, y = xs[k % columns], ys[k // columns] - height / 2
        ax.text(x, y, text, ha="center", va="bottom", size=8, parse_math=False)
    return ax


def plot_history(
    history: Result | Sequence[HistoryPoint], ax: Axes | None = None, *, label: str | None = None
) -> Axes:
    """Validation accuracy against presentations. Several may share an axis, each with a `label`."""
    points = history.history if isinstance(history, Result) else history
    if not points:
        raise TopSparkError("There is no learning curve. Train with evaluate_every=N.")
    ax = axes_or_new(ax)
    ax.plot([p.presented for p in points], [p.accuracy for p in points], marker=".", label=label)
    ax.set(xlabel="presentations", ylabel="validation accuracy")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if label:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax


def _labels(result: Result) -> Array:
    if result.labels is None:
        raise TopSparkError("This plot needs labels, and the samples that were run have none.")
    return result.labels
