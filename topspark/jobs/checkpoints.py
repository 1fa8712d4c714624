"""Keeping unfinished training on disk, and going on from it."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from topspark.data import Dataset, load_dataset
from topspark.errors import TopSparkError
from topspark.files import is_stream, require_writable, resolved
from topspark.model import Model
from topspark.model.file import MODEL, checkpoint_path, load_model, save_model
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
        for path in filter(None, (out, self._path)):
            require_writable(path, MODEL)

    def __enter__(self) -> None:
        self._lap_start = self._saved_at = time.perf_counter()

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is KeyboardInterrupt:
            self._save()
        elif failure is None and self._out:
            save_model(self._simulator.model, self._out)
            # Any work that waited beside the file is now older than it.
            if self._path and (stale := checkpoint_path(self._out)).is_file():
                with suppress(OSError):
                    if MODEL.recognises(stale):
                        stale.unlink()

    def progress(self, stage: str, done: int, total: int) -> None:
        if (now := time.perf_counter()) - self._saved_at >= self._every:
            self._save()
            self._saved_at = time.perf_counter()
            self._lap_start += self._saved_at - now
        self._progress(stage, done, total)

    def lap(self) -> float:
        """Seconds since the last lap, less those spent on saving."""
        start, self._lap_start = self._lap_start, time.perf_counter()
        return self._lap_start - start

    def _save(self) -> None:
        if self._path and self._simulator.presented != self._saved_presented:
            unfinished = replace(self._simulator.model, statistics=None, exit_lead=None)
            save_model(unfinished, self._path)
            self._saved_presented = unfinished.presented


def resume(
    path: str | Path,
    dataset: Dataset | str | Path | None = None,
    *,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    validation_size: int | None = None,
    **reading: Any,
) -> tuple[Model, Dataset]:
    """The newest work that was saved for `path`, and its data, ready for `train`.

    `settings` may give a new `presentations`. Any other setting must be the model's own.
    `reading` is passed to `load_dataset`.
    """
    notes, settings = [], dict(settings or {})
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
        dataset = dataset.without_validation(size)[0]

    asked = saved.changed(**settings)
    if preset:
        kept = ("neurons", "rule", "seed", "timesteps", "presentations")
        asked = preset_parameters(
            dataset, preset, **{k: getattr(saved, k) for k in kept} | settings
        )
    for name, value in asdict(saved).items():
        if name != "presentations" and getattr(asked, name) != value:
            raise TopSparkError(
                f"{path} was trained with {name}={value}, not {getattr(asked, name)}. "
                "With --resume, only --presentations can change."
            )
    if "presentations" in settings and asked.presentations < model.presented:
        raise TopSparkError(f"{path} has had {model.presented:,} presentations. Ask for more.")
    return replace(model, parameters=asked), replace(dataset, notes=(*dataset.notes, *notes))
