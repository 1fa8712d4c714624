"""N-MNIST's own files: one recording each, in a subfolder for its class."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from topspark.data.arrays import Array
from topspark.data.layout import class_files, is_recording
from topspark.data.source import ReadOptions, Samples, naming, require_bytes

_SIDE, _EVENT_BYTES = 34, 5
_EVENT = np.dtype([(name, np.int32) for name in "xytp"])
# A row that the sensor lacks marks that its clock has run over, after so many microseconds.
_OVERFLOW_ROW, _OVERFLOW_TIME = 240, 2**13


class _Files:
    """Like a data set of Tonic's: a recording is read when it is asked for."""

    sensor_size = (_SIDE, _SIDE, 2)

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Array:
        return _read_events(self._paths[index])


def read_recording(path: Path, reading: ReadOptions) -> Samples:
    return Samples(_Files([path]), None, str(path), names=[path.name])


def read_recording_folder(given: Path, reading: ReadOptions) -> Samples:
    paths, samples = class_files(given, reading, is_recording, "recordings")
    return replace(samples, values=_Files(paths))


def _read_events(path: Path) -> Array:
    """An event is x, y, a bit of polarity, and 23 bits of microseconds with the highest first."""
    with naming(path, ValueError):
        size = path.stat().st_size
        if size > 2**24:
            require_bytes(size, path, beside=24 * size)
        if not size or size % _EVENT_BYTES:
            raise ValueError(f"N-MNIST has {_EVENT_BYTES} bytes an event, and this has {size:,}")
        x, y, high, middle, low = np.fromfile(path, np.uint8).reshape(-1, 5).T.astype(np.int32)
        is_overflow = y == _OVERFLOW_ROW
        events = np.empty(len(x), _EVENT)
        events["x"], events["y"], events["p"] = x, y, high >> 7
        events["t"] = (high & 127) << 16 | middle << 8 | low
        if is_overflow.any():
            events["t"] += _OVERFLOW_TIME * is_overflow.cumsum()
            events = events[~is_overflow]
        if (outside := np.maximum(events["x"], events["y"]) >= _SIDE).any():
            raise ValueError(f"event {outside.argmax():,} is outside N-MNIST's 34x34 pixels")
        if (earlier := np.diff(events["t"]) < 0).any():
            raise ValueError(f"its clock runs backwards at event {earlier.argmax() + 1:,}")
    return events
