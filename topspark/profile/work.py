"""What an image costs in events and bytes. Back ends spike alike, so the CPU counts."""

from dataclasses import dataclass

import numpy as np

from topspark.backends.cpu import CpuBackend, CpuEngine
from topspark.backends.protocol import Trace
from topspark.kernels.cpu.workspace import WINDOW
from topspark.kernels.plasticity import WEIGHT_SCALE
from topspark.model import Network
from topspark.profile.workload import Loaded, Workload

SYNAPSE_BYTES = 2
_MASTER_BYTES = 4
_COUNTED_IMAGES = 2000
_RECORDED_VALUES = 2**23


@dataclass(frozen=True)
class Work:
    """Means per image. docs/profiling.md defines each, and says which are NeuroBench's."""

    steps: float
    input_spikes: float
    output_spikes: float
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


def count_work(workload: Workload) -> Work:
    images = min(_COUNTED_IMAGES, len(workload.images))
    loaded = Loaded(workload, CpuBackend(threads=1))
    loaded(images)
    assert isinstance(loaded.engine, CpuEngine)
    mean = {name: count / images for name, count in loaded.engine.counted_work().items()}
    model = workload.model
    neurons, inputs = model.weights.shape
    steps, accumulates = mean["steps"], mean["input_spikes"] * neurons
    updates = mean["depressions"] + mean["potentiations"] + mean["normalisations"]
    return Work(
        steps=steps,
        input_spikes=mean["input_spikes"],
        output_spikes=mean["output_spikes"],
        synaptic_operations={
            "Dense": steps * inputs * neurons,
            "Effective_ACs": accumulates,
            "Effective_MACs": 0.0,  # Spikes are binary, so a synapse only ever adds.
        },
        membrane_updates=steps * neurons,
        weight_updates=updates,
        activation_sparsity=1 - mean["output_spikes"] / (steps * neurons),
        input_sparsity=1 - mean["input_spikes"] / (steps * inputs),
        connection_sparsity=float(np.mean(model.weights * WEIGHT_SCALE <= 0.5)),
        footprint_bytes=model.weights.nbytes + model.thetas.nbytes,
        row_bytes=SYNAPSE_BYTES * accumulates,
        distinct_row_bytes=SYNAPSE_BYTES * accumulates * _first_spike_share(workload, steps),
        learning_bytes=2 * _MASTER_BYTES * updates,
    )


def _first_spike_share(workload: Workload, steps: float) -> float:
    """The share of input spikes that are their input's first in a window, over some images."""
    # Input spikes do not depend on the neurons, and a trace is 1 just when its input spikes.
    shape = {"neurons": 1, "timesteps": round(steps), "tau_trace": 1}
    parameters = workload.model.parameters.scaled().changed(**shape)
    total, inputs = workload.images.shape
    count = max(1, min(total, _RECORDED_VALUES // (parameters.timesteps * inputs)))
    trace = Trace.blank(count, parameters.timesteps, 1, inputs, potentials=False, traces=True)
    network = Network(parameters, workload.model.weights[:1], workload.model.thetas[:1])
    order = np.arange(count)[None]
    CpuBackend(threads=1).load([network]).train(workload.images, order, 0, trace)
    spikes = trace.pre_traces == 1
    firsts = np.logical_or.reduceat(spikes, np.arange(0, parameters.timesteps, WINDOW), axis=1)
    return float(firsts.sum() / max(1, spikes.sum()))
