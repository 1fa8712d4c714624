"""How a long job tells its caller how far it has come."""

from collections.abc import Callable

# Called with the stage's name, the images done, and the images in all.
Progress = Callable[[str, int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    pass
