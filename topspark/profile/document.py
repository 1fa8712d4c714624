"""Writes profile.json, and reads it or a file of counts back, with checks, to be compared."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from topspark.errors import TopSparkError
from topspark.files import resolved
from topspark.profile.machine import machine
from topspark.profiling.noise import Summary

if TYPE_CHECKING:
    from topspark.backends.protocol import Backend
    from topspark.profile.session import Profile

FILE_NAME = "profile.json"
FORMAT = "topspark-profile"
SCHEMA_VERSION = 1
WALL, TOTAL = "(wall time)", "total"
COUNTERS = ("warp_instructions", "critical_path", "barriers", "launches", "global_bytes")
_LARGEST_BYTES = 2**24


class SavedRun(NamedTuple):
    figures: dict[str, Summary]  # Per image: seconds by kernel, or counts.
    references: dict[tuple[str, str], Summary]  # The fixed loop's seconds, by what it ran on.
    reliable: bool = True


class SavedFile(NamedTuple):
    counted: bool
    conditions: dict[str, Any]  # What should be equal for a comparison to be about the code.
    runs: dict[str, SavedRun]


def to_json(profile: "Profile", backends: Iterable["Backend"], notes: list[str]) -> dict[str, Any]:
    workload = profile.workload
    return {
        "format": FORMAT,
        "schema_version": SCHEMA_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **machine(backends),
        "sensor": profile.sensor or None,
        "workload": {
            "dataset": workload.dataset.info.name,
            "mode": workload.mode,
            "early_exit": workload.early_exit,
            **asdict(workload.model.parameters.scaled()),
        },
        "work": asdict(profile.work),
        "runs": [asdict(run) for run in profile.runs],
        "notes": notes,
    }


def read_saved(path: Path) -> SavedFile:
    """`path` is a profile.json, the folder that holds it, or the JSON of `kernels --count`."""
    path = resolved(path)
    path = path / FILE_NAME if path.is_dir() else path
    way_out = "Make one with `topspark profile --out DIR`."
    if not path.is_file():
        raise TopSparkError(f"There is no profile at {path}. {way_out}")
    try:
        if path.stat().st_size > _LARGEST_BYTES:
            raise ValueError("it is far too large")
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise TopSparkError(
            f"{path} is not a profile, or is cut short ({error}). {way_out}"
        ) from None
    is_profile = isinstance(document, dict) and document.get("format") == FORMAT
    if not (is_profile or (isinstance(document, dict) and "counts" in document)):
        raise TopSparkError(f"{path} is JSON, but not a TopSpark profile. {way_out}")
    if is_profile and (version := document.get("schema_version")) != SCHEMA_VERSION:
        raise TopSparkError(
            f"{path} has schema version {version!r:.20}, and this TopSpark reads {SCHEMA_VERSION}. "
            "Compare it with the TopSpark that wrote it, or profile again."
        )
    try:
        saved = _times(document) if is_profile else _counts(document)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise TopSparkError(f"{path} is damaged: {cause}. {way_out}") from None
    if not saved.runs:
        raise TopSparkError(f"{path} holds no times and no counts. Profile on real hardware.")
    return saved


def _times(document: dict[str, Any]) -> SavedFile:
    hardware, runs = document["hardware"], {}
    conditions = {**document["workload"], "cpu": hardware["cpu"], "gpu": hardware["gpu"]}
    for run in document["runs"]:
        if run["wall_per_image"] is not None:
            name, load = str(run["name"]), run.get("load") or {"reference": {}, "reliable": True}
            times = {str(k["name"]): _summary(k["per_image"]) for k in run["kernels"]}
            references = {
                (where, f"{hardware[where]} x{run['threads']}"): _summary(seconds)
                for where, seconds in load["reference"].items()
            }
            times[WALL] = _summary(run["wall_per_image"])
            runs[name] = SavedRun(times, references, bool(load["reliable"]))
            conditions |= {f"{name} {key}": run[key] for key in ("images", "threads")}
    return SavedFile(False, conditions, runs)


def _counts(document: dict[str, Any]) -> SavedFile:
    runs = {}
    for run in document["counts"]:
        counts = {f"{TOTAL} {key}": run[key] for key in COUNTERS}
        for stage, own in run["stages"].items():
            counts |= {f"{stage} {key}": own[key] for key in COUNTERS if key in own}
        if not all(0 <= count < math.inf for count in counts.values()):
            raise ValueError("a count is negative or not finite")
        figures = {name: Summary(1, count, 0) for name, count in counts.items()}
        runs[f"{run['variant']}, {run['job']}, N={run['neurons']}"] = SavedRun(figures, {})
    return SavedFile(True, dict(document.get("workload", {})), runs)


def _summary(stored: dict[str, Any]) -> Summary:
    summary = Summary(int(stored["samples"]), float(stored["median"]), float(stored["spread"]))
    if not (
        summary.samples > 0 and 1e-15 < summary.median < 1e9 and 0 <= summary.spread < math.inf
    ):
        raise ValueError(f"no timing gives {summary}")
    return summary
