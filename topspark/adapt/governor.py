"""Picks T, image by image or batch by batch, to keep a deadline or a budget."""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Mapping

from topspark.errors import TopSparkError

# A deadline is kept if no more than this share of images is late. The governor aims lower.
MOST_LATE = 0.05
_LATE_AIM = 0.035
# Stalls that even the cheapest T suffers are not paid for in accuracy.
_LATE_BEYOND_CHEAPEST = 0.02
# Delays are rare and need many records. A slowdown shows in a few.
_RECENT_RECORDS, _LATEST_RECORDS = 500, 25
# Under a budget, costs are averaged over about this share of the stream.
_HORIZON = 0.02


class Governor:
    """Call `choose`, run some images at that T, and `record` what they cost.

    `accuracies` and `costs` (per image) give what to expect of each T. Costs may be in any unit,
    and need only be right in proportion: their level is learned from the records. Give either a
    `deadline` for each image, or a `budget` for so many `images`. Both can be changed at any time.
    """

    def __init__(
        self,
        accuracies: Mapping[int, float],
        costs: Mapping[int, float],
        *,
        deadline: float | None = None,
        budget: float | None = None,
        images: int | None = None,
    ) -> None:
        if not costs or accuracies.keys() != costs.keys():
            raise TopSparkError("Give an accuracy and a cost for each T, and at least one T.")
        if (deadline is None) == (budget is None) or (budget is not None and not images):
            raise TopSparkError("Give either a deadline, or a budget and the number of images.")
        limits = [limit for limit in (deadline, budget) if limit is not None]
        if not all(value > 0 for value in limits) or not all(
            0 < cost < math.inf for cost in costs.values()
        ):
            raise TopSparkError("Costs, deadlines and budgets must be positive numbers.")
        self.deadline, self.budget = deadline, budget
        self.spent = 0.0
        self._images, self._done = images or 0, 0
        self._costs = dict(costs)
        self._level = 1.0  # Measured over stated cost.
        self._recent: deque[tuple[float, float]] = deque(maxlen=_RECENT_RECORDS)
        self._ladder = _worthwhile(accuracies, costs, mixing=budget is not None)

    @property
    def allowance(self) -> float:
        """What the next image may cost."""
        if self.budget is None:
            return self.deadline or 0.0
        return (self.budget - self.spent) / max(1, self._images - self._done)

    @property
    def feasible(self) -> bool:
        """Whether the cheapest T keeps the limit. If not, `choose` gives that T all the same."""
        return self._typical_level() * self._costs[self._ladder[0]] <= self.allowance

    def choose(self) -> int:
        """The most accurate T within the allowance.

        What that leaves of a budget raises later allowances, until the next T fits. The stream
        thus mixes two neighbouring T, ends on its budget, and has savings if the budget is cut.
        """
        level = self._typical_level()
        slack = {t: self.allowance - level * self._costs[t] for t in self._ladder}
        fitting = [t for t in self._ladder if slack[t] >= 0]
        if self.budget is None and self._recent:
            # A delay, such as a cold cache, is taken to be as long at any T.
            delays = [measured - level * stated for measured, stated in self._recent]
            late = {t: sum(delay > slack[t] for delay in delays) / len(delays) for t in slack}
            most = max(_LATE_AIM, late[self._ladder[0]] + _LATE_BEYOND_CHEAPEST)
            fitting = [t for t in fitting if late[t] <= most]
        return fitting[-1] if fitting else self._ladder[0]

    def record(self, timesteps: int, cost: float, images: int = 1) -> None:
        """So many images at this T cost this much in all."""
        if timesteps not in self._costs or images < 1 or not 0 <= cost < math.inf:
            raise TopSparkError("Record a T that has a cost, 1 image or more, and a finite cost.")
        level = cost / images / self._costs[timesteps]
        self._level += (level - self._level) * images / max(images, _HORIZON * self._images)
        self._recent.append((cost / images, self._costs[timesteps]))
        self.spent += cost
        self._done += images

    def _typical_level(self) -> float:
        """A budget pays for stalls, so it takes the mean. A deadline takes the median."""
        if self.budget is None and self._recent:
            latest = itertools.islice(reversed(self._recent), _LATEST_RECORDS)
            return statistics.median(measured / stated for measured, stated in latest)
        return self._level


def _worthwhile(
    accuracies: Mapping[int, float], costs: Mapping[int, float], *, mixing: bool
) -> list[int]:
    """By rising cost, each T that beats all cheaper ones and, if `mixing`, any mix of two."""

    def gain(cheap: int, dear: int) -> float:
        return (accuracies[dear] - accuracies[cheap]) / (costs[dear] - costs[cheap])

    ladder: list[int] = []
    for t in sorted(costs, key=lambda t: (costs[t], -accuracies[t])):
        if ladder and accuracies[t] <= accuracies[ladder[-1]]:
            continue
        while mixing and len(ladder) > 1 and gain(*ladder[-2:]) < gain(ladder[-1], t):
            ladder.pop()
        ladder.append(t)
    return ladder
