"""What the user asks of `bench`. docs/bench.md explains each option."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from topspark.data import Dataset
from topspark.model.parameters import Parameters
from topspark.model.presets import default_preset, preset_parameters

FULL_GRID: dict[str, list[Any]] = {
    "dataset": ["mnist", "fashion-mnist"],
    "neurons": [100, 400, 1600, 6400],
    "timesteps": [10, 30, 350],
}


@dataclass(frozen=True)
class BenchOptions:
    """An empty list means all that there are here."""

    backends: Sequence[str] = ()
    variants: Sequence[str] = ()
    threads: Sequence[int] = ()
    modes: Sequence[str] = ()
    peers: Sequence[str] = ()  # Or `none`.
    peers_dir: Path = Path(".peers")
    early_exit: bool = False
    networks: int | None = None
    seconds: float = 1.0
    windows: int = 3


class BenchCase(NamedTuple):
    dataset: Dataset
    preset: str
    parameters: Parameters


def cases(
    dataset: Dataset,
    presets: Sequence[str] = (),
    neurons: Sequence[int] = (),
    timesteps: Sequence[int] = (),
    settings: dict[str, Any] | None = None,
) -> Iterator[BenchCase]:
    """Every combination. An empty list leaves the choice to the preset."""
    for preset, n, t in product(
        presets or [default_preset(dataset)], neurons or [0], timesteps or [0]
    ):
        size = {name: value for name, value in (("neurons", n), ("timesteps", t)) if value}
        yield BenchCase(
            dataset, preset, preset_parameters(dataset, preset, **size | (settings or {}))
        )
