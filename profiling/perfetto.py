"""Spans and power samples on one clock, in the JSON that ui.perfetto.dev opens."""

from collections.abc import Mapping, Sequence
from typing import Any

from .readings import Sample
from .spans import Span

# With these, a trace stays under 4 MB however long the run.
MAX_SPANS = 20_000
MAX_SAMPLES = 5_000


def trace_events(tracks: Mapping[str, Sequence[Span]], samples: Sequence[Sample]) -> dict[str, Any]:
    """A long track keeps its first spans, and a long timeline every so-manyth sample."""
    room = MAX_SPANS // max(1, len(tracks))
    starts = [span.start for spans in tracks.values() for span in spans[:room]]
    origin = min(starts + [sample.time for sample in samples[:1]], default=0.0)

    def event(phase: str, name: str, time: float, **more: Any) -> dict[str, Any]:
        return {"ph": phase, "name": name, "pid": 1, "ts": round((time - origin) * 1e6, 3), **more}

    events = []
    for thread, (track, spans) in enumerate(tracks.items(), 1):
        events.append(event("M", "thread_name", origin, tid=thread, args={"name": track}))
        for span in spans[:room]:
            events.append(
                event("X", span.name, span.start, tid=thread, dur=round(span.seconds * 1e6, 3))
            )
            if span.launch_seconds is not None:
                events[-1]["args"] = {"launch_us": round(span.launch_seconds * 1e6, 1)}
    watts = [(sample.time, sample.watts) for sample in samples if sample.watts is not None]
    clock = [(sample.time, sample.sm_mhz) for sample in samples if sample.sm_mhz is not None]
    for name, unit, known in (("power", "watts", watts), ("clock", "sm_mhz", clock)):
        for time, value in known[:: -(-len(known) // MAX_SAMPLES) or 1]:
            events.append(event("C", name, time, args={unit: value}))
    dropped = sum(max(0, len(spans) - room) for spans in tracks.values())
    return {"traceEvents": events, "displayTimeUnit": "ns", "otherData": {"dropped_spans": dropped}}
