"""Spiking networks that learn by STDP, on Numba CPU and CUDA kernels. See docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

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
    from topspark.jobs import resume as resume
    from topspark.jobs import train as train
    from topspark.model import Model as Model
    from topspark.model.export import export_nir as export_nir
    from topspark.model.file import load_model as load_model
    from topspark.model.file import save_model as save_model
    from topspark.model.parameters import Parameters as Parameters
    from topspark.model.presets import preset_parameters as preset_parameters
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
    "from_arrays": "data",
    "load_dataset": "data",
    "load_model": "model.file",
    "preset_parameters": "model.presets",
    "resume": "jobs",
    "save_model": "model.file",
    "train": "jobs",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'topspark' has no attribute {name!r}")
    return getattr(importlib.import_module(f"topspark.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
