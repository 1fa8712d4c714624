"""A model loaded on a back end: train it, label it, ask it, watch it."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from threading import RLock
from typing import Any
from weakref import WeakSet

import numpy as np

from topspark.backends.compute import Compute, Job
from topspark.backends.pieces import Pace, unforked, uninterrupted
from topspark.backends.protocol import NO_TRACE, Backend, Engine, Responses, Trace
from topspark.data import DataInfo, Label, Recordings, Split, class_indices, to_images
from topspark.data.arrays import Array
from topspark.data.labels import as_labels, classes_of
from topspark.data.shuffle import Shuffle
from topspark.errors import TopSparkError
from topspark.limits import MAX_PRESENTATIONS, require_memory
from topspark.model import Model
from topspark.model.early_exit import calibrated_lead
from topspark.model.perceptron import Perceptron, SpikeLists
from topspark.model.readout import ClassStatistics, Readout
from topspark.progress import Progress, no_progress

# A Split, or any NumPy, CuPy or PyTorch array of images on the scale of the training data.
Images = Any

# Synapses times steps in the first piece of a long call: milliseconds on one core.
_FIRST_INFERENCE, _FIRST_LEARNING = 2**32, 2**28
# Libraries that load with the kernels hang or abort if they find no address space.
_LIBRARY_BYTES = 2**27
_RECORDED_STEPS = 2**21  # At once, where only the spikes among them are kept.

_simulators: "WeakSet[Simulator]" = WeakSet()


class Simulator:
    """Keeps the network where it runs, so that a call on one image costs microseconds.

    The model passed in is never changed; `model` gives the present state. Threads may share a
    simulator: their calls take turns, each from its start to its end.
    """

    def __init__(self, model: Model, compute: Compute | Backend | None = None) -> None:
        self._compute = compute or Compute()
        self._backend: Backend | None = None
        self._engine: Engine | None = None
        # The model at the T it last learned at, so that changes of T never compound.
        self._model = model
        # Learning moves these two alone, and `_synced` brings the model up to them.
        self._presented = model.presented
        self._learner: Engine | None = None
        self._timesteps = model.parameters.timesteps
        self._readout: Readout | None = None
        self._names = (*model.data.classes, None)  # Index -1 is the None.
        inputs = max(model.weights.shape[1], 128)
        synapses = model.group_count * max(model.parameters.neurons, 128) * inputs
        self._inferring = Pace(_FIRST_INFERENCE // synapses)
        self._learning = Pace(_FIRST_LEARNING // synapses)
        self._lock = RLock()
        _simulators.add(self)

    @property
    def model(self) -> Model:
        with self._lock:
            return self._synced().at_timesteps(self._timesteps)

    @property
    def data(self) -> DataInfo:
        return self._model.data

    @property
    def presented(self) -> int:
        """Images learned from so far. Unlike `model`, it fetches no weights."""
        return self._presented

    @property
    def lock(self) -> "RLock":
        """Hold it to make several calls one turn."""
        return self._lock

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model alone: device memory and threads do not travel."""
        compute = self._compute if isinstance(self._compute, Compute) else None
        return Simulator, (self.model, compute)

    @property
    def backend(self) -> Backend:
        """The back end in use. `auto` chooses at the first job, or at `prepare`."""
        with self._lock:
            return self._open(None)

    @property
    def timesteps(self) -> int:
        """T. Setting it rescales parameters and thetas, and neither retrains nor recompiles."""
        return self._timesteps

    @timesteps.setter
    def timesteps(self, timesteps: int) -> None:
        with self._lock:
            if timesteps != self._timesteps:
                parameters, _, thetas, _ = self._synced().at_timesteps(timesteps).network()
                self._timesteps = parameters.timesteps
                if self._engine:
                    self._engine.retune(parameters, thetas)

    def prepare(self, x: Images, presentations: int = 0, inferences: int = 0) -> None:
        """Choose the back end for this much work and compile for it, so that timings are clean."""
        images = self._images(x)
        with self._lock:
            engine = self._engine_for(images, presentations, inferences)
            if presentations:
                engine.train(images[:0], np.zeros((1, 0), np.int64), 0)
            if inferences:
                engine.infer(images[:0], None)
            self.backend.timer.reset()

    def train(
        self, x: Images, progress: Progress = no_progress, *, more: int | None = None
    ) -> None:
        """Learn from shuffled passes, up to `parameters.presentations` or for `more` from here.

        Drops the labels.
        """
        images = self._images(x)
        with self._lock:
            p, first = self._model.parameters, self._presented
            if more is not None:
                if more < 1:
                    raise TopSparkError(f"more must be at least 1, not {more}.")
                p = p.changed(presentations=first + more)
            elif first and first >= p.presentations:
                raise TopSparkError(
                    f"The model has had its {p.presentations:,} presentations. "
                    f"To go on, say for how many: train(x, more={len(images)}) is one more pass."
                )
            self._engine_for(images, presentations=p.presentations - first)
            self._model = replace(self._model, parameters=p, statistics=None, exit_lead=None)
            self._readout, shuffle = None, Shuffle(p.seed, len(images))
            for start, stop in self._learning.pieces(first, p.presentations, self._timesteps):
                with uninterrupted():
                    self._learn(images, shuffle.between(start, stop))
                progress("train", stop, p.presentations)

    def learn(self, x: Images) -> None:
        """Learn online: from each image once, in order, at the present T. Keeps the labels."""
        images = self._images(x)
        with self._lock:
            count = len(images)
            if self._presented + count > MAX_PRESENTATIONS:
                raise TopSparkError(f"A model learns from at most {MAX_PRESENTATIONS:,} images.")
            self._engine_for(images, presentations=count)
            if count * self._timesteps <= self._learning.steps:
                self._learn(images, np.arange(count))
                return
            for start, stop in self._learning.pieces(0, count, self._timesteps):
                with uninterrupted():
                    self._learn(images[start:stop], np.arange(stop - start))

    def label(
        self, x: Images, y: Any = None, *, keep: float = 0.0, progress: Progress = no_progress
    ) -> None:
        """Gather class statistics with learning off, on top of a share `keep` of the old ones.

        A label in `y` that the model has not seen becomes a new class, after the others. Read-out
        `learned` trains its votes anew, or with a `keep` goes on from each sample in order.
        """
        if not 0 <= keep <= 1:
            raise TopSparkError(f"keep is a share between 0 and 1, not {keep}.")
        with self._lock:
            data = self.data if y is None else _with_classes(self.data, y)
            images, labels = self._labelled(x, y, data)
            engine, classes = self._engine_for(images, inferences=len(images)), len(data.classes)
            spikes, perceptron = np.zeros((len(self._model.thetas), classes)), None
            if self._model.parameters.readout == "learned":
                perceptron = self._learn_votes(images, labels, spikes, keep, progress)
            else:
                for start, stop in self._inferring.pieces(0, len(images), self._timesteps):
                    spikes += engine.label(images[start:stop], labels[start:stop], classes)
                    progress("label", stop, len(images))
            shown = np.bincount(labels, minlength=classes) * 1.0
            if keep and (old := self._model.statistics):
                spikes[:, : len(old.images)] += keep * old.spikes
                shown[: len(old.images)] += keep * old.images
            statistics = ClassStatistics(spikes, shown, perceptron)
            self._readout, self._names = None, (*data.classes, None)
            self._model = replace(self._model, data=data, statistics=statistics)

    def calibrate(self, x: Images, y: Any = None) -> None:
        """Find, on training images, the lead at which an image may stop early."""
        with self._lock:
            labelled = Split(*self._labelled(x, y, self.data))
            lead = calibrated_lead(
                lambda some, readout: self._infer(some, readout).predictions,
                self._readout_for(early_exit=False),
                labelled,
                self._model.parameters.readout,
            )
            self._model = replace(self._model, exit_lead=lead)

    def respond(
        self, x: Images, *, early_exit: bool = False, progress: Progress | None = None
    ) -> Responses:
        """Each image's class index (-1 for none), output spikes and steps simulated."""
        images = self._images(x)
        with self._lock:
            return self._infer(images, self._readout_for(early_exit), NO_TRACE, progress)

    def predict(self, x: Images, *, early_exit: bool = False) -> list[Label | None]:
        """The user's own labels, with None for an image that got no vote."""
        images = self._images(x)
        with self._lock:
            readout = self._readout_for(early_exit)
            if len(images) == 1 and self._backend and self._engine:
                return [self._names[self._backend.predict_one(self._engine, images, readout)]]
            indices = self._infer(images, readout).predictions.tolist()
            return list(map(self._names.__getitem__, indices))

    def spike_counts(self, x: Images) -> Array:
        """Output spikes as int32 (images, neurons), with the neurons group after group."""
        images, neurons = self._images(x), len(self._model.thetas)
        require_memory(4 * len(images) * neurons, "The table of spike counts", "Pass fewer images.")
        counts = np.zeros((len(images), neurons), np.int32)
        with self._lock:
            for rows, fired in self._spike_lists(images):
                np.add.at(counts[rows], (fired.images(), fired.neurons), 1)
        return counts

    def record(self, x: Images, *, potentials: bool = True) -> Trace:
        """Every step's spike and potentials for these images, with learning off.

        With patches, each image has a row for each group, and neurons count within their group.
        """
        images = self._images(x)
        with self._lock:
            model = self._model
            rows, inputs = len(images) * model.group_count, model.weights.shape[1]
            shape = (rows, self._timesteps, model.parameters.neurons, inputs)
            trace = Trace.blank(*shape, potentials=potentials, traces=False)
            self._infer(images, None, trace)
        return trace

    def _spike_lists(self, images: Array) -> Iterator[tuple[slice, SpikeLists]]:
        """A few images at a time, since most steps hold no spike."""
        groups, neurons = self._model.group_count, self._model.parameters.neurons
        firsts = np.repeat(np.arange(groups, dtype=np.int32) * neurons, self._timesteps)
        size = max(1, _RECORDED_STEPS // len(firsts))
        for start in range(0, len(images), size):
            rows = slice(start, min(start + size, len(images)))
            winners = self.record(Split(images[rows], None), potentials=False).winners
            fired = (winners := winners.reshape(-1, len(firsts))) >= 0
            yield rows, SpikeLists((winners + firsts)[fired], fired.sum(1))

    def _learn_votes(
        self, images: Array, labels: Array, totals: Array, keep: float, progress: Progress
    ) -> Perceptron:
        """Also adds the spikes to `totals`, so that no image is run twice."""
        parts = [SpikeLists(np.zeros(0, np.int32), np.zeros(0, np.int64))]
        for rows, fired in self._spike_lists(images):
            if not rows.start and rows.stop < len(images):
                needed = 2 * fired.neurons.nbytes * len(images) // rows.stop
                require_memory(needed, "Read-out learned", "Use a smaller --label-size.")
            cells = fired.neurons * np.int64(totals.shape[1]) + labels[rows][fired.images()]
            np.add.at(totals.reshape(-1), cells, 1.0)
            parts.append(fired)
            progress("label", rows.stop, len(images))
        spikes = SpikeLists(*map(np.concatenate, zip(*parts, strict=True)))
        if keep and (old := self._model.statistics) and old.perceptron:
            return old.perceptron.continued(spikes, labels, totals.shape[1], keep)
        return Perceptron.fitted(spikes, labels, totals.shape, self._model.parameters.seed)

    def _open(self, job: Job | None) -> Backend:
        if self._backend is None:
            require_memory(_LIBRARY_BYTES, "Loading the kernels", "Use fewer --neurons.")
            compute = self._compute
            self._backend = compute.open(job) if isinstance(compute, Compute) else compute
        return self._backend

    def _engine_for(self, images: Array, presentations: int = 0, inferences: int = 0) -> Engine:
        if presentations and not len(images):
            raise TopSparkError("There are no images to learn from.")
        if self._engine is None:
            network = self.model.network()
            job = Job(network, images, presentations, inferences)
            self._engine = self._open(job).load([network])
        return self._engine

    def _images(self, x: Images) -> Array:
        if not isinstance(x, Split):
            return to_images(x, self._model.data)
        inputs = self._model.data.inputs
        if x.images.shape[1:] != (inputs,) or x.images.dtype != np.uint8:
            raise TopSparkError(f"The model takes rows of {inputs} bytes, not {x.images.shape}.")
        if isinstance(x.images, Recordings) != self._model.data.spikes:
            return to_images(x.images, self._model.data)  # Says what is wrong.
        return x.images

    def _labelled(self, x: Images, y: Any, data: DataInfo) -> tuple[Array, Array]:
        images = self._images(x)
        labels = x.labels if y is None and isinstance(x, Split) else None
        if y is not None:
            labels = class_indices(y, data)
        if labels is None or len(labels) != len(images):
            raise TopSparkError(f"This needs one label for each of the {len(images):,} images.")
        if len(unknown := np.flatnonzero((labels < 0) | (labels >= len(data.classes)))):
            raise TopSparkError(f"Image {unknown[0]} has a label that is not among the classes.")
        return images, labels

    def _infer(
        self,
        images: Array,
        readout: Readout | None,
        trace: Trace = NO_TRACE,
        progress: Progress | None = None,
    ) -> Responses:
        count = len(images)
        engine = self._engine or self._engine_for(images, inferences=count)
        if not count or (not progress and count * self._timesteps <= self._inferring.steps):
            return engine.infer(images, readout, trace)
        parts, groups = [], self._model.group_count
        for start, stop in self._inferring.pieces(0, count, self._timesteps):
            part = trace.of_images(start, stop, groups)
            parts.append(engine.infer(images[start:stop], readout, part))
            if progress:
                progress("test", stop, count)
        return Responses.joined(parts)

    def _learn(self, images: Array, order: Array) -> None:
        if self._timesteps != self._model.parameters.timesteps:
            self._model = self.model

        def step() -> None:
            engine = self._learner = self._engine_for(images)
            try:
                engine.train(images, order[None], self._presented)
            except TopSparkError:
                # Its weights are spoilt, so go back to the last ones that were fetched.
                self._engine = self._learner = None
                self._presented = self._model.presented
                raise
            self._presented += len(order)

        unforked(step)

    def _synced(self) -> Model:
        if self._learner:
            _, weights, thetas, _ = self._learner.networks()[0]
            learned: Any = {"weights": weights, "thetas": thetas, "presented": self._presented}
            self._model, self._learner = replace(self._model, **learned), None
        return self._model

    def _readout_for(self, early_exit: bool) -> Readout:
        model = self._model
        if self._readout is None:
            if model.statistics is None:
                raise TopSparkError(
                    "The model has no labels: its training has not ended. "
                    "Finish it with `topspark train --resume FILE`, or call Simulator.label."
                )
            self._readout = model.statistics.readout(model.parameters.readout)
        lead = model.exit_lead if early_exit else math.inf
        if lead is None:
            raise TopSparkError("Early exit is not calibrated. Call Simulator.calibrate first.")
        if lead != self._readout.exit_lead:  # An engine prepares each new read-out, which is slow.
            self._readout = self._readout._replace(exit_lead=lead)
        return self._readout

    def _after_fork(self) -> None:
        """A thread that was in a call is gone. Its lock and its scratch memory go with it."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock, self._engine = RLock(), None


def _with_classes(data: DataInfo, y: Any) -> DataInfo:
    """New classes come last, so that the class indices in a Split keep their meaning."""
    labels = list(set(as_labels(y, "The labels")))
    new = [label for label, k in zip(labels, class_indices(labels, data), strict=True) if k < 0]
    if not new:
        return data
    if isinstance(data.classes[0], str):
        new = list(map(str, new))
    elif isinstance(new[0], str):
        raise TopSparkError(f"The model's classes are numbers, so {min(new)!r} cannot join them.")
    classes_of([*data.classes, *new], "The model")  # Refuses too many.
    return replace(data, classes=(*data.classes, *sorted(new)))


def _after_fork() -> None:
    for simulator in _simulators:
        simulator._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
