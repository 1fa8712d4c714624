"""Tiny recordings, made up for tests."""

import numpy as np


def events_of(rows):
    return np.array(rows, [(name, np.int64) for name in "xytp"])


def write_nmnist(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(bytes([x, y]) + (p << 23 | t).to_bytes(3) for x, y, t, p in rows))


def sweeping_bars(count, side=8):
    """Class 0 sweeps to the right and class 1 to the left. Every pixel spikes once in each."""
    labels = np.arange(count) % 2
    columns = [range(side), range(side)[::-1]]
    rows = [[(x, y, 10 * t, 1) for t, x in enumerate(way) for y in range(side)] for way in columns]
    return [events_of(rows[label]) for label in labels], labels
