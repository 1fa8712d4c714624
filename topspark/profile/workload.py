"""The work that `profile` and `bench` repeat: a trained network, learning or answering."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from topspark.backends.binning import rows_for
from topspark.backends.compute import Compute
from topspark.backends.protocol import Backend
from topspark.data import Dataset
from topspark.data.arrays import Array
from topspark.data.shuffle import Shuffle
from topspark.errors import TopSparkError
from topspark.model import Model
from topspark.model.readout import Readout
from topspark.progress import Progress, no_progress
from topspark.simulator import Simulator

_LABEL_IMAGES = 10_000
_POOL_IMAGES, _POOL_BYTES = 60_000, 2**28
_LONGEST_SECONDS = 600


@dataclass(frozen=True)
class Workload:
    model: Model
    dataset: Dataset
    mode: str  # `train` or `infer`.
    early_exit: bool = False
    networks: int = 1  # Copies, with seeds of their own, that train at once.

    def __post_init__(self) -> None:
        if self.early_exit and self.mode == "train":
            raise TopSparkError("--early-exit is for inference. Drop it or --mode train.")
        given, own = self.dataset.info, self.model.data
        if (given.inputs, given.classes) != (own.inputs, own.classes):
            raise TopSparkError(
                f"{given.name} has other inputs or classes than the model. Name data like "
                f"{own.name} with --dataset."
            )

    @cached_property
    def readout(self) -> Readout | None:
        model = self.model
        readout = model.statistics.readout(model.parameters.readout) if model.statistics else None
        if readout and self.early_exit and model.exit_lead is not None:
            return readout._replace(exit_lead=model.exit_lead)
        return readout

    @cached_property
    def samples(self) -> Array:
        """Shuffled, so that any stretch of them is a fair sample."""
        data = self.dataset
        images = (data.test if self.mode == "infer" and len(data.test) else data.train).images
        return images[Shuffle(0, len(images)).between(0, min(len(images), _POOL_IMAGES))]

    @cached_property
    def images(self) -> Array:
        """As the kernels take them, so that binning recordings is not timed."""
        return rows_for(self.samples, self.model.parameters, _POOL_BYTES)


class LoadedWorkload:
    """A workload on a back end. Calling it runs so many images through each network."""

    def __init__(self, workload: Workload, backend: Backend, *, resident: bool = False) -> None:
        """With `resident`, the images wait on the GPU and no call uploads them."""
        network, self._workload = workload.model.network(), workload
        parameters = network.parameters
        seeds = [(parameters.seed + k) % 2**32 for k in range(workload.networks)]
        self.engine = backend.load(
            [network._replace(parameters=parameters.changed(seed=seed)) for seed in seeds]
        )
        self._xp = backend.device.xp if resident and backend.device else np
        self._images = self._xp.asarray(workload.images)
        self._shown = 0

    def __call__(self, count: int) -> None:
        """Each call goes on through the data: a network that relearns a few images goes quiet."""
        total, networks = len(self._images), self._workload.networks
        if self._workload.mode == "infer":
            if count > total:
                self._images = self._xp.tile(self._images, (-(-count // total), 1))
            start = self._shown % (len(self._images) - count + 1)
            self.engine.infer(self._images[start : start + count], self._workload.readout)
        else:
            starts = self._shown + np.arange(networks)[:, None] * (total // networks)
            orders = (starts + np.arange(count)) % total
            self.engine.train(self._images, orders, self._workload.model.presented + self._shown)
        self._shown += count


def trained(
    model: Model, dataset: Dataset, *, early_exit: bool, progress: Progress = no_progress
) -> Model:
    """Finish what training and labelling the model lacks. The CPU gives every back end's bits."""
    simulator = Simulator(model, Compute("cpu"))
    # Labels affect time only through early exit. Otherwise a sample will do.
    labelling = dataset.train if early_exit else dataset.train.spread(_LABEL_IMAGES)
    if model.statistics is None:
        if model.presented < model.parameters.presentations:
            simulator.train(dataset.train, progress)
        simulator.label(labelling)
    if early_exit and model.exit_lead is None:
        simulator.calibrate(labelling)
    return simulator.model


def each_variant(compute: Compute, variants: Sequence[str]) -> list[Backend]:
    """The back end in each of these variants, or alone if it has none."""
    backend = compute.open()
    return [replace(compute, variant=v).open() for v in variants] if backend.device else [backend]


def require_seconds(seconds: float) -> None:
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise TopSparkError(f"--seconds must be above 0 and at most {_LONGEST_SECONDS}.")
