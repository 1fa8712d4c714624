"""What the plots share: an axis to draw on, and samples or weights laid out as pictures."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from topspark.data import DataInfo, Label
from topspark.data.arrays import Array
from topspark.data.ink import as_pictures
from topspark.report.units import readable

UNSEEN, _GREY = -1, 0.85  # A pixel outside a neuron's patch, and how light it is drawn.
_COLOURS = colormaps["magma"].with_extremes(under=str(_GREY))
_LONGEST_NAME, _MOST_NAMED_COLUMNS, _LEAST_SIDE = 20, 40, 8
_LONGEST_SIDE = 128  # Of one tile. A page could show no more.


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Only here: it starts a window system, which pages do without.

    return pyplot.subplots(layout="constrained")[1]


def short(name: Label) -> str:
    text = " ".join(readable(str(name)).split())
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."


def name_ticks(
    ax: Axes, which: str, places: Sequence[float] | Array, names: Sequence[Label]
) -> None:
    """Users' names along axis `x` or `y`, as plain text even if they hold dollar signs."""
    texts = [short(name) for name in names]
    is_crowded = which == "x" and len(texts) * max(map(len, texts), default=0) > 50
    axis = ax.xaxis if which == "x" else ax.yaxis
    axis.set_ticks(places, texts, parse_math=False, rotation=90 * is_crowded)


def pictures_of(rows: Array, data: DataInfo) -> Array | None:
    """Rows of inputs as (count, height, width, 1 or 3), or None if they are no pictures."""
    if data.coding or rows.shape[1] != data.width:
        return None
    side = math.isqrt(data.width)
    # The columns of a table share one scale only if they are pixels.
    is_square = side >= _LEAST_SIDE and data.image_shape == (side * side,)
    pictures = as_pictures(rows, (side, side) if is_square else data.image_shape)
    if pictures is None:
        return None
    step = -(-max(pictures.shape[1:3]) // _LONGEST_SIDE)
    channels = {1: [0], 2: [0, 1, 1]}.get(pictures.shape[3], [0, 1, 2])  # Two are red and cyan.
    return pictures[:, ::step, ::step][..., channels]


def are_pictures(data: DataInfo) -> bool:
    return pictures_of(np.empty((0, data.inputs)), data) is not None


def draw_tiles(ax: Axes, grid: Array, gap: int = 1) -> tuple[Array, Array]:
    """Draw (rows, columns, height, width, channels), from 0 to 1 with NaN left blank.

    `gap` is the room above each tile. Returns the middle of each row and of each column.
    """
    padding = ((0, 0), (0, 0), (gap, 0), (0, 1), (0, 0))
    spaced = np.pad(grid.astype(np.float32), padding, constant_values=np.nan)
    rows, columns, height, width, channels = spaced.shape
    sheet = spaced.transpose(0, 2, 1, 3, 4).reshape(rows * height, columns * width, channels)
    if channels == 1:
        ax.imshow(sheet[..., 0], cmap=_COLOURS, vmin=0, vmax=1, interpolation="nearest")
    else:
        ax.imshow(
            np.nan_to_num(np.where(sheet == UNSEEN, _GREY, sheet), nan=1), interpolation="nearest"
        )
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.tick_params(length=0)
    tops, lefts = np.arange(rows) * height, np.arange(columns) * width
    return tops + (height + gap - 1) / 2, lefts + (width - 2) / 2


def draw_rows(ax: Axes, rows: Array, data: DataInfo) -> None:
    """Draw (count, inputs) from 0 to 1, with a table's column names under their inputs."""
    ax.imshow(rows, cmap=_COLOURS, vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.set(xlabel="input")
    columns, sizes = np.arange(data.width), np.ones(data.width, int)
    if coding := data.coding:
        numbers = coding.measured[0].tolist()
        named = [column for column, names in enumerate(coding.categories) if names]
        columns = np.array(numbers + named)
        sizes = np.array(
            [coding.curves] * len(numbers) + [len(coding.categories[column]) for column in named]
        )
    if len(columns) <= _MOST_NAMED_COLUMNS and sizes.sum() == rows.shape[1]:
        ends = sizes.cumsum() - 0.5
        names = [data.columns[column] if data.columns else column for column in columns.tolist()]
        name_ticks(ax, "x", ends - sizes / 2, names)
        ax.vlines(ends[:-1], -0.5, len(rows) - 0.5, color="white", linewidth=0.6)
        ax.set(xlabel="column, from its low values to its high" if coding else "column")
