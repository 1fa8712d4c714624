"""What the presets change where the time of a spike matters: recordings, and first spikes."""

from typing import Any

import numpy as np

from topspark.data import DataInfo, Dataset
from topspark.errors import TopSparkError
from topspark.model.local import patches, receptive_fields
from topspark.model.parameters import Parameters

_EVENT_STEPS, _PASSES = 10, 25
_CAMERA_SIDE = 16
_SAMPLED_VALUES, _SAMPLED_RECORDINGS = 2**26, 500
# These inputs do not spike in proportion to T, as the paper's rescaling assumes.
_SAME_AT_ANY_T = {"scaling": "direct", "theta_power": 0}


def is_from_camera(data: DataInfo) -> bool:
    """Whether they are events on a sensor that is large enough to cut into patches."""
    return data.spikes and not data.steps and min((data.picture_shape or (0,))[:2]) >= _CAMERA_SIDE


def timed_values(
    preset: str, values: dict[str, Any], asked: Parameters, settings: dict[str, Any], data: Dataset
) -> dict[str, Any]:
    """What replaces a preset's `values`. docs/spikes.md gives the reason for each."""
    if not data.info.spikes:
        return _first_spikes(preset, values, asked) if asked.spacing == "first" else {}
    if preset == "paper":
        return {"spacing": "given"} | ({"timesteps": data.info.steps} if data.info.steps else {})
    steps = asked.timesteps if "timesteps" in settings else data.info.steps or _EVENT_STEPS
    # What a neuron gains from a whole recording that is just like its weights.
    drive = _typical_spikes(data, asked, steps) * values["weight_norm"]
    rate_drive = values["inhibition"] / 2  # The same for pictures.
    # Short steps let few neurons cross together, so the first must be chosen on more of the input.
    rest, gap = values["v_rest"], min(max(0.19, 0.019 * steps), 0.45) * drive
    # A recording gives the same spikes each time, so further passes teach nothing new.
    length = min(values["presentations"], _PASSES * len(data.train))
    return _SAME_AT_ANY_T | {
        "spacing": "given",
        "presentations": length,
        "potentiation_halving": length // 20,
        "timesteps": steps,
        "base_timesteps": steps,
        "v_threshold": rest + gap,
        "v_reset": rest + 0.47 * gap,
        "inhibition": 2 * drive,
        "theta_plus": values["theta_plus"] * drive / rate_drive,
        "tau_theta": 100 * asked.neurons * steps,
        "tau_membrane": 10 * steps,
        "tau_trace": 10 * steps,
        "readout": "evidence" if preset == "tuned" else values["readout"],
    }


def _first_spikes(preset: str, values: dict[str, Any], asked: Parameters) -> dict[str, Any]:
    common = _SAME_AT_ANY_T | {"max_rate": 1000}
    if preset == "paper":
        reduced = Parameters().scaled()  # At the preset's own T.
        return common | {
            "v_threshold": reduced.v_threshold,
            "refractory": reduced.refractory,
            "theta_plus": reduced.theta_plus,
            "tau_theta": reduced.tau_theta * asked.timesteps / reduced.timesteps,
            "weight_norm": values["weight_norm"] / 2,
            "potentiation": 4 * values.get("potentiation", reduced.potentiation),
        }
    drive, rest = values["input_norm"] * values["weight_norm"], values["v_rest"]
    return common | {"v_threshold": rest + 0.45 * drive, "v_reset": rest}


def _typical_spikes(data: Dataset, shape: Parameters, steps: int) -> float:
    """The L2 norm of the spikes for each input, in the median recording or patch that has any."""
    most = max(1, min(_SAMPLED_RECORDINGS, _SAMPLED_VALUES // (data.info.inputs * steps)))
    counts = data.train.spread(most).images.trains(steps).sum(1)
    squares = np.square(patches(counts, receptive_fields(shape, data.info))).sum(1)
    return round(float(np.median(np.sqrt(squares[squares > 0]))), 2) if squares.any() else 1.0


def require_suited_spacing(spacing: str | None, data: DataInfo) -> None:
    if data.spikes and spacing not in ("given", None):
        raise TopSparkError(
            f"{data.name} holds spikes, which are used as they are. Drop spacing={spacing}."
        )
    if spacing == "given" and not data.spikes:
        raise TopSparkError(
            f"spacing=given needs spikes, and {data.name} holds intensities. Drop it, or add "
            "--coding spikes if the arrays are (samples, steps, inputs)."
        )
