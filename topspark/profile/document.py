"""profile.json: written from a profile, and read back, with checks, to be compared."""

import json
import math
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from topspark.errors import TopSparkError
from topspark.profiling.noise import Summary

if TYPE_CHECKING:
    from topspark.profile.session import Profile

FILE_NAME = "profile.json"
FORMAT = "topspark-profile"
SCHEMA_VERSION = 1
WALL = "(wall time)"
_LARGEST_BYTES = 2**24


@dataclass(frozen=True)
class Saved:
    conditions: dict[str, Any]  # What should be equal for a comparison to be about the code.
    times: dict[str, dict[str, Summary]]  # Seconds per image, by run and kernel.


def to_json(profile: "Profile", machine: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    workload = profile.workload
    return {
        "format": FORMAT,
        "schema_version": SCHEMA_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **machine,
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


def read_profile(path: Path) -> Saved:
    """`path` is a profile.json, or the folder that holds it."""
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
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise TopSparkError(f"{path} is JSON, but not a TopSpark profile. {way_out}")
    if (version := document.get("schema_version")) != SCHEMA_VERSION:
        raise TopSparkError(
            f"{path} has schema version {version!r:.20}, and this TopSpark reads {SCHEMA_VERSION}. "
            "Compare it with the TopSpark that wrote it, or profile again."
        )
    try:
        saved = _parsed(document)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise TopSparkError(f"{path} is damaged: {cause}. {way_out}") from None
    if not saved.times:
        raise TopSparkError(
            f"{path} holds no times; the simulator gives none. Profile on hardware."
        )
    return saved


def _parsed(document: dict[str, Any]) -> Saved:
    hardware = document["hardware"]
    conditions = {**document["workload"], "cpu": hardware["cpu"], "gpu": hardware["gpu"]}
    times = {}
    for run in document["runs"]:
        if run["wall_per_image"] is not None:
            name = str(run["name"])
            times[name] = {str(k["name"]): _summary(k["per_image"]) for k in run["kernels"]}
            times[name][WALL] = _summary(run["wall_per_image"])
            conditions |= {f"{name} {key}": run[key] for key in ("images", "threads")}
    return Saved(conditions, times)


def _summary(stored: dict[str, Any]) -> Summary:
    summary = Summary(int(stored["samples"]), float(stored["median"]), float(stored["spread"]))
    if not (
        summary.samples > 0 and 1e-15 < summary.median < 1e9 and 0 <= summary.spread < math.inf
    ):
        raise ValueError(f"no timing gives {summary}")
    return summary
