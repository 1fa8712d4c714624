"""The two starting points for parameters: the paper's network, and ours."""

from typing import Any

from topspark.data import Dataset
from topspark.errors import TopSparkError
from topspark.names import PRESETS
from topspark.parameters import Parameters

STDP2_POTENTIATION = 0.03


def default_preset(dataset: Dataset) -> str:
    return "paper" if dataset.info.builtin else "tuned"


def preset_parameters(dataset: Dataset, preset: str | None = None, **settings: Any) -> Parameters:
    """The preset's values for this data, with `settings` in place of any of them."""
    preset = preset or default_preset(dataset)
    if preset not in PRESETS:
        raise TopSparkError(f"preset must be {' or '.join(PRESETS)}, not {preset!r}.")
    # Rules below depend on the size and the learning rule, which the settings may change.
    shape = Parameters().changed(**{k: settings[k] for k in ("neurons", "rule") if k in settings})
    values = _paper(shape, dataset) if preset == "paper" else _tuned(shape, dataset)
    return Parameters().changed(**(values | settings))


def _paper(shape: Parameters, dataset: Dataset) -> dict[str, Any]:
    values: dict[str, Any] = {"weight_norm": dataset.info.inputs / 10}
    if shape.rule == "stdp2":
        values["potentiation"] = STDP2_POTENTIATION
    return values


def _tuned(shape: Parameters, dataset: Dataset) -> dict[str, Any]:
    return {
        "timesteps": 10,
        "presentations": 120_000,
        "input_norm": 9.3,
        "max_rate": 512,
        "spacing": "even",
        "weight_metric": "l2",
        "weight_norm": 5,
        "depression": 0,
        "readout": "proportion",
        "theta_plus": shape.neurons / 50,
        "potentiation": 0.02,
    }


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
