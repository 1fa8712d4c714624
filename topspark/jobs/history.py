"""A learning curve as data, and the file that keeps it beside its model."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from topspark.files import Kind, replacing, resolved
from topspark.model import Model

FORMAT_VERSION = 1
HISTORY = Kind.starting("a TopSpark learning curve", rb'\{\s*"format": "topspark-history"')


@dataclass(frozen=True)
class HistoryPoint:
    """How the network did on the validation images, after so many presentations."""

    presented: int
    accuracy: float
    silent_fraction: float
    dead_fraction: float


def history_path(model_path: str | Path) -> Path:
    """A file of its own, so that a model's file is the same with a curve and without."""
    path = resolved(model_path)
    return path.with_name(f"{path.name}.history.json")


def save_history(history: Sequence[HistoryPoint], model: Model, model_path: str | Path) -> None:
    content = {
        "format": "topspark-history",
        "format_version": FORMAT_VERSION,
        "state_sha256": model.state_sha256(),
        "history": [asdict(point) for point in history],
    }
    with replacing(history_path(model_path), HISTORY) as scratch:
        scratch.write_text(json.dumps(content, indent=2) + "\n")


def load_history(model_path: str | Path, model: Model) -> list[HistoryPoint]:
    """The curve that led to `model`. One that is missing, damaged or another model's is empty."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(history_path(model_path).read_bytes())
        is_known = stored["format_version"] == FORMAT_VERSION
        if is_known and stored["state_sha256"] == model.state_sha256():
            points = [{k: float(v) for k, v in dict(one).items()} for one in stored["history"]]
            return [HistoryPoint(int(point.pop("presented")), **point) for point in points]
    return []
