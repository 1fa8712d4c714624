"""What an image costs in events and bytes. Back ends spike alike, so the CPU counts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from topspark.backends.cpu import CpuBackend, CpuEngine
from topspark.backends.protocol import Trace
from topspark.data.arrays import Array
from topspark.kernels.cpu.workspace import WINDOW
from topspark.kernels.plasticity import WEIGHT_SCALE
from topspark.model import Model, Network
from topspark.model.readout import Readout
from topspark.profile.workload import LoadedWorkload, Workload

SYNAPSE_BYTES = 2
_MASTER_BYTES = 4
_COUNTED_IMAGES = 2000
SETTLING_IMAGES = 4096  # After these, the CPU has grouped the neurons that fire together.
_RECORDED_VALUES = 2**23


class Events(NamedTuple):
    """What the kernel does, as means per image. Steps are also a mean over groups."""

    steps: float
    input_spikes: float
    output_spikes: float
    input_draws: float
    synaptic_additions: float
    neuron_updates: float
    weight_updates: float

    @property
    def operations(self) -> float:
        """Stands in for time and energy where they are not measured."""
        return (
            self.input_draws + self.synaptic_additions + self.neuron_updates + self.weight_updates
        )


@dataclass(frozen=True)
class WorkCounts:
    """Means per image. docs/profiling.md defines each, and says which are NeuroBench's."""

    steps: float
    input_spikes: float
    output_spikes: float
    synaptic_additions: float
    synaptic_operations: dict[str, float]
    membrane_updates: float
    weight_updates: float
    activation_sparsity: float
    input_sparsity: float
    connection_sparsity: float
    footprint_bytes: int
    row_bytes: float  # Every spike's 16-bit row of weights.
    distinct_row_bytes: float  # Each row once in a window of steps, however often it spikes.
    learning_bytes: float  # A float32 read and a write for each weight update.
    cpu_read_share: float  # Of the rows' bytes. The CPU skips neurons that cannot fire.


def count_events(model: Model, images: Array, mode: str, readout: Readout | None = None) -> Events:
    """`mode` is `train` or `infer`. A read-out matters only if it lets images stop early."""
    engine, p = CpuBackend(threads=1).load([model.network()]), model.parameters
    if mode == "train":
        engine.train(images, np.arange(len(images))[None], model.presented)
    else:
        engine.infer(images, readout)
    mean = {name: count / len(images) for name, count in engine.counted_work().items()}
    return Events(
        *(mean["steps"] / model.group_count, mean["input_spikes"], mean["output_spikes"]),
        input_draws=mean["lit_inputs"] * p.timesteps,
        synaptic_additions=mean["input_spikes"] * p.neurons,
        neuron_updates=mean["steps"] * p.neurons,
        weight_updates=mean["depressions"] + mean["potentiations"] + mean["normalisations"],
    )


def count_work(workload: Workload) -> WorkCounts:
    model, images = workload.model, workload.images[:_COUNTED_IMAGES]
    events = count_events(model, images, workload.mode, workload.readout)
    steps, additions, inputs = events.steps, events.synaptic_additions, model.weights.shape[1]
    by_group = model.weights.reshape(model.group_count, -1, inputs)
    zeros = np.mean(by_group * WEIGHT_SCALE <= 0.5, axis=1).ravel()  # For each input, in 16 bits.
    # The kernel counts neither zero weights nor repeats, so their shares come from a recording.
    spikes = _input_spikes(model, images, round(steps))
    recorded = max(1, int(spikes.sum()))
    firsts = np.logical_or.reduceat(spikes, np.arange(0, spikes.shape[1], WINDOW), axis=1)
    return WorkCounts(
        steps=steps,
        input_spikes=events.input_spikes,
        output_spikes=events.output_spikes,
        synaptic_additions=additions,
        synaptic_operations={
            "Dense": steps * model.weights.size,
            "Effective_ACs": additions * (1 - float(spikes.sum((0, 1)) @ zeros) / recorded),
            "Effective_MACs": 0.0,  # Spikes are binary, so a synapse only ever adds.
        },
        membrane_updates=events.neuron_updates * _changing_share(model, images, round(steps)),
        weight_updates=events.weight_updates,
        activation_sparsity=1 - events.output_spikes / events.neuron_updates,
        input_sparsity=1 - events.input_spikes / (steps * len(zeros)),
        connection_sparsity=float(zeros.mean()),
        footprint_bytes=model.weights.nbytes + model.thetas.nbytes,
        row_bytes=SYNAPSE_BYTES * additions,
        distinct_row_bytes=SYNAPSE_BYTES * additions * int(firsts.sum()) / recorded,
        learning_bytes=2 * _MASTER_BYTES * events.weight_updates,
        cpu_read_share=_cpu_read_share(workload),
    )


def _cpu_read_share(workload: Workload) -> float:
    loaded = LoadedWorkload(workload, CpuBackend(threads=1))
    engine, totals = loaded.engine, []
    assert isinstance(engine, CpuEngine)
    for images in (SETTLING_IMAGES, 512):
        loaded(images)
        totals.append((engine.effort()["synapses_read"], engine.counted_work()["input_spikes"]))
    read, spikes = np.diff(totals, axis=0)[-1].tolist()
    return read / max(1, spikes * workload.model.parameters.neurons)


def _input_spikes(model: Model, images: Array, steps: int) -> Array:
    """bool (images, steps, every group's inputs), for as many images as are cheap to record."""
    # Input spikes do not depend on the neurons, and a trace is 1 just when its input spikes.
    parameters = model.parameters.scaled().changed(neurons=1, timesteps=steps, tau_trace=1)
    groups, inputs = model.group_count, model.weights.shape[1]
    images = images[: max(1, _RECORDED_VALUES // (steps * groups * inputs))]
    trace = Trace.blank(len(images) * groups, steps, 1, inputs, potentials=False, traces=True)
    network = Network(parameters, model.weights[:groups], model.thetas[:groups], model.fields)
    CpuBackend(threads=1).load([network]).train(images, np.arange(len(images))[None], 0, trace)
    spikes = trace.pre_traces.reshape(-1, groups, steps, inputs) == 1
    return spikes.swapaxes(1, 2).reshape(len(images), steps, -1)


def _changing_share(model: Model, images: Array, steps: int) -> float:
    """The share of neuron updates that move the potential. An image's first always count."""
    parameters, weights, thetas, fields = model.network()
    images = images[: max(1, _RECORDED_VALUES // (steps * len(thetas)))]
    shape = (len(images) * model.group_count, steps, parameters.neurons, weights.shape[1])
    trace = Trace.blank(*shape, potentials=True, traces=False)
    network = Network(parameters.changed(timesteps=steps), weights, thetas, fields)
    CpuBackend(threads=1).load([network]).infer(images, None, trace)
    return 1 - int(np.sum(np.diff(trace.potentials, axis=1) == 0)) / trace.potentials.size
