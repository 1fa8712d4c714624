"""Threads that help one network learn, by guessing the winners of images that are yet to come."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import numpy as np

from topspark.backends.availability import usable_cores
from topspark.data.arrays import Array
from topspark.kernels.cpu.guesses import DRAFTS, NO_GUESS
from topspark.kernels.cpu.memory import Series, aligned_zeros
from topspark.kernels.cpu.network import Net, blank_net
from topspark.kernels.cpu.request import Request, new_request
from topspark.kernels.cpu.settings import Settings
from topspark.kernels.cpu.tasks import GUESS, UNUSED, kernel_for
from topspark.kernels.cpu.workspace import JURY_SEATS, Workspace, new_draft, new_workspace

STEPS_AT_ONCE = 2**20  # In one request. Each takes 4 bytes.
# Guesses pay where most neurons take no part in checking one, and in a call that lasts.
_FEWEST_NEURONS, _FEWEST_IMAGE_UPDATES, _FEWEST_CALL_UPDATES = 256, 40_000, 10_000_000
_MOST_HELPERS = 3  # With more, the checks alone keep the learning thread busy.
_SHORTEST_NAP, _LONGEST_NAP = 0.002, 0.032


class Helpers:
    def __init__(self, threads: int, submit: Callable[..., Any]) -> None:
        self._count, self._submit = min(threads - 1, usable_cores() - 1, _MOST_HELPERS), submit
        self._drafts: dict[int, Series[Workspace]] = {}  # The last request's, by its timesteps.
        self._busy: list[Future[None]] = []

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
        request = self.request(c, net, len(order))

        def keep_guessing(helper: int) -> None:
            work, seen, nap = (c, net, request, images, order, first_presentation), 0, _SHORTEST_NAP
            while (seen := guess_ahead(*work, helper, request.progress[0], seen)) < len(order):
                time.sleep(nap)  # The learning thread has no core, so let it have this one.
                nap = min(2 * nap, _LONGEST_NAP)

        try:
            for helper in range(self._count):
                self._busy.append(self._submit(keep_guessing, helper))
            yield request
        finally:
            request.progress[0] = len(order)

    def request(self, c: Settings, net: Net, images: int) -> Request:
        steps = int(c.timesteps)
        if steps not in self._drafts or not all(helper.done() for helper in self._busy):
            own = [
                new_workspace(net.neurons, net.inputs, 0, timed=False) for _ in range(self._count)
            ]
            self._drafts = {
                steps: Series(new_draft(own[k % len(own)], steps) for k in range(DRAFTS))
            }
        self._busy = []
        for draft in self._drafts[steps].items[: self._count]:
            draft.settled_thetas[: len(net.thetas)] = net.thetas
        return new_request(
            learns=1,
            helpers=self._count,
            progress=aligned_zeros(np.int64, 1),
            history=np.empty((images, steps + 1), np.int32),
            drafts=self._drafts[steps],
            jury=blank_net(JURY_SEATS, net.inputs, net.group, net.groups, net.field),
            guessed_at=np.full(images, NO_GUESS, np.int64),
        )


def guess_ahead(
    c: Settings,
    net: Net,
    request: Request,
    images: Array,
    order: Array,
    first_presentation: int,
    helper: int,
    found: int,
    seen: int,
) -> int:
    tables = c.table, net.table, request.table, UNUSED
    work = images, images.shape[1], order, UNUSED, seen, len(order), first_presentation
    return kernel_for(c.form).call(*tables, GUESS, *work, helper, found)
