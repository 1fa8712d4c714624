"""Spiking networks that learn by STDP, on Numba CPU and CUDA kernels. See docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from topspark.adapt.governor import Governor as Governor
    from topspark.backends.compute import Compute as Compute
    from topspark.classifier import TopSparkClassifier as TopSparkClassifier
    from topspark.data import Dataset as Dataset
    from topspark.data import from_arrays as from_arrays
    from topspark.data import load_dataset as load_dataset
    from topspark.errors import TopSparkError as TopSparkError
    from topspark.jobs import Result as Result
    from topspark.jobs import compare_networks as compare_networks
    from topspark.jobs import evaluate as evaluate
    from topspark.jobs import infer as infer
    from topspark.jobs import load_history as load_history
    from topspark.jobs import resume as resume
    from topspark.jobs import train as train
    from topspark.model import Model as Model
    from topspark.model.export import export_nir as export_nir
    from topspark.model.file import load_model as load_model
    from topspark.model.file import save_model as save_model
    from topspark.model.parameters import Parameters as Parameters
    from topspark.model.presets import preset_parameters as preset_parameters
    from topspark.model.synapses import footprint_bytes as footprint_bytes
    from topspark.model.synapses import synapse_weights as synapse_weights
    from topspark.show.answers import plot_confusion as plot_confusion
    from topspark.show.answers import plot_history as plot_history
    from topspark.show.answers import plot_mistakes as plot_mistakes
    from topspark.show.job import show_model as show_model
    from topspark.show.network import plot_neurons_per_class as plot_neurons_per_class
    from topspark.show.network import plot_thetas as plot_thetas
    from topspark.show.network import plot_weights as plot_weights
    from topspark.show.spikes import plot_potentials as plot_potentials
    from topspark.show.spikes import plot_raster as plot_raster
    from topspark.simulator import Simulator as Simulator

# Each name is imported at its first use, so that the command line starts fast.
_HOMES = {
    "Compute": "backends.compute",
    "Dataset": "data",
    "Governor": "adapt.governor",
    "Model": "model",
    "Parameters": "model.parameters",
    "Result": "jobs",
    "Simulator": "simulator",
    "TopSparkClassifier": "classifier",
    "TopSparkError": "errors",
    "compare_networks": "jobs",
    "evaluate": "jobs",
    "export_nir": "model.export",
    "footprint_bytes": "model.synapses",
    "from_arrays": "data",
    "infer": "jobs",
    "load_dataset": "data",
    "load_history": "jobs",
    "load_model": "model.file",
    "plot_confusion": "show.answers",
    "plot_history": "show.answers",
    "plot_mistakes": "show.answers",
    "plot_neurons_per_class": "show.network",
    "plot_potentials": "show.spikes",
    "plot_raster": "show.spikes",
    "plot_thetas": "show.network",
    "plot_weights": "show.network",
    "preset_parameters": "model.presets",
    "resume": "jobs",
    "save_model": "model.file",
    "show_model": "show.job",
    "synapse_weights": "model.synapses",
    "train": "jobs",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'topspark' has no attribute {name!r}")
    return getattr(importlib.import_module(f"topspark.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
