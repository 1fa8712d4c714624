"""Keeping unfinished training on disk, and going on from it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from topspark.data import Dataset, Split, load_dataset
from topspark.errors import TopSparkError
from topspark.files import is_stream, require_writable, resolved
from topspark.jobs.history import HISTORY, HistoryPoint, history_path, load_history, save_history
from topspark.model import Model
from topspark.model.file import MODEL, checkpoint_path, load_model, save_model
from topspark.model.parameters import Parameters, checked_value
from topspark.model.presets import preset_parameters
from topspark.progress import Progress
from topspark.simulator import Simulator


class Checkpoints:
    """Saves a block's training now and then, on Ctrl-C, and as a finished model at its end."""

    def __init__(
        self, simulator: Simulator, out: str | Path | None, every: float, progress: Progress
    ) -> None:
        self._simulator, self._out, self._every, self._progress = simulator, out, every, progress
        self._path = checkpoint_path(out) if out and not is_stream(out) else None
        self._saved_presented = simulator.presented
        # Training in stretches sets the simulator's `presentations` to the end of each in turn.
        self._parameters = simulator.model.parameters
        self.history: list[HistoryPoint] = []
        for path in filter(None, (out, self._path)):
            require_writable(path, MODEL)

    def keep_history(self, earlier: Sequence[HistoryPoint]) -> None:
        """From now on, save `history` beside each model."""
        self.history = list(earlier)
        if self._out and self._path:
            for path in (self._out, self._path):
                require_writable(history_path(path), HISTORY)

    def __enter__(self) -> None:
        self._lap_start = self._saved_at = time.perf_counter()

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is KeyboardInterrupt:
            self._save()
        elif failure is None and self._out:
            self._write(self._simulator.model, self._out)
            # Any work that waited beside the file is now older than it.
            if self._path and (stale := checkpoint_path(self._out)).is_file():
                for path, kind in ((stale, MODEL), (history_path(stale), HISTORY)):
                    with suppress(OSError):
                        if kind.recognises(path):
                            path.unlink()

    def progress(self, stage: str, done: int, total: int) -> None:
        if time.perf_counter() - self._saved_at >= self._every:
            with self.untimed():
                self._save()
            self._saved_at = time.perf_counter()
        self._progress(stage, done, total)

    @contextmanager
    def untimed(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._lap_start += time.perf_counter() - start

    def lap(self) -> float:
        """Seconds since the last lap, less those spent on saving or `untimed`."""
        start, self._lap_start = self._lap_start, time.perf_counter()
        return self._lap_start - start

    def _save(self) -> None:
        if self._path and self._simulator.presented != self._saved_presented:
            unfinished = replace(
                self._simulator.model, parameters=self._parameters, statistics=None, exit_lead=None
            )
            self._write(unfinished, self._path)
            self._saved_presented = unfinished.presented

    def _write(self, model: Model, path: str | Path) -> None:
        save_model(model, path)
        if self.history and self._path:
            save_history(self.history, model, path)


class Start(NamedTuple):
    """What `train` begins from."""

    model: Model
    dataset: Dataset
    validation: Split | None = None
    history: Sequence[HistoryPoint] = ()


def resume(
    path: str | Path, dataset: Dataset | str | Path | None = None, **options: Any
) -> tuple[Model, Dataset]:
    """The newest work that was saved for `path`, and its data, ready for `train`.

    `settings` may give a new `presentations`. Any other setting, and any `preset` or
    `validation_size`, must be the model's own. Other options are passed to `load_dataset`.
    """
    return saved_start(path, dataset, **options)[:2]


def saved_start(
    path: str | Path,
    dataset: Dataset | str | Path | None = None,
    *,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    validation_size: int | None = None,
    **reading: Any,
) -> Start:
    notes, settings, validation = [], dict(settings or {}), None
    if (work := checkpoint_path(path)) != resolved(path) and work.exists():
        notes.append(f"Going on from the unfinished {work}. Delete it to go on from {path} itself.")
        path = work
    model = load_model(path)
    own, saved = model.data, model.parameters
    if not isinstance(dataset, Dataset):
        if not dataset and not own.builtin:
            raise TopSparkError(f"{path} learned from {own.name}. Name it again with --dataset.")
        seed = own.hold_out_seed or 0
        dataset = load_dataset(dataset or own.name, seed=seed, like=own, **reading)
    if (size := validation_size or own.validation_size) and not dataset.info.validation_size:
        dataset, validation = dataset.without_validation(size)

    own_values = settings_of(saved)
    # Before they are applied, or another formula would be refused for its constants.
    _require_same(path, own_values, {k: checked_value(k, v) for k, v in settings.items()})
    asked = saved.changed(**settings)
    if preset:
        kept = ("neurons", "rule", "seed", "timesteps", "presentations")
        asked = preset_parameters(
            dataset, preset, **{k: getattr(saved, k) for k in kept} | settings
        )
        _require_same(path, own_values, settings_of(asked))
    if "presentations" in settings and asked.presentations < model.presented:
        raise TopSparkError(f"{path} has had {model.presented:,} presentations. Ask for more.")
    dataset = replace(dataset, notes=(*dataset.notes, *notes))
    return Start(replace(model, parameters=asked), dataset, validation, load_history(path, model))


def settings_of(parameters: Parameters) -> dict[str, Any]:
    """By the names that `--set` takes."""
    values = asdict(parameters)
    constants = values.pop("constants")
    return values | {f"rule.{name}": value for name, value in constants}


def _require_same(path: str | Path, saved: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    def shown(value: Any) -> Any:
        return "the built-in formula" if value == "" else value

    for name, value in asked.items():
        if name != "presentations" and saved.get(name, value) != value:
            raise TopSparkError(
                f"{path} was trained with {name}={shown(saved[name])}, not {shown(value)}. "
                "With --resume, only --presentations can change."
            )
