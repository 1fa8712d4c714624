"""The starting points for parameters: the paper's network, and two of ours."""

import math
from typing import Any

import numpy as np

from topspark.data import DataInfo, Dataset
from topspark.data.arrays import Array, to_host
from topspark.data.coding import FEW_CURVES
from topspark.errors import TopSparkError
from topspark.limits import MAX_NEURONS
from topspark.model.local import field_shape, patches, picture_shape, receptive_fields
from topspark.model.parameters import Parameters, checked_value
from topspark.model.timed import is_from_camera, require_suited_spacing, timed_values
from topspark.names import PRESETS

STDP2_POTENTIATION = 0.03
_NEURONS_PER_CLASS = 4
_LOCAL_SYNAPSES = 2_000_000
# The settings that other values are derived from.
_SHAPING = ("neurons", "rule", "patch", "stride")


def default_preset(dataset: Dataset) -> str:
    if is_from_camera(dataset.info):
        return "local"
    return "paper" if dataset.info.builtin else "tuned"


def default_neurons(info: DataInfo, samples: int | None = None) -> int:
    """400, but enough that every class gets some, and for a small table no more than its rows."""
    neurons = min(Parameters.neurons, samples) if info.coding and samples else Parameters.neurons
    return min(max(neurons, _NEURONS_PER_CLASS * len(info.classes)), MAX_NEURONS)


def preset_parameters(dataset: Dataset, preset: str | None = None, **settings: Any) -> Parameters:
    """The preset's values for this data, with `settings` in place of any of them."""
    preset = preset or default_preset(dataset)
    if preset not in PRESETS:
        raise TopSparkError(f"preset must be {' or '.join(PRESETS)}, not {preset!r}.")
    shape = preset_shape(dataset.info, preset, settings, len(dataset.train))
    values = {"paper": _paper, "tuned": _tuned, "local": _local}[preset](shape, dataset)
    asked = shape.changed(**{k: settings[k] for k in ("timesteps", "spacing") if k in settings})
    require_suited_spacing(settings.get("spacing"), dataset.info)
    values |= timed_values(preset, values, asked, settings, dataset)
    return shape.changed(**(values | settings))


def preset_shape(
    info: DataInfo, preset: str, settings: dict[str, Any], samples: int | None = None
) -> Parameters:
    """The patches, neurons and learning rule, from which the preset's other values follow."""
    given = {name: checked_value(name, value) for name, value in settings.items()}
    shape = {name: given[name] for name in _SHAPING if name in given}
    if preset != "local":
        return Parameters().changed(**{"neurons": default_neurons(info, samples)} | shape)
    if "patch" not in shape:
        shape["patch"] = max(4, (35 * min(picture_shape(info)[:2]) + 50) // 100)
    if patch := shape["patch"]:
        shape.setdefault("stride", max(1, (3 * patch + 5) // 10))
    inputs = math.prod(field_shape(Parameters().changed(**shape), info))
    fitting = _LOCAL_SYNAPSES // inputs // 64 * 64
    return Parameters().changed(**{"neurons": min(max(64, fitting), 384)} | shape)


def _paper(shape: Parameters, dataset: Dataset) -> dict[str, Any]:
    values: dict[str, Any] = {"weight_norm": field_shape(shape, dataset.info)[1] / 10}
    if shape.rule == "stdp2":
        values["potentiation"] = STDP2_POTENTIATION
    return values


def _local(shape: Parameters, dataset: Dataset) -> dict[str, Any]:
    """docs/local.md gives the reason for each difference from `tuned`."""
    images = len(dataset.train)
    length = max(images, min(60_000, 20 * images))
    return _tuned(shape, dataset, rate=1000, reset=0.45) | {
        "presentations": length,
        "potentiation_halving": length // 20,
        "readout": "learned",
    }


def _tuned(
    shape: Parameters, dataset: Dataset, rate: int = 500, reset: float = 0.9
) -> dict[str, Any]:
    """docs/tuned.md gives the reason for each rule, and what it adds."""
    images, neurons, rest = len(dataset.train.images), shape.neurons, -65
    fields = receptive_fields(shape, dataset.info)
    input_norm = _typical_norm(patches(to_host(dataset.train.spread(2000).images), fields))
    weight_norm = 0.38 * input_norm
    # With only a handful of lit inputs, ten steps hold too few spikes to tell samples apart.
    stretch = max(1, round(4500 / rate / input_norm**2))
    curves = dataset.info.coding.curves if dataset.info.coding else 1
    if curves > 1:
        # Close values differ only in the heights of the same few curves, which takes more spikes.
        stretch = min(max(2, round(30 / input_norm**2)), 9)
    timesteps = 10 * stretch
    # What a neuron gains in a tenth of T from an image just like its weights. Potentials are set
    # in this unit, so the first spike comes about a third of the way in, on any data.
    gain = stretch * rate / 1000 * input_norm * weight_norm
    # With few images for each neuron, averaging and crowding out cost more than they bring.
    plenty = min(1, max(1 / 3, images / (30 * neurons)))
    # Broad curves make all samples alike, so a small rise of a threshold already sends them away.
    crowding = plenty / 5 if 1 < curves <= FEW_CURVES else plenty
    length = min(round(12_000 * math.sqrt(neurons)), 640_000, 200 * images)
    return {
        "timesteps": timesteps,
        "base_timesteps": timesteps,
        "presentations": max(length, images),
        "input_norm": input_norm,
        "max_rate": rate,
        "spacing": "even",
        "initial_weights": "images",
        "weight_metric": "l2",
        "weight_norm": weight_norm,
        "v_rest": rest,
        "v_reset": rest + reset * gain,
        "v_threshold": rest + 1.9 * gain,
        "refractory": 1,
        "inhibition": 20 * gain,
        "theta_plus": 0.0006 * crowding * gain,
        "tau_theta": 100 * neurons * timesteps,
        "tau_trace": 3.5,
        "depression": 0,
        "potentiation": 0.15 * plenty,
        "potentiation_halving": length // 20,
        "readout": "proportion",
    }


def _typical_norm(sample: Array) -> float:
    """The L2 norm of the median image, once its brightest pixel is 1."""
    peaks = sample.max(1)
    if not peaks.any():
        return 1.0
    # From integers, so that every machine gets the same parameters.
    squares = np.einsum("ij,ij->i", sample, sample, dtype=np.int64)
    return round(float(np.median(np.sqrt(squares[peaks > 0]) / peaks[peaks > 0])), 2)


def compared_parameters(
    dataset: Dataset, preset: str | None = None, **settings: Any
) -> dict[str, Parameters]:
    """The four networks of `topspark run`."""
    reduced = preset_parameters(dataset, preset or "paper", **settings)
    common = {k: settings[k] for k in ("neurons", "presentations", "seed") if k in settings}
    return {
        "baseline": reduced.changed(timesteps=reduced.base_timesteps, scaling="topspark"),
        "direct": reduced.changed(scaling="direct"),
        "topspark": reduced.changed(scaling="topspark"),
        "tuned": preset_parameters(dataset, "tuned", **common),
    }
