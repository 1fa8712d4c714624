"""Recorded spikes, kept as four bytes an event and binned to steps only on the way to a kernel."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from topspark.data.arrays import Array, to_host

TICKS = 2**16  # In every recording, whatever its length. That is finer than the longest T.


@dataclass(frozen=True, eq=False)
class Recordings:
    """Stands where an array of images does. A slice or a selection shares the events."""

    events: Array  # uint32: the tick, then 16 bits for the input.
    starts: Array  # int64 (count,): where in `events` each recording lies.
    stops: Array
    sample_shape: tuple[int, ...]  # Of the inputs. For events, (polarities, height, width).
    steps: int = 0  # Of the spike trains that they were given as; 0 for events.
    duration: float = 0.0  # What the ticks span; 0 for each recording's first to last event.

    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), math.prod(self.sample_shape)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: Any) -> "Recordings":
        starts, stops = (np.atleast_1d(ends[which]).copy() for ends in (self.starts, self.stops))
        return replace(self, starts=starts, stops=stops)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """A picture of each, with its busiest input at 255."""
        counts = self.rows(0)
        for row in counts:
            row[:] = row * np.uint16(255) // max(1, row.max())
        return counts.astype(dtype or np.uint8, copy=False)

    def rows(self, timesteps: int) -> Array:
        """What an engine takes under spacing `given`. With no steps, only the counts of events."""
        from topspark.kernels.cpu.binning import bin_events

        count, inputs = self.shape
        rows = np.zeros((count, inputs * (1 + -(-timesteps // 8))), np.uint8)
        bin_events(self.events, self.starts, self.stops, inputs, timesteps, rows)
        return rows

    def trains(self, timesteps: int) -> Array:
        """The spikes that a network of so many steps gets, as bool (count, steps, inputs)."""
        planes = self.rows(timesteps).reshape(len(self), -1, self.shape[1])[:, 1:]
        return np.unpackbits(planes, axis=1, count=timesteps, bitorder="little").view(bool)


def content(images: Any) -> Any:
    """Bytes to hash, which differ if the images or the recordings do."""
    if not isinstance(images, Recordings):
        return np.ascontiguousarray(to_host(images))
    digest = hashlib.sha256((images.stops - images.starts).astype("<i8").data)
    for start, stop in zip(images.starts, images.stops, strict=True):
        digest.update(images.events[start:stop].astype("<u4", copy=False).data)
    return digest.digest()


def joined(parts: Sequence[Any]) -> Any:
    """Images or recordings, one part after another."""
    if not isinstance(parts[0], Recordings):
        return np.concatenate(parts)
    if len(parts) == 1:
        return parts[0]
    firsts = np.cumsum([0, *(len(part.events) for part in parts[:-1])])
    ends = [np.add((p.starts, p.stops), first) for p, first in zip(parts, firsts, strict=True)]
    starts, stops = np.concatenate(ends, axis=1)
    events = np.concatenate([part.events for part in parts])
    return replace(parts[0], events=events, starts=starts, stops=stops)
