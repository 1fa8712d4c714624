"""The one place where recordings become rows for an engine, a bounded number at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from topspark.backends.protocol import NO_TRACE, Engine, Responses, Trace
from topspark.data import Recordings
from topspark.data.arrays import Array
from topspark.errors import TopSparkError
from topspark.limits import require_memory
from topspark.model import Network
from topspark.model.network import row_depth
from topspark.model.parameters import Parameters
from topspark.model.readout import Readout

Load = TypeVar("Load", bound=Callable[..., Engine])

_BYTES_AT_ONCE = 2**26


def takes_recordings(load: Load) -> Load:
    """For `Backend.load`. Networks that draw their own input spikes get the bare engine."""

    @wraps(load)
    def loading(backend: Any, networks: Sequence[Network]) -> Engine:
        if all(network.parameters.spacing != "given" for network in networks):
            return load(backend, networks)
        if len({row_depth(network.parameters) for network in networks}) > 1:
            raise TopSparkError("Networks that take rows of other lengths cannot run together.")
        return cast(Engine, _BinningEngine(load(backend, networks), networks))

    return cast(Load, loading)


def rows_for(images: Any, p: Parameters, most_bytes: int) -> Array:
    """Images as they are, or the first recordings as rows, for work that repeats them."""
    if not isinstance(images, Recordings):
        return images
    return images[: max(1, most_bytes // (images.shape[1] * row_depth(p)))].rows(p.timesteps)


class _BinningEngine:
    """Takes `Recordings` as well as rows, and lets no kernel read past the end of a row."""

    def __init__(self, engine: Engine, networks: Sequence[Network]) -> None:
        self._engine, self._first = engine, networks[0]
        self._parameters = [network.parameters for network in networks]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def train(
        self, images: Any, orders: Array, first_presentation: int, trace: Trace = NO_TRACE
    ) -> None:
        if not isinstance(images, Recordings):
            return self._engine.train(self._rows(images), orders, first_presentation, trace)
        if len({p.timesteps for p in self._parameters}) > 1:
            raise TopSparkError("Networks of different T cannot learn from recordings together.")
        for part, own in self._parts(images, orders.shape[1], trace, len(orders)):
            shown, order = np.unique(orders[:, part], return_inverse=True)
            rows, first = self._rows(images[shown]), first_presentation + part.start
            self._engine.train(rows, order.reshape(orders[:, part].shape), first, own)

    def label(self, images: Any, labels: Array, classes: int) -> Array:
        parts = (part for part, _ in self._parts(images, len(images), NO_TRACE))
        totals = (self._engine.label(self._rows(images[p]), labels[p], classes) for p in parts)
        return sum(totals, next(totals))

    def infer(self, images: Any, readout: Readout | None, trace: Trace = NO_TRACE) -> Responses:
        answers = [
            self._engine.infer(self._rows(images[part]), readout, own)
            for part, own in self._parts(images, len(images), trace)
        ]
        return Responses.joined(answers)

    def retune(self, parameters: Parameters, thetas: Array) -> None:
        self._engine.retune(parameters, thetas)
        self._parameters[0] = parameters

    def _parts(
        self, images: Any, count: int, trace: Trace, rows_each: int = 1
    ) -> Iterator[tuple[slice, Trace]]:
        """Stretches of a call, each with its share of the trace. An empty call has one."""
        size, groups = max(1, count), self._first.group_count
        if isinstance(images, Recordings):
            each = rows_each * images.shape[1] * row_depth(self._parameters[0])
            if not (size := _BYTES_AT_ONCE // each):
                require_memory(2 * each, "One binned recording", "Use fewer --timesteps.")
        for start in range(0, max(1, count), size := max(1, size)):
            yield slice(start, start + size), trace.of_images(start, start + size, groups)

    def _rows(self, images: Any) -> Array:
        p, (_, weights, _, fields) = self._parameters[0], self._first
        rows = images.rows(p.timesteps) if isinstance(images, Recordings) else images
        inputs, rest = divmod(rows.shape[1], row_depth(p))
        if rest or (inputs != weights.shape[1] if fields is None else inputs <= fields.max()):
            raise TopSparkError(
                f"Spacing given needs the spikes of {p.timesteps} steps, which rows of "
                f"{rows.shape[1]:,} bytes do not hold. Give spike trains or events."
            )
        return rows
