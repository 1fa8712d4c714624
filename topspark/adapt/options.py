"""What the user asks of `adapt`. docs/runtime.md explains each option."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from topspark.errors import TopSparkError
from topspark.report.limit import Limit


@dataclass(frozen=True)
class AdaptOptions:
    deadline: Limit | None = None  # Seconds for each image.
    energy_budget: Limit | None = None  # Joules for the stream.
    cut_to: float = 1.0
    cut_at: float = 0.5
    timesteps: Sequence[int | str] = ()
    images: int | None = None
    early_exit: bool = False
    learn: bool = False
    labelled_every: int = 10  # The learner sees the label of one image in so many.
    watts: float | None = None
    data_dir: Path | None = None
    label_column: str | None = None
    invert: str | None = None

    def __post_init__(self) -> None:
        limits = bool(self.deadline) + bool(self.energy_budget)
        if limits == 2 or not (limits or self.learn):
            raise TopSparkError(
                "Give either --deadline or --energy-budget, or --learn with no limit."
            )
        if not 0 < self.cut_to <= 1 or not 0 < self.cut_at < 1:
            raise TopSparkError("--cut-to and --cut-at are shares between 0 and 1, such as 0.5.")
        if self.watts is not None and not self.watts > 0:
            raise TopSparkError("--watts must be a positive number.")
