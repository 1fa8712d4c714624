"""From spike trains, event arrays and data sets of either to checked `Recordings`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from topspark.data.arrays import Array, as_numbers, to_host
from topspark.data.recordings import TICKS, Recordings
from topspark.data.source import ReadOptions, Samples, few, require_bytes, require_inputs
from topspark.errors import TopSparkError
from topspark.limits import MAX_TIMESTEPS

_BYTES_BETWEEN_CHECKS = 2**26
_TRAINS = "Give spike trains as (samples, steps, inputs), or arrays of events with x, y, t and p."


def holds_events(values: Any) -> bool:
    """Whether they are spikes by their form alone. Spike trains look like pictures."""
    if isinstance(values, Recordings) or _is_events(values):
        return True
    is_ragged = type(values) is np.ndarray and values.dtype == object and values.ndim == 1
    is_listed = (is_ragged or _is_listed(values)) and len(values) > 0
    return is_listed and _is_events(_unlabelled(values[0]))


def are_spikes(values: Any, reading: ReadOptions) -> bool:
    return reading.wants_spikes or holds_events(values)


def recorded(samples: Samples, reading: ReadOptions) -> Samples:
    """The same samples as `Recordings`, in the terms of the model if there is one."""
    values, place, like = samples.values, samples.place, reading.like
    if like and not like.spikes:
        raise TopSparkError(
            f"{place} holds spikes, but the model learned from pictures or a table. "
            "Train a model on spikes."
        )
    if reading.coding not in ("auto", "spikes") or reading.invert == "always":
        raise TopSparkError(f"{place} holds spikes, used as they are. Drop --coding and --invert.")
    if not isinstance(values, Recordings):
        samples = _packed(samples, reading)
    elif reading.duration not in (None, values.duration):
        raise TopSparkError(f"{place} has been read with another duration. Give the events.")
    made = samples.values
    if like:
        if _sides(made.sample_shape) not in (_sides(like.image_shape), [like.inputs]):
            raise TopSparkError(
                f"{place} has inputs of shape {made.sample_shape}, but the training data's have "
                f"{like.image_shape}. {_TRAINS}"
            )
        if made.steps and like.steps not in (0, made.steps):
            raise TopSparkError(
                f"{place} has {made.steps:,} steps, but the training data has {like.steps:,}. "
                "Pad or cut the spike trains to that."
            )
    return samples


def _packed(samples: Samples, reading: ReadOptions) -> Samples:
    values, place, like = samples.values, samples.place, reading.like
    if not _is_listed(values):
        values = values if holds_events(values) else as_numbers(values, place)
        one_train = [(like.steps, *like.image_shape), (like.steps, like.inputs)] if like else []
        if values.shape in one_train or (_is_events(values) and values.ndim == 1):
            values = values[None]
    if not getattr(values, "ndim", 1) or not len(values):
        raise TopSparkError(f"{place} holds no samples. {_TRAINS}")
    duration = like.duration if like else reading.duration or 0.0
    if are_events := _is_events(first := _unlabelled(values[0])):
        steps, shape = 0, like.image_shape if like else _sensor_shape(values, samples)
    elif reading.duration:
        raise TopSparkError(f"--duration is for events, and {place} has steps. Leave it out.")
    else:
        steps, shape = _train_shape(as_numbers(first, place).shape, place)
    require_inputs(math.prod(shape), place, "Pool the pixels, as Tonic's Downsample does.")

    # A bytearray grows in place, so the events are never held twice.
    pool, ends, labels, given, checked = bytearray(), [0], [], 0, 0
    for sample, label, where in _each(values, samples):
        if are_events:
            ticks, inputs = _from_events(sample, shape, duration, where)
        else:
            ticks, inputs = _from_train(sample, (steps, *shape), where)
        pool += (ticks << 16 | inputs).astype(np.uint32).data
        given += len(sample) if are_events else len(ticks)
        ends.append(len(pool) // 4)
        labels.append(label)
        if len(pool) > checked + _BYTES_BETWEEN_CHECKS:
            checked, whole = len(pool), len(pool) * len(values) // len(labels)
            require_bytes(whole, place, beside=-len(pool))
    kept, notes = ends[-1], samples.notes
    if not kept and (given or not like):
        why = "none lies inside the sensor and between time 0 and the duration" * bool(given)
        raise TopSparkError(f"{place} gives no spikes: {why or 'it is blank'}. Check the data.")
    if kept < given:
        notes += (
            f"{given - kept:,} of {given:,} events in {place} lie outside the sensor "
            f"({'x'.join(map(str, shape))}) or the duration, and give no input.",
        )
    bounds = np.array(ends, np.int64)
    made = Recordings(
        np.frombuffer(pool, np.uint32), bounds[:-1], bounds[1:], shape, steps, duration
    )
    own = samples.labels if samples.labels is not None or labels[0] is None else labels
    return replace(samples, values=made, labels=own, notes=notes)


def _each(values: Any, samples: Samples) -> Iterator[tuple[Any, Any, str]]:
    """Each sample, the label that a data set pairs it with, and its place for a message."""
    for k in range(len(values)):
        item, name = (
            values[k],
            samples.names[k] if samples.names else f"sample {k} (counted from 0)",
        )
        sample = _unlabelled(item)
        yield sample, None if sample is item else item[1], f"{samples.place}, {name}"


def _sensor_shape(values: Any, samples: Samples) -> tuple[int, int, int]:
    """What a data set states, as Tonic's do, or else the least that holds every event."""
    if stated := getattr(values, "sensor_size", None):
        width, height, polarities = map(int, stated)
        return polarities, height, width
    height, width, signs = 1, 1, set()
    for sample, _, where in _each(values, samples):
        x, y, _, is_on = _fields(sample, where)
        height, width = max(height, y.max(initial=0) + 1), max(width, x.max(initial=0) + 1)
        signs.update(np.unique(is_on).tolist())
    return max(1, len(signs)), int(height), int(width)


