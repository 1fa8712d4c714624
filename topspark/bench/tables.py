"""Benchmark rows as text."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from topspark.bench.rows import Rate
from topspark.report.page import Table
from topspark.report.units import duration, figure


def _rate(images_per_s: float | None) -> str:
    return figure(images_per_s, ",.1f" if images_per_s and images_per_s < 100 else ",.0f")


def _times(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 0}f}x"


def _ceiling(row: Rate) -> str:
    note = f" ({row.ceiling_note})" if row.ceiling_note else ""
    return figure(row.ceiling_share, ".1%", f" of {row.ceiling}{note}")


_COLUMNS: dict[str, Callable[[Rate], str]] = {
    "job": lambda r: f"train {r.networks} at once" if r.networks > 1 else r.job,
    "on": lambda r: f"{r.backend} {r.variant}",
    "threads": lambda r: figure(r.threads, "d"),
    "images/s": lambda r: _rate(r.images_per_s),
    "spread": lambda r: f"{r.spread:.1%}",
    "no transfers": lambda r: _rate(r.resident_images_per_s),
    "spikes": lambda r: f"{r.spikes_per_image:.1f}",
    "bandwidth": _ceiling,
    "one image": lambda r: duration(r.latency_median_s),
    "p99": lambda r: duration(r.latency_p99_s),
    "faster than": lambda r: "\n".join(f"{k} {_times(x)}" for k, x in r.speedups.items()) or "-",
}


def tables(rows: Sequence[Rate]) -> Iterator[tuple[str, Table]]:
    for size, group in groupby(rows, lambda row: row.size):
        cells = [[show(row) for show in _COLUMNS.values()] for row in group]
        title = f"{size.dataset}, {size.preset}, N={size.neurons}, T={size.timesteps}"
        yield title, Table(list(_COLUMNS), cells).trimmed()


def crossover_table(crossovers: Sequence[dict[str, Any]]) -> Table:
    keys = ("dataset", "preset", "neurons", "timesteps", "job")
    rows = [
        [
            *(str(found.get(key, "-")) for key in keys),
            f"{found['from'] or 'none'} {found['measure']}",
            ", ".join(map(str, found["tried"])),
        ]
        for found in crossovers
    ]
    return Table([*keys, "from", "tried"], rows)


def one_line(row: Rate) -> str:
    job, on = _COLUMNS["job"](row), _COLUMNS["on"](row)
    threads = f" x{row.threads}" if row.threads else ""
    return f"N={row.neurons} T={row.timesteps} {job}, {on}{threads}: {_rate(row.images_per_s)}/s"
