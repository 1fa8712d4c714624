"""One pass over some images on a device: what every CUDA variant is given, and can ask."""

from typing import Any, NamedTuple

from topspark.backends.devices import Device
from topspark.backends.launch import Launch
from topspark.kernels.arithmetic import round_up
from topspark.kernels.cuda.groups import decide
from topspark.kernels.cuda.layout import Networks, Work
from topspark.kernels.cuda.persistent import SHARED_BYTES
from topspark.kernels.formulas import LearningRule
from topspark.profiling.timer import Timer

MAX_GRID_LANES = 65_535
_BLOCKS_PER_MULTIPROCESSOR = 32


class Tuning(NamedTuple):
    """Launch settings. None changes a result; each has a default that suits the job."""

    lanes: int | None = None  # Images in flight in inference.
    threads: int | None = None  # Per block, in whole warps.
    shared_bytes: int = SHARED_BYTES
    batch: int | None = None  # Images whose sums `warp` forms ahead in training.


class Pass(NamedTuple):
    device: Device
    timer: Timer
    tuning: Tuning
    learning: bool
    rule: LearningRule
    timesteps: int  # The longest among the networks.
    networks: Networks
    work: Work
    answers: Any  # In inference, int32 (images, 3). With one group, it is the tally's own.
    kept: dict[str, Any]  # What a variant has worked out from the networks, until they change.

    @property
    def items(self) -> int:
        return self.work.orders.shape[1] if self.learning else len(self.work.images)

    def threads(self, wanted: int) -> int:
        warp = self.device.warp
        return self.tuning.threads or min(round_up(wanted, warp), self.device.max_threads)

    def lanes(self, bytes_each: int) -> int:
        """In inference, a whole number of images' groups, so that each lane keeps its group."""
        if self.learning:
            return len(self.networks.weights)
        groups = int(self.work.groups)
        filling = self.device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        wanted = groups * self.tuning.lanes if self.tuning.lanes else filling
        if bytes_each:
            wanted = min(wanted, self.device.free_bytes() // 2 // bytes_each)
        return groups * max(1, min(wanted, self.items, MAX_GRID_LANES) // groups)

    def launch(self, launch: Launch) -> None:
        """With no images, only compile."""
        start = self.device.bind(launch)
        if self.items:
            with self.timer.span(launch.name):
                start()

    def combine_groups(self) -> None:
        if not self.learning and self.work.groups > 1:
            self.decide()

    def decide(self) -> None:
        """From each group's scores, spikes and steps to each image's answer."""
        work, images, threads = self.work, len(self.answers), self.threads(128)
        scores, parts = (
            array.reshape(images, int(work.groups), array.shape[1])
            for array in (work.scores, work.tally.answers)
        )
        arguments = (scores, parts, work.tally.divisors, self.answers)
        self.launch(Launch(decide, (-(-images // threads), 1), threads, arguments))