def _fields(events: Any, where: str) -> tuple[Array, Array, Array, Array]:
    """x, y, t and whether the polarity is positive. A cochlea has no y, and may have no p."""
    names = events.dtype.names if _is_events(events) else ()
    if not {"x", "t"} <= set(names) or events.ndim != 1:
        found = f"has the fields {few(list(names))}" if names else "is no array of events"
        raise TopSparkError(f"{where} {found}. Give a row of events with x, t, and any y and p.")
    x, y, t, p = (events[name] if name in names else np.zeros(len(events), int) for name in "xytp")
    for name, field in zip("xytp", (x, y, t, p), strict=True):
        if field.dtype.kind not in "buif" or not np.isfinite(field).all():
            raise TopSparkError(f"{where} has a {name} that is not a finite number. Mend it.")
    if any(
        ((v < 0) | (v >= 2**31)).any() or (v.dtype.kind == "f" and (v % 1).any()) for v in (x, y)
    ):
        raise TopSparkError(f"{where} has an x or y that is no pixel. Count them from 0.")
    return x.astype(np.int64), y.astype(np.int64), t, p > 0


def _from_events(
    events: Any, shape: tuple[int, ...], duration: float, where: str
) -> tuple[Array, Array]:
    x, y, t, is_on = _fields(events, where)
    *_, polarities, height, width = (1, 1, *shape)
    # Whole times stay whole until the first is taken off: float64 rounds a clock's nanoseconds.
    t = t.astype(np.float64 if t.dtype.kind == "f" else np.int64)
    kept = (x < width) & (y < height)
    if duration:
        kept &= (t >= 0) & (t < duration)
    elif len(t):
        t -= t.min()
        duration = float(t.max()) or 1.0
    inputs = ((polarities > 1) * is_on * height + y) * width + x
    return _ticks(t[kept], duration or 1.0), inputs[kept]


def _train_shape(shape: tuple[int, ...], place: str) -> tuple[int, tuple[int, ...]]:
    if len(shape) < 2 or 0 in shape:
        raise TopSparkError(f"{place} has samples of shape {shape}, and spikes are due. {_TRAINS}")
    if shape[0] > MAX_TIMESTEPS:
        raise TopSparkError(
            f"{place} has {shape[0]:,} steps, and the limit is {MAX_TIMESTEPS:,}. Use longer steps."
        )
    return shape[0], shape[1:]


def _from_train(train: Any, shape: tuple[int, ...], where: str) -> tuple[Array, Array]:
    train = to_host(as_numbers(train, where))
    if train.shape != shape:
        raise TopSparkError(
            f"{where} has the shape {train.shape}, but the first has {shape}. Pad them to one."
        )
    flat = train.ravel()
    found = np.flatnonzero(flat)
    counts = flat[found].astype(np.float64)
    if (wrong := ~np.isfinite(counts) | (counts < 1) | (counts != np.floor(counts))).any():
        raise TopSparkError(
            f"{where} holds {counts[wrong][0]:g}, which is no count of spikes. Give 0 and 1."
        )
    steps, inputs = np.divmod(found, len(flat) // len(train))
    return _ticks(steps, len(train)), inputs


def _ticks(times: Array, span: float) -> Array:
    """Rounded up, so that a time on the edge between two steps stays in the later one."""
    return np.ceil(times * float(TICKS) / span).clip(0, TICKS - 1).astype(np.int64)


def _is_events(sample: Any) -> bool:
    return isinstance(sample, np.ndarray) and bool(sample.dtype.names)


def _is_listed(values: Any) -> bool:
    """A list or a data set, as against an array, a table or a mapping."""
    is_other = hasattr(values, "shape") or hasattr(values, "keys")
    return not is_other and hasattr(values, "__getitem__") and hasattr(values, "__len__")


def _unlabelled(item: Any) -> Any:
    first: Any = item[0] if isinstance(item, tuple) and len(item) == 2 else None
    return first if _is_events(first) or getattr(first, "ndim", 0) > 1 else item


def _sides(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side > 1] or [1]
