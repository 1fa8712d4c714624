"""A model loaded on a back end: train it, label it, ask it, watch it."""

from dataclasses import replace
from typing import Any

import numpy as np

from topspark.backends.compute import Compute, Job
from topspark.backends.pieces import pieces, uninterrupted
from topspark.backends.protocol import Backend, Engine, Responses, Trace
from topspark.data import DataInfo, Label, Split, class_indices, to_images
from topspark.data.arrays import Array
from topspark.data.shuffle import Shuffle
from topspark.errors import TopSparkError
from topspark.limits import MAX_PRESENTATIONS, require_memory
from topspark.model import Model
from topspark.model.early_exit import calibrated_lead
from topspark.model.readout import ClassStatistics, Readout
from topspark.progress import Progress, no_progress

# A Split, or any NumPy, CuPy or PyTorch array of images on the scale of the training data.
Images = Any


class Simulator:
    """Keeps the network where it runs, so that a call on one image costs microseconds.

    The model passed in is never changed; `model` gives the present state. Use a simulator from
    one thread at a time.
    """

    def __init__(self, model: Model, compute: Compute | Backend | None = None) -> None:
        self._compute = compute or Compute()
        self._backend: Backend | None = None
        self._engine: Engine | None = None
        # The model at the T it last learned at, so that changes of T never compound.
        self._model = model
        self._behind_engine = False
        self._timesteps = model.parameters.timesteps
        self._readout: Readout | None = None

    @property
    def model(self) -> Model:
        return self._synced().at_timesteps(self._timesteps)

    @property
    def data(self) -> DataInfo:
        return self._model.data

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model alone: device memory and threads do not travel."""
        return Simulator, (
            self.model,
            self._compute if isinstance(self._compute, Compute) else None,
        )

    @property
    def backend(self) -> Backend:
        """The back end in use. `auto` chooses at the first job, or at `prepare`."""
        if self._backend is None:
            self._backend = self._open(None)
        return self._backend

    @property
    def timesteps(self) -> int:
        """T. Setting it rescales parameters and thetas, and neither retrains nor recompiles."""
        return self._timesteps

    @timesteps.setter
    def timesteps(self, timesteps: int) -> None:
        if timesteps != self._timesteps:
            parameters, _, thetas = self._synced().at_timesteps(timesteps).network()
            self._timesteps = parameters.timesteps
            if self._engine:
                self._engine.retune(parameters, thetas)

    def prepare(self, x: Images, presentations: int = 0, inferences: int = 0) -> None:
        """Choose the back end for this much work and compile for it, so that timings are clean."""
        images = self._images(x)
        engine = self._engine_for(images, presentations, inferences)
        if presentations:
            engine.train(images[:0], np.zeros((1, 0), np.int64), 0)
        if inferences:
            engine.infer(images[:0], None)
        self.backend.timer.reset()

    def train(self, x: Images, progress: Progress = no_progress) -> None:
        """Learn from shuffled passes, up to `parameters.presentations`. Drops the labels."""
        images, p = self._images(x), self._model.parameters
        self._engine_for(images, presentations=max(0, p.presentations - self._model.presented))
        shuffle = Shuffle(p.seed, len(images))
        for start, stop in pieces(self._model.presented, p.presentations):
            with uninterrupted():
                self._learn(images, shuffle.between(start, stop))
                self._model = replace(self._model, statistics=None, exit_lead=None)
                self._readout = None
            progress("train", stop, p.presentations)

    def learn(self, x: Images) -> None:
        """Learn online: from each image once, in order, at the present T. Keeps the labels."""
        images = self._images(x)
        self._engine_for(images, presentations=len(images))
        self._learn(images, np.arange(len(images)))

    def label(
        self, x: Images, y: Any = None, *, keep: float = 0.0, progress: Progress = no_progress
    ) -> None:
        """Gather class statistics with learning off, on top of a share `keep` of the old ones."""
        images, labels = self._labelled(x, y)
        engine, classes = self._engine_for(images, inferences=len(images)), self.data.classes
        spikes = np.zeros((self._model.parameters.neurons, len(classes)))
        for start, stop in pieces(0, len(images), 256):
            spikes += engine.label(images[start:stop], labels[start:stop], len(classes))
            progress("label", stop, len(images))
        statistics = ClassStatistics(spikes, np.bincount(labels, minlength=len(classes)) * 1.0)
        if keep and self._model.statistics:
            statistics = self._model.statistics.merged(statistics, keep)
        self._model, self._readout = replace(self._model, statistics=statistics), None

    def calibrate(self, x: Images, y: Any = None) -> None:
        """Find, on training images, the lead at which an image may stop early."""
        images, labels = self._labelled(x, y)
        engine = self._engine_for(images, inferences=len(images))
        lead = calibrated_lead(
            lambda some, readout: engine.infer(some, readout).predictions,
            self._readout_for(early_exit=False),
            Split(images, labels),
        )
        self._model = replace(self._model, exit_lead=lead)

    def respond(
        self, x: Images, *, early_exit: bool = False, progress: Progress | None = None
    ) -> Responses:
        """Each image's class index (-1 for none), output spikes and steps simulated."""
        images, readout = self._images(x), self._readout_for(early_exit)
        engine = self._engine_for(images, inferences=len(images))
        if progress is None or not len(images):
            return engine.infer(images, readout)
        parts = []
        for start, stop in pieces(0, len(images), 256):
            parts.append(engine.infer(images[start:stop], readout))
            progress("test", stop, len(images))
        return Responses(*map(np.concatenate, zip(*parts, strict=True)))

    def predict(self, x: Images, *, early_exit: bool = False) -> list[Label | None]:
        """The user's own labels, with None for an image that got no vote."""
        names = (*self.data.classes, None)  # Index -1 is the None.
        return [names[k] for k in self.respond(x, early_exit=early_exit).predictions.tolist()]

    def spike_counts(self, x: Images) -> Array:
        """Output spikes as int32 (images, neurons)."""
        images, neurons = self._images(x), self._model.parameters.neurons
        require_memory(4 * len(images) * neurons, "The table of spike counts", "Pass fewer images.")
        counts = np.zeros((len(images), neurons), np.int32)
        size = max(1, 2**22 // self._timesteps)
        for start in range(0, len(images), size):
            winners = self.record(
                Split(images[start : start + size], None), potentials=False
            ).winners
            image, step = np.nonzero(winners >= 0)
            np.add.at(counts, (start + image, winners[image, step]), 1)
        return counts

    def record(self, x: Images, *, potentials: bool = True) -> Trace:
        """Every step's spike and potentials for these images, with learning off."""
        images = self._images(x)
        shape = (len(images), self._timesteps, *self._model.weights.shape)
        trace = Trace.blank(*shape, potentials=potentials, traces=False)
        self._engine_for(images, inferences=len(images)).infer(images, None, trace)
        return trace

    def _open(self, job: Job | None) -> Backend:
        return self._compute.open(job) if isinstance(self._compute, Compute) else self._compute

    def _engine_for(self, images: Array, presentations: int = 0, inferences: int = 0) -> Engine:
        if presentations and not len(images):
            raise TopSparkError("There are no images to learn from.")
        if self._engine is None:
            network = self.model.network()
            self._backend = self._backend or self._open(
                Job(network, images, presentations, inferences)
            )
            self._engine = self._backend.load([network])
        return self._engine

    def _images(self, x: Images) -> Array:
        if not isinstance(x, Split):
            return to_images(x, self.data)
        inputs = self._model.weights.shape[1]
        if x.images.shape[1:] != (inputs,) or x.images.dtype != np.uint8:
            raise TopSparkError(f"The model takes rows of {inputs} bytes, not {x.images.shape}.")
        return x.images

    def _labelled(self, x: Images, y: Any) -> tuple[Array, Array]:
        images = self._images(x)
        labels = x.labels if y is None and isinstance(x, Split) else None
        if y is not None:
            labels = class_indices(y, self.data)
        if labels is None or len(labels) != len(images):
            raise TopSparkError(f"This needs one label for each of the {len(images):,} images.")
        if len(unknown := np.flatnonzero((labels < 0) | (labels >= len(self.data.classes)))):
            raise TopSparkError(f"Image {unknown[0]} has a label that is not among the classes.")
        return images, labels

    def _learn(self, images: Array, order: Array) -> None:
        assert self._engine
        if self._timesteps != self._model.parameters.timesteps:
            self._model = self.model
        presented = self._model.presented + len(order)
        if presented > MAX_PRESENTATIONS:
            raise TopSparkError(f"A model learns from at most {MAX_PRESENTATIONS:,} images.")
        self._engine.train(images, order[None], self._model.presented)
        self._model, self._behind_engine = replace(self._model, presented=presented), True

    def _synced(self) -> Model:
        if self._engine and self._behind_engine:
            _, weights, thetas = self._engine.networks()[0]
            self._model = replace(self._model, weights=weights, thetas=thetas)
            self._behind_engine = False
        return self._model

    def _readout_for(self, early_exit: bool) -> Readout:
        model = self._model
        if model.statistics is None:
            raise TopSparkError(
                "The model has no labels: its training has not ended. "
                "Finish it with `topspark train --resume FILE`, or call Simulator.label."
            )
        self._readout = self._readout or model.statistics.readout(model.parameters.readout)
        if not early_exit:
            return self._readout
        if model.exit_lead is None:
            raise TopSparkError("Early exit is not calibrated. Call Simulator.calibrate first.")
        return self._readout._replace(exit_lead=model.exit_lead)
