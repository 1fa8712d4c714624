"""Validating copies of a network while it learns, so that the network itself is not touched."""

from numbers import Integral

import numpy as np

from topspark.backends.compute import Compute
from topspark.data import Dataset, Split
from topspark.errors import TopSparkError
from topspark.jobs.history import HistoryPoint
from topspark.kernels.arithmetic import round_up
from topspark.model import Model
from topspark.simulator import Simulator

_MOST_POINTS = 1000


def curve_stops(model: Model, every: int) -> list[int]:
    """The start, each multiple of `every`, and the end."""
    if not isinstance(every, Integral) or every < 1:
        raise TopSparkError(f"evaluate_every must be a whole number of at least 1, not {every!r}.")
    first, last = model.presented, max(model.presented, model.parameters.presentations)
    if (last - first) / every > _MOST_POINTS:
        raise TopSparkError(
            f"A learning curve has at most {_MOST_POINTS:,} points. "
            f"Give --evaluate-every {-(-(last - first) // _MOST_POINTS)} or more."
        )
    return sorted({first, *range(round_up(first, every), last, every), last})


class Validator:
    def __init__(
        self, dataset: Dataset, validation: Split | None, label_size: int | None, compute: Compute
    ) -> None:
        self.notes: list[str] = []
        if validation is None:
            # Keeping them from the network too would give another model than without a curve.
            dataset, validation = dataset.without_validation()
            self.notes.append(
                f"The learning curve is on {len(validation):,} training images. They label no "
                "neuron for it, but the network learns from them. --validation-size leaves "
                "images out of both."
            )
        if validation.labels is None or not len(validation):
            raise TopSparkError("A learning curve needs validation images that have labels.")
        self._labelling, self._validation = dataset.train.sample(label_size), validation
        self._backend = compute.open()  # Its own, so that its kernels are not timed as training.

    def point(self, model: Model) -> HistoryPoint:
        simulator = Simulator(model, self._backend)
        simulator.label(self._labelling)
        responses, statistics = simulator.respond(self._validation), simulator.model.statistics
        assert statistics
        accuracy = self._validation.accuracy(responses.predictions) or 0.0
        silent = float(np.mean(responses.spikes == 0))
        return HistoryPoint(model.presented, accuracy, silent, statistics.dead_fraction())
