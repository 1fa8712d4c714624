"""The model file: one safetensors file, which holds no code. docs/models.md has the format."""

import hashlib
import json
import math
from dataclasses import asdict
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from topspark.data import DataInfo
from topspark.data.arrays import Array
from topspark.errors import TopSparkError
from topspark.files import Kind, replacing, resolved
from topspark.limits import MAX_PRESENTATIONS, require_memory
from topspark.model import Model
from topspark.model.parameters import Parameters
from topspark.model.readout import DEAD, ClassStatistics

FORMAT_VERSION = 1
_LONGEST_HEADER = 100_000_000  # The limit of safetensors itself.


def _is_model(path: Path) -> bool:
    """By the header alone, so that a model that was cut short can be trained again."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        return length <= _LONGEST_HEADER and b'"format":"topspark"' in file.read(length)


MODEL = Kind("a TopSpark model", _is_model)


def save_model(model: Model, path: str | Path) -> None:
    """Write the model. A file already at `path` stays whole until the new one is."""
    tensors = {"weights": model.weights, "thetas": model.thetas}
    if model.statistics:
        tensors["labels"] = model.statistics.neuron_labels()
        tensors["class_spikes"] = model.statistics.spikes
        tensors["class_images"] = model.statistics.images
    else:
        tensors["labels"] = np.full(len(model.thetas), DEAD, np.int32)
    if model.exit_lead is not None:
        tensors["exit_lead"] = np.array([model.exit_lead], np.float32)
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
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
    neurons, classes = parameters.neurons, len(data.classes)

    def checked(name: str, dtype: type, shape: tuple[int, ...], most: float = 1e30) -> Array:
        # The kernels check no bounds, so nothing of the wrong shape may reach them.
        tensor = tensors[name]
        if tensor.dtype != dtype or tensor.shape != shape:
            raise ValueError(f"{name} has the wrong type or shape")
        if not 0 <= tensor.min() <= tensor.max() <= most:
            raise ValueError(f"{name} is out of range")
        return tensor

    statistics, exit_lead, presented = None, None, int(metadata["presented"])
    if not 0 <= presented <= MAX_PRESENTATIONS:
        raise ValueError("its position in training is out of range")
    if "class_spikes" in tensors:
        statistics = ClassStatistics(
            checked("class_spikes", np.float64, (neurons, classes)),
            checked("class_images", np.float64, (classes,)),
        )
    if "exit_lead" in tensors:
        exit_lead = float(checked("exit_lead", np.float32, (1,), math.inf)[0])
    weights = checked("weights", np.float32, (neurons, data.inputs), 1)
    thetas = checked("thetas", np.float32, (neurons,))
    return Model(parameters, data, weights, thetas, presented, statistics, exit_lead)
