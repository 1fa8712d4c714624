"""Threads that help one network learn, by guessing the winners of images that are yet to come."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from topspark.backends.availability import usable_cores
from topspark.data.arrays import Array
from topspark.kernels.cpu.guesses import NO_GUESS
from topspark.kernels.cpu.memory import aligned_zeros
from topspark.kernels.cpu.tasks import GUESS, UNUSED, kernel_for
from topspark.kernels.cpu.workspace import (
    Net,
    Request,
    Settings,
    Workspace,
    new_request,
    new_workspace,
)

STEPS_AT_ONCE = 2**20  # In one request. Each takes 8 bytes.
# Guesses pay where most neurons take no part in checking one, and in a call that lasts.
_FEWEST_NEURONS, _FEWEST_IMAGE_UPDATES, _FEWEST_CALL_UPDATES = 256, 40_000, 10_000_000
_MOST_HELPERS = 3  # With more, the checks alone keep the learning thread busy.
_SHORTEST_NAP, _LONGEST_NAP = 0.002, 0.032


class Helpers:
    def __init__(self, threads: int, submit: Callable[..., Any]) -> None:
        self._count, self._submit = min(threads - 1, usable_cores() - 1, _MOST_HELPERS), submit
        self._spaces: list[Workspace] = []

    def useful(self, neurons: int, timesteps: int, images: int) -> int:
        return self._count * (
            neurons >= _FEWEST_NEURONS
            and neurons * timesteps >= _FEWEST_IMAGE_UPDATES
            and neurons * timesteps * images >= _FEWEST_CALL_UPDATES
        )

    @contextmanager
    def guessing(
        self, c: Settings, net: Net, images: Array, order: Array, first_presentation: int
    ) -> Iterator[Request]:
        """Give the request by which to learn. A helper that comes late finds it over."""
        count = len(order)
        request = new_request(
            learns=1,
            history=np.empty((count, c.timesteps), np.int32),
            helpers=self._count,
            progress=aligned_zeros(np.int64, 1),
            guesses=np.empty((count, c.timesteps), np.int32),
            guessed_at=np.full(count, NO_GUESS, np.int64),
        )
        thetas = net.thetas.copy()

        def guess_ahead(helper: int) -> None:
            try:
                space = self._spaces.pop()
            except IndexError:
                space = new_workspace(net.neurons, net.inputs, 0, timed=False)
            space.settled_thetas[: len(thetas)] = thetas
            tables = c.table, net.table, request.table, space.table
            given = (*tables, GUESS, images, images.shape[1], order, UNUSED)
            run, seen, nap = kernel_for(c.form), 0, _SHORTEST_NAP
            while (seen := run.call(*given, seen, count, first_presentation, helper)) < count:
                time.sleep(nap)  # The learning thread has no core, so let it have this one.
                nap = min(2 * nap, _LONGEST_NAP)
            self._spaces.append(space)

        try:
            for helper in range(self._count):
                self._submit(guess_ahead, helper)
            yield request
        finally:
            request.progress[0] = count
