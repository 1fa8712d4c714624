"""The model file: one safetensors file, which holds no code. docs/model-files.md has the format."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from topspark.data import DataInfo
from topspark.data.arrays import Array
from topspark.errors import TopSparkError
from topspark.files import Kind, replacing, resolved
from topspark.limits import require_memory
from topspark.model import Model
from topspark.model.parameters import Parameters
from topspark.model.perceptron import Perceptron
from topspark.model.readout import ClassStatistics

FORMAT_VERSION = 2
_LONGEST_HEADER = 100_000_000  # The limit of safetensors itself.


def _header(path: Path) -> bytes:
    """Read alone, so that a model that was cut short is still known as one."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        return file.read(length) if length <= _LONGEST_HEADER else b""


MODEL = Kind("a TopSpark model", lambda path: b'"format":"topspark"' in _header(path))


def checkpoint_path(out: str | Path) -> Path:
    """Where unfinished work for `out` is kept: in it, unless that would cost a finished model."""
    path = resolved(out)
    while path.is_file() and b'"class_spikes":{' in _header(path):
        path = path.with_name(f"{path.name}.checkpoint")
    return path


def save_model(model: Model, path: str | Path) -> None:
    """Write the model. A file already at `path` stays whole until the new one is."""
    tensors = {"weights": model.weights, "thetas": model.thetas, "labels": model.neuron_labels}
    if model.statistics:
        tensors["class_spikes"] = model.statistics.spikes
        tensors["class_images"] = model.statistics.images
        if perceptron := model.statistics.perceptron:
            tensors["perceptron_weights"] = perceptron.weights
            tensors["perceptron_sums"] = perceptron.sums
    if model.exit_lead is not None:
        tensors["exit_lead"] = np.array([model.exit_lead], np.float32)
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    # safetensors ends the process, with no exception, if its copies do not fit.
    require_memory(3 * model.weights.nbytes, f"Saving {path}", "Use fewer --neurons.")
    metadata = {
        "format": "topspark",
        "format_version": str(FORMAT_VERSION),
        "parameters": json.dumps(asdict(model.parameters)),
        "data": json.dumps(model.data.to_json()),
        "presented": str(model.presented),
    }
    metadata["sha256"] = _checksum(tensors, metadata)
    with replacing(path, MODEL) as scratch:
        scratch.write_bytes(save(tensors, metadata))


def load_model(path: str | Path) -> Model:
    if not resolved(path).is_file():
        raise TopSparkError(f"There is no model file {path}. `topspark train --out` makes one.")
    try:
        with safe_open(resolved(path), "numpy") as file:
            metadata = file.metadata() or {}
            _require_known_format(path, metadata)
            size = resolved(path).stat().st_size
            require_memory(3 * size, f"Loading {path}", "Use a larger machine.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata.pop("sha256") != _checksum(tensors, metadata):
            raise ValueError("its checksum does not match")
        return _model_from(tensors, metadata)
    except TopSparkError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise TopSparkError(
            f"{path} is damaged or is not a TopSpark model ({error}). Copy or train it again."
        ) from error


def _require_known_format(path: str | Path, metadata: dict[str, str]) -> None:
    if metadata.get("format") != "topspark":
        raise TopSparkError(f"{path} is a safetensors file, but not a TopSpark model.")
    if (version := int(metadata["format_version"])) > FORMAT_VERSION:
        raise TopSparkError(
            f"{path} has the newer format {version}; this TopSpark reads up to {FORMAT_VERSION}. "
            "Upgrade TopSpark."
        )


def _checksum(tensors: dict[str, Array], metadata: dict[str, str]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].data)
    return digest.hexdigest()


def _model_from(tensors: dict[str, Array], metadata: dict[str, str]) -> Model:
    parameters = Parameters(**json.loads(metadata["parameters"]))
    data = DataInfo.from_json(json.loads(metadata["data"]))
    statistics = perceptron = None
    if "perceptron_sums" in tensors:
        perceptron = Perceptron(tensors["perceptron_weights"], tensors["perceptron_sums"])
    if "class_spikes" in tensors:
        statistics = ClassStatistics(tensors["class_spikes"], tensors["class_images"], perceptron)
    exit_lead = tensors["exit_lead"].item() if "exit_lead" in tensors else None
    weights, thetas, presented = tensors["weights"], tensors["thetas"], int(metadata["presented"])
    if metadata["format_version"] == "1":
        data = data.upgraded(weights)
    return Model(parameters, data, weights, thetas, presented, statistics, exit_lead)
