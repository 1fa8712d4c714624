"""The whole of `topspark show`: test the model if there is data, and write the page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from topspark.backends.compute import Compute
from topspark.data import Split
from topspark.files import require_writable
from topspark.jobs import HistoryPoint, Result, infer
from topspark.jobs.checkpoints import settings_of
from topspark.jobs.inference import Inference, files_of
from topspark.model import Model
from topspark.model.synapses import footprint_bytes
from topspark.progress import Progress, no_progress
from topspark.report.page import PAGE, Section, Table, write_page
from topspark.report.units import figure, quantity
from topspark.show import figures
from topspark.show.answers import NO_ANSWER, UNKNOWN, mistakes
from topspark.show.network import MOST_CLASSES, neurons_per_class

_MOST_MISTAKES, _MOST_LISTED = 36, 1000
_WEIGHTS = (
    "For each class, the neurons that fired most during labelling. Brighter is stronger, and each "
    "neuron is scaled to its own largest weight."
)
_NEURONS = (
    "A neuron belongs to the class that makes it fire most, and is dead if it never fired. Its "
    "theta is what learning has added to its threshold."
)


class Shown(NamedTuple):
    result: Result | None  # None if nothing could be tested.
    notes: list[str]


def show_model(
    model: Model,
    out: str | Path,
    source: str | Path | Split | None = None,
    compute: Compute | None = None,
    *,
    history: Sequence[HistoryPoint] = (),
    title: str = "A TopSpark model",
    progress: Progress = no_progress,
    **job: Any,
) -> Shown:
    """Write one HTML page that needs no other file. `source` and `job` are as for `infer`."""
    require_writable(out, PAGE, files_of(source))
    tested, notes = None, []
    if not model.statistics:
        notes.append("The model has no labels yet, so it is not tested. `train --resume` ends it.")
    elif source is None and not model.data.builtin:
        notes.append(
            f"The model learned from {model.data.name}. Name data with --dataset to see its "
            "answers, mistakes and spikes too."
        )
    else:
        tested = infer(model, source, compute, progress=progress, **job)
        notes += [*tested.notes, *tested.result.notes]
        if tested.samples.labels is None:
            notes.append("The samples have no labels, so no answer can be called right or wrong.")
    result = tested.result if tested else None
    sections = [Section("", [_summary(model, result), *notes]), *_learned(model, result)]
    if history:
        sections.append(Section("Learning curve", [figures.history_figure(list(history))]))
    if tested and len(tested.samples):
        sections += _answers(model, tested)
    write_page(Path(out), title, [*sections, Section("Parameters", [_parameters(model)])])
    return Shown(result, notes)


def _summary(model: Model, result: Result | None) -> str:
    text = (
        f"{len(model.thetas):,} neurons learned from {model.presented:,} presentations of "
        f"{model.data.name}. Each sample is shown for {model.parameters.timesteps} steps. The "
        f"weights and thetas take {quantity(footprint_bytes(model), 'B')}."
    )
    if result and result.accuracy is not None:
        text += f" Accuracy is {result.accuracy:.2%} on {result.test_images:,} samples."
    return text


def _learned(model: Model, result: Result | None) -> list[Section]:
    weights: list[Any] = [figures.weights_figure(model)]
    neurons: list[Any] = [_NEURONS, figures.neurons_figure(model)]
    if model.statistics:
        cut = f" The first {MOST_CLASSES} classes are drawn."
        weights.insert(0, _WEIGHTS + cut * (len(model.data.classes) > MOST_CLASSES))
        neurons.append(_classes(model, result))
    return [Section("Learned weights", weights), Section("Neurons", neurons)]


def _classes(model: Model, result: Result | None) -> Table:
    names, neurons = model.data.classes, neurons_per_class(model)
    rows = [[str(name), f"{neurons[k]:,}"] for k, name in enumerate(names[:_MOST_LISTED])]
    if not result or result.labels is None:
        return Table(["class", "neurons"], rows)
    known = result.labels >= 0
    labels = result.labels[known]
    samples = np.bincount(labels, minlength=len(names))
    right = np.bincount(labels, result.predictions[known] == labels, len(names))
    for k, row in enumerate(rows):
        row += [f"{samples[k]:,}", figure(right[k] / samples[k] if samples[k] else None, ".1%")]
    return Table(["class", "neurons", "samples", "answered rightly"], rows)


def _answers(model: Model, tested: Inference) -> list[Section]:
    result, samples, _ = tested
    spikes = Section("Spikes, with learning off", [figures.spikes_figure(model, samples)])
    if result.labels is None:
        return [spikes]
    blocks: list[Any] = ["There are none."]
    if len(wrong := mistakes(result, _MOST_MISTAKES)):
        some = samples.numbered()[wrong]
        assert some.rows is not None
        columns = {
            "index": some.rows,
            "name": some.names,
            "true class": [(*result.classes, UNKNOWN)[k] for k in result.labels[wrong]],
            "answer": [(*result.classes, NO_ANSWER)[k] for k in result.predictions[wrong]],
        }
        cells = {name: map(str, column) for name, column in columns.items() if column is not None}
        blocks = [
            f"{len(wrong)} of the {len(mistakes(result, len(samples))):,} mistakes, as the network "
            "gets them. Each is marked with its true class, and then the answer.",
            figures.mistakes_figure(model, samples, result, len(wrong)),
            Table(list(cells), list(zip(*cells.values(), strict=True))),
        ]
    confusion = Section("Confusion matrix", [figures.confusion_figure(result)])
    return [confusion, spikes, Section("Mistaken samples", blocks)]


def _parameters(model: Model) -> Table:
    values = settings_of(model.parameters)
    rows = [[k, f"{v:g}" if isinstance(v, float) else str(v)] for k, v in values.items() if v != ""]
    return Table(["before scaling", ""], rows)
