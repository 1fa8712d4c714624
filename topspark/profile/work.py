"""What an image costs in events and bytes. Back ends spike alike, so the CPU counts."""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from topspark.backends.cpu import CpuBackend, CpuEngine
from topspark.backends.protocol import Trace
from topspark.data.arrays import Array
from topspark.kernels.cpu.workspace import WINDOW
from topspark.model import Model, Network
from topspark.model.network import row_depth
from topspark.model.readout import Readout
from topspark.model.synapses import FULL_BITS, footprint_bytes, has_coarse_synapses, synapse_weights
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


def modelled_costs(model: Model, images: Array, mode: str) -> tuple[float, float]:
    """An image's operations, and its energy in units of one operation.

    Both are for a device that skips what pruning and rounding have zeroed, and whose additions
    take energy in proportion to their bits.
    """
    events = count_events(model, images, mode)
    if not has_coarse_synapses(model):
        return events.operations, events.operations
    spikes = _input_spikes(model, images, model.parameters.timesteps)
    full = model.with_settings(weight_bits=FULL_BITS, prune=0)
    zeroed = _idle_share(_zero_shares(model) - _zero_shares(full), spikes)
    additions = events.synaptic_additions * (1 - zeroed)
    others = events.operations - events.synaptic_additions
    return others + additions, others + additions * model.parameters.weight_bits / FULL_BITS


def _zero_shares(model: Model) -> Array:
    """For each group's each input, the share of its synapses that read 0."""
    by_group = synapse_weights(model).reshape(model.group_count, model.parameters.neurons, -1)
    return np.mean(by_group == 0, axis=1).ravel()


def _idle_share(zeros: Array, spikes: Array) -> float:
    """The share of these spikes' additions that add 0."""
    return float(spikes.sum((0, 1)) @ zeros) / max(1, int(spikes.sum()))


def count_work(workload: Workload) -> WorkCounts:
    model, images = workload.model, workload.images[:_COUNTED_IMAGES]
    events = count_events(model, images, workload.mode, workload.readout)
    steps, additions = events.steps, events.synaptic_additions
    zeros = _zero_shares(model)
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
            "Effective_ACs": additions * (1 - _idle_share(zeros, spikes)),
            "Effective_MACs": 0.0,  # Spikes are binary, so a synapse only ever adds.
        },
        membrane_updates=events.neuron_updates * _changing_share(model, images, round(steps)),
        weight_updates=events.weight_updates,
        activation_sparsity=1 - events.output_spikes / events.neuron_updates,
        input_sparsity=1 - events.input_spikes / (steps * len(zeros)),
        connection_sparsity=float(zeros.mean()),
        footprint_bytes=footprint_bytes(model),
        row_bytes=SYNAPSE_BYTES * additions,
        distinct_row_bytes=SYNAPSE_BYTES * additions * int(firsts.sum()) / recorded,
        learning_bytes=2 * _MASTER_BYTES * events.weight_updates,
        cpu_read_share=_cpu_read_share(workload),
    )


def _cpu_read_share(workload: Workload) -> float:
    loaded = LoadedWorkload(workload, CpuBackend(threads=1))
    engine, totals = cast(CpuEngine, loaded.engine), []
    for images in (SETTLING_IMAGES, 512):
        loaded(images)
        totals.append((engine.effort()["synapses_read"], engine.counted_work()["input_spikes"]))
    read, spikes = np.diff(totals, axis=0)[-1].tolist()
    return read / max(1, spikes * workload.model.parameters.neurons)


def _input_spikes(model: Model, images: Array, steps: int) -> Array:
    """bool (images, steps, every group's inputs), for as many images as are cheap to record."""
    # Input spikes do not depend on the neurons, and a trace is 1 just when its input spikes.
    parameters = model.parameters.scaled().changed(neurons=1, timesteps=steps, tau_trace=1)
    parameters = replace(parameters, on_pre="", on_post="", constants=())  # Nothing to compile.
    groups, inputs = model.group_count, model.weights.shape[1]
    images = images[: max(1, _RECORDED_VALUES // (steps * groups * inputs))]
    images = images[:, : model.data.inputs * row_depth(parameters)].copy()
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
    images = images[:, : model.data.inputs * row_depth(network.parameters)].copy()
    CpuBackend(threads=1).load([network]).infer(images, None, trace)
    return 1 - int(np.sum(np.diff(trace.potentials, axis=1) == 0)) / trace.potentials.size
