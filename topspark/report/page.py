"""A title and sections of text, tables and figures, as one HTML file that needs no other."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator, NullLocator

from topspark.files import Kind, replacing
from topspark.report.units import readable

# Pages of release 0.1.0 name no generator, and are known by their style sheet.
PAGE = Kind.starting(
    "a TopSpark report",
    rb'<!doctype html>.*(name="generator" content="TopSpark"|sans-serif; color: #1c2330;)',
)
PLOT = Kind.starting("a TopSpark plot", rb"\x89PNG.*Software\0TopSpark")
_DOTS_PER_INCH = 100
_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="TopSpark">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ title }}</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff;
       max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dae3; }
img { max-width: 100%; }
.table { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #e6e9ef; }
th:first-child, td:first-child { text-align: left; }
</style>
<h1>{{ title }}</h1>
{% for section in sections %}
{% if section.heading %}<h2>{{ section.heading }}</h2>{% endif %}
{% for block in section.blocks %}
{% if block is string %}
<p>{{ block }}</p>
{% elif block.header is defined %}
<div class="table"><table>
<tr>{% for name in block.header %}<th>{{ name }}</th>{% endfor %}</tr>
{% for row in block.rows %}
<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</table></div>
{% else %}
<img alt="{{ block.get_label() or section.heading }}" src="data:image/png;base64,{{ png(block) }}">
{% endif %}
{% endfor %}
{% endfor %}
</html>
"""


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def trimmed(self) -> "Table":
        """Without the columns that hold only dashes."""
        kept = [k for k in range(len(self.header)) if any(row[k] != "-" for row in self.rows)]
        return Table([self.header[k] for k in kept], [[row[k] for k in kept] for row in self.rows])


class Section(NamedTuple):
    heading: str
    blocks: Sequence[str | Table | Figure]  # A string is a paragraph of plain text.


@contextmanager
def drawing(width: float = 9.0, height: float = 4.0, alt: str = "") -> Iterator[Figure]:
    """Yield a figure, sized in inches. Text added inside the block is never read as mathtext."""
    with matplotlib.rc_context(
        {
            "text.parse_math": False,
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
        }
    ):
        figure = Figure(figsize=(width, height), layout="constrained")
        figure.set_label(alt)
        yield figure
        # Matplotlib makes most tick labels only when it draws.
        with _any_script():
            figure.draw_without_rendering()


@contextmanager
def _any_script() -> Iterator[None]:
    """The font lacks some scripts, which a user cannot mend. A page's tables give names in full."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def log_ticks(axes: Axes, which: str, ticks: Sequence[float] | None = None) -> None:
    """A log scale on axis `x` or `y`, with plain numbers: the usual labels need mathtext."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_locator(FixedLocator(ticks) if ticks else LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    template = jinja2.Template(_TEMPLATE, autoescape=True, trim_blocks=True)
    page = template.render(
        title=title, sections=sections, png=lambda f: base64.b64encode(_png(f)).decode()
    )
    with replacing(path, PAGE) as scratch:
        scratch.write_text(readable(page), encoding="utf-8")


def write_png(path: Path, figure: Figure, kind: Kind = PLOT) -> None:
    with replacing(path, kind) as scratch:
        scratch.write_bytes(_png(figure))


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with _any_script():
        figure.savefig(buffer, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": "TopSpark"})
    return buffer.getvalue()
