"""From sparse events to the rows that `encoding.given_spike` reads."""

import numpy as np

from ..arithmetic import Array
from .compiler import kernel


def _bin_events(
    events: Array, starts: Array, stops: Array, inputs: int, timesteps: int, rows: Array
) -> None:
    """Fill blank rows. An event is a time in 65,536ths of its sample, then 16 bits of input."""
    for sample in range(len(rows)):
        row, own = rows[sample], events[starts[sample] : stops[sample]]
        for k in range(len(own)):
            index, step = np.int64(own[k] & 0xFFFF), np.int64(own[k] >> 16) * timesteps >> 16
            row[index] += row[index] < 255
            if timesteps:
                row[(1 + (step >> 3)) * inputs + index] |= 1 << (step & 7)


bin_events = kernel(_bin_events)
