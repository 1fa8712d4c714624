"""A sweep's folder: the runs that were asked for, and a file for each finished computation."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from topspark.errors import TopSparkError
from topspark.files import Kind, replacing, resolved
from topspark.sweep.plan import Run

FORMAT_VERSION = 2
OUTDATED = "runs/outdated"
PHASES = ("train", "infer")
_INDEX = Kind.starting("a sweep's list of runs", rb'\{"format_version": \d+, "paper": ')
# Named by its key, which no file of the user's is, so even a damaged one is ours.
_OUTCOME = Kind("a sweep's run", lambda path: True)
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError)


class CostPerImage(NamedTuple):
    """By phase."""

    seconds: dict[str, float]
    joules: dict[str, float | None]
    energy_source: str


@dataclass(frozen=True)
class Outcome:
    error: str | None = None
    accuracy: float | None = None
    validation_accuracy: float | None = None
    silent_fraction: float | None = None
    dead_fraction: float | None = None
    mean_steps: float | None = None
    state_sha256: str | None = None
    operations: dict[str, float] = field(default_factory=dict)  # Per image, by phase.
    timings: dict[str, CostPerImage] = field(default_factory=dict)  # By hardware.
    probe: str | None = None  # See probe.py. Format 1 had none.
    # Nor had it these. Its weights had all their bits, so their operations stand for energy too.
    modelled_energy: dict[str, float] = field(default_factory=dict)
    footprint_bytes: int | None = None


class StoredRun(NamedTuple):
    run: Run
    outcome: Outcome


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = resolved(folder)
        self._index = self.folder / "sweep.json"
        if self.folder.exists() and not self.folder.is_dir():
            raise TopSparkError(f"{self.folder} is a file, and a sweep needs a folder.")

    def add(self, runs: Sequence[Run], *, paper: bool = False) -> None:
        """List these runs beside the earlier ones, less those whose data has since changed."""
        earlier, was_paper = self._listed() if self._index.exists() else ([], False)
        data = {(run.dataset, run.data) for run in runs}
        reloaded = {(run.dataset, run.parameters["seed"]) for run in runs}
        current = [
            run
            for run in earlier
            if (run.dataset, run.data) in data
            or (run.dataset, run.parameters["seed"]) not in reloaded
        ]
        merged = {(run.setting(), run.parameters["seed"]): run for run in (*current, *runs)}
        (self.folder / "runs").mkdir(parents=True, exist_ok=True)
        listed = [asdict(run) for run in merged.values()]
        _write(self._index, _INDEX, {"paper": paper or was_paper, "runs": listed})

    def is_paper(self) -> bool:
        return self._index.exists() and self._listed()[1]

    def stored_runs(self) -> list[StoredRun]:
        """The listed runs that have ended, well or not."""
        return [
            StoredRun(run, found) for run in self._listed()[0] if (found := self.outcome(run.key))
        ]

    def outcome(self, key: str) -> Outcome | None:
        """None if it is missing or damaged: either way, a sweep computes it again."""
        try:
            stored = _read(self._path(key, ".json"))
            timings = {
                name: CostPerImage(**timing) for name, timing in stored.pop("timings").items()
            }
            return Outcome(**stored, timings=timings)
        except TopSparkError:
            raise
        except (FileNotFoundError, *_DAMAGE):
            return None

    def put(self, key: str, outcome: Outcome) -> None:
        timings = {where: cost._asdict() for where, cost in outcome.timings.items()}
        _write(self._path(key, ".json"), _OUTCOME, asdict(outcome) | {"timings": timings})

    def retire(self, key: str) -> None:
        """Move a run out of the reports, and lose nothing."""
        (self.folder / OUTDATED).mkdir(exist_ok=True)
        for path in filter(Path.exists, (self.model_path(key), self._path(key, ".json"))):
            path.replace(self.folder / OUTDATED / path.name)

    def model_path(self, key: str) -> Path:
        """Where a trained model waits for its turn to be timed."""
        return self._path(key, ".safetensors")

    def _path(self, key: str, suffix: str) -> Path:
        return self.folder / "runs" / f"{key}{suffix}"

    def _listed(self) -> tuple[list[Run], bool]:
        if not self._index.is_file():
            raise TopSparkError(f"{self.folder} holds no sweep. `topspark sweep --out` makes one.")
        try:
            stored = _read(self._index)
            return [Run(**run) for run in stored["runs"]], stored["paper"]
        except TopSparkError:
            raise
        except _DAMAGE as error:
            raise TopSparkError(
                f"{self._index} is damaged, or not a sweep's ({error}). Move it away and repeat "
                "the sweep: finished runs are kept."
            ) from error


def _write(path: Path, kind: Kind, content: dict[str, Any]) -> None:
    with replacing(path, kind) as scratch:
        scratch.write_text(json.dumps({"format_version": FORMAT_VERSION} | content), "utf-8")


def _read(path: Path) -> dict[str, Any]:
    stored = json.loads(path.read_bytes())
    if (version := stored.pop("format_version")) > FORMAT_VERSION:
        raise TopSparkError(
            f"{path} has the newer format {version}; this TopSpark reads up to {FORMAT_VERSION}. "
            "Upgrade TopSpark."
        )
    return stored
