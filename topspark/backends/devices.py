"""What the CUDA kernels' host code needs of the thing that runs them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from topspark.backends.launch import Launch
from topspark.data.arrays import Array
from topspark.profiling.timer import NoTimer, Timer


class Device(ABC):
    """A GPU, the emulator or Numba's simulator. The defaults suit the last two."""

    backend_name = "cuda"
    why_untimed: str | None = None
    bus_id: str | None = None
    card_name: str | None = None
    xp: Any  # Makes arrays on the device, as `cupy` does: `empty`, `zeros` and `asarray`.
    multiprocessors = 132  # An H100's, so that launches have the shape that they have there.
    warp = 32
    max_threads = 512  # In a block, for a kernel that does not state its own bound.
    _captured: list[Callable[[], None]] | None = None

    def new_timer(self) -> Timer:
        return NoTimer()

    def free_bytes(self) -> int:
        return 2**30

    @contextmanager
    def working(self) -> Iterator[None]:
        """Copies and launches go inside this block, and have ended when it does."""
        yield

    def wait(self) -> None:  # noqa: B027 (only a GPU works while the host goes on)
        """Return when all that was queued has ended."""

    def write(self, target: Any, values: Array) -> None:
        target.set(values)

    def upload_ahead(self, values: Any) -> Any:
        """Copy beside the kernels already queued. Keep the result until `wait` has returned."""
        return self.xp.asarray(values, order="C")

    @abstractmethod
    def starter(self, launch: Launch) -> Callable[..., None]:
        """Compile, and return a function of the leading arguments that launches the kernel."""

    def bind(self, launch: Launch) -> Callable[..., None]:
        """As `starter`, but a launch inside `capture` is recorded."""
        start = self.starter(launch)

        def run(*leading: Any) -> None:
            if self._captured is None:
                start(*leading)
            else:
                self._captured.append(partial(start, *leading))

        return run

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        """Record launches without running them, and return a function that replays them."""
        captured: list[Callable[[], None]] = []
        self._captured = captured
        try:
            launches()
        finally:
            self._captured = None

        def replay() -> None:
            for launch in captured:
                launch()

        return replay
