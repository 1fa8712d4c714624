"""The model as a NIR graph, for other simulators. docs/model-files.md says what is lost."""

import json
from itertools import pairwise
from pathlib import Path

import h5py
import nir
import numpy as np

from topspark.errors import TopSparkError
from topspark.files import Kind, replacing
from topspark.limits import require_memory
from topspark.model import Model, Network
from topspark.model.synapses import synapse_weights

# snnTorch takes every graph to have this step. Ours counts as 1 ms, so times and rates are scaled.
STEP_SECONDS = 1e-4
_OWN_STEP_SECONDS = 1e-3
_PATH: tuple[str, ...] = ("synapses", "neurons", "relay", "inhibition", "neurons", "votes")


def _is_export(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        names = {name.removesuffix("_0") for name in file.get("node/nodes", ())}
        return names >= {"synapses", "inhibition", "votes"}


EXPORT = Kind("a NIR export of TopSpark's", _is_export)


def nir_graph(model: Model) -> nir.NIRGraph:
    """Input spikes go in and class votes come out. Sum the votes over T steps."""
    if model.statistics is None:
        raise TopSparkError(
            "The model has no labels yet. Finish it with `topspark train --resume`."
        )
    network, fields = model.network()._replace(weights=synapse_weights(model)), model.fields
    p, groups, inputs = network.parameters, network.group_count, network.weights.shape[1]
    dense = groups * p.neurons**2 + (fields is not None) * (groups * inputs) ** 2 // 2
    require_memory(16 * dense, "NIR's dense inhibition matrix", "Export a smaller network.")
    readout = model.statistics.readout(p.readout)
    votes = np.split(readout.votes / readout.divisors, groups)
    nodes: dict[str, nir.NIRNode] = {
        "input": nir.Input(np.array([groups * inputs])),
        "output": nir.Output(np.array([len(readout.divisors)])),
    }
    edges, end = [], "output"
    if fields is not None:  # snnTorch adds up the edges into a layer, but not those into an output.
        nodes["total"] = nir.Linear(np.eye(len(readout.divisors), dtype=np.float32))
        edges, end = [("total", "output")], "total"
    for k, group in enumerate(network.groups()):
        own, path, suffix = _group_nodes(group, votes[k]), _PATH, ""
        if fields is not None:
            # Each group scales its patch and draws its spikes alone, so it has inputs of its own.
            own["patch"] = nir.Linear(np.eye(inputs, groups * inputs, k * inputs, np.float32))
            path, suffix = ("patch", *_PATH), f"_{k}"
        nodes |= {name + suffix: node for name, node in own.items()}
        edges += pairwise(["input", *(name + suffix for name in path), end])
    metadata = {
        "dt": STEP_SECONDS,
        "timesteps": p.timesteps,
        "input_scale": model.data.scale,
        "input_offset": model.data.offset,
        "input_coding": json.dumps(model.data.to_json()["coding"] or model.data.coding_name),
        "input_invert": model.data.invert,
        "input_norm": p.input_norm,
        "max_rate": p.max_rate * (_OWN_STEP_SECONDS / STEP_SECONDS),
        "spacing": p.spacing,
        "classes": json.dumps(model.data.classes),
    }
    return nir.NIRGraph(nodes, edges, metadata if fields is None else metadata | {"fields": fields})


def _group_nodes(group: Network, votes: np.ndarray) -> dict[str, nir.NIRNode]:
    p, weights, thetas, _ = group
    neurons = p.neurons

    def for_each_neuron(value: float | np.float32) -> np.ndarray:
        return np.full(neurons, value, np.float32)

    # With this tau, one Euler step leaks as ours does. It also divides the input by as much,
    # which the weights make up for and not r, since some readers ignore r.
    steps_of_memory = np.float32(-1 / np.expm1(-1 / p.tau_membrane))
    # Potentials count from rest, since simulators start their neurons at zero.
    thresholds = thetas + np.float32(p.v_threshold - p.v_rest)
    # snnTorch wants one threshold. Scaling a neuron's potential to it changes none of its spikes.
    scales = for_each_neuron(1)
    if thresholds.min() > 0:
        scales, thresholds = thresholds.min() / thresholds, for_each_neuron(thresholds.min())
    gains = (scales * steps_of_memory)[:, None]
    inhibition = np.repeat(-p.inhibition * gains, neurons, axis=1)
    np.fill_diagonal(inhibition, 0)
    return {
        "synapses": nir.Linear(weights * gains),
        "neurons": nir.LIF(
            tau=for_each_neuron(steps_of_memory * STEP_SECONDS),
            r=for_each_neuron(1),
            v_leak=for_each_neuron(0),
            v_threshold=thresholds,
            v_reset=scales * np.float32(p.v_reset - p.v_rest),
        ),
        # snnTorch rewires a loop of only two nodes, and sends the input through the inhibition.
        "relay": nir.Linear(np.eye(neurons, dtype=np.float32)),
        "inhibition": nir.Linear(inhibition),
        "votes": nir.Linear(votes.T.astype(np.float32)),
    }


def export_nir(model: Model, path: str | Path) -> None:
    with replacing(path, EXPORT) as scratch:
        nir.write(scratch, nir_graph(model))
