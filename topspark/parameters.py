"""Every setting of a network, its checks, and the TopSpark scaling (Eq. 2 to 4)."""

import difflib
import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import Any, NamedTuple, Self

from topspark.errors import TopSparkError
from topspark.limits import MAX_NEURONS, MAX_PRESENTATIONS, MAX_TIMESTEPS

CHOICES: dict[str, tuple[str, ...]] = {
    "rule": ("stdp1", "stdp2"),
    "scaling": ("topspark", "direct"),
    "spacing": ("random", "even"),
    "weight_metric": ("l1", "l2"),
    "initial_weights": ("uniform", "images"),
    "readout": ("class", "proportion"),
}
_VOLTS, _POSITIVE, _TIME = (-1e6, 1e6), (0, 1e6), (1e-3, 1e30)
_RANGES: dict[str, tuple[float, float]] = {
    "neurons": (1, MAX_NEURONS),
    "timesteps": (1, MAX_TIMESTEPS),
    "presentations": (0, MAX_PRESENTATIONS),
    "seed": (0, 2**32 - 1),
    "base_timesteps": (1, MAX_TIMESTEPS),
    "refractory": (0, MAX_TIMESTEPS),
    "v_rest": _VOLTS,
    "v_reset": _VOLTS,
    "v_threshold": _VOLTS,
    "inhibition": _POSITIVE,
    "theta_plus": _POSITIVE,
    "theta_power": (0, 2),
    "tau_membrane": _TIME,
    "tau_trace": _TIME,
    "tau_theta": _TIME,
    "max_rate": _POSITIVE,
    "input_norm": _POSITIVE,
    "depression": (0, 1),
    "potentiation": (0, 1),
    "potentiation_halving": (0, MAX_PRESENTATIONS),
    "weight_norm": (1e-3, 1e6),
}


class Decays(NamedTuple):
    """Computed here, once, because `exp` differs in its last bit between libraries."""

    membrane: float
    trace: float
    theta_per_image: float


@dataclass(frozen=True)
class Parameters:
    """The defaults are preset `paper` for 784 inputs. docs/model.md explains each."""

    neurons: int = 400
    timesteps: int = 30
    presentations: int = 60_000
    rule: str = "stdp1"
    scaling: str = "topspark"
    seed: int = 0
    base_timesteps: int = 350
    refractory: int = 5
    v_rest: float = -65.0
    v_reset: float = -60.0
    v_threshold: float = -52.0
    inhibition: float = 120.0
    theta_plus: float = 1.0
    theta_power: float = 0.5
    tau_membrane: float = 100.0
    tau_trace: float = 20.0
    tau_theta: float = 1e6
    max_rate: float = 128.0
    input_norm: float = 0.0
    spacing: str = "random"
    depression: float = 1e-4
    potentiation: float = 1e-2
    potentiation_halving: int = 0
    weight_metric: str = "l1"
    weight_norm: float = 78.4
    initial_weights: str = "uniform"
    readout: str = "class"

    def __post_init__(self) -> None:
        for name in _TYPES:
            object.__setattr__(self, name, checked_value(name, getattr(self, name)))
        if self.v_threshold <= self.v_reset:
            raise TopSparkError(
                f"v_threshold ({self.v_threshold:g}) must be above v_reset ({self.v_reset:g})."
            )

    def changed(self, **settings: Any) -> Self:
        return replace(self, **{name: checked_value(name, v) for name, v in settings.items()})

    def scaled(self) -> Self:
        """The values that the kernels run with. Scale only the parameters a model was given."""
        if self.scaling == "direct" or self.timesteps == self.base_timesteps:
            return self
        ratio = Fraction(self.timesteps, self.base_timesteps)
        gap = Fraction(str(self.v_threshold)) - Fraction(str(self.v_reset))
        return replace(
            self,
            v_threshold=self.v_reset + math.ceil(ratio * gap),
            # No image outlasts MAX_TIMESTEPS, so a longer period would act the same.
            refractory=min(math.ceil(ratio * self.refractory), MAX_TIMESTEPS),
            theta_plus=float(ratio * Fraction(self.theta_plus)),
        )

    def decays(self) -> Decays:
        return Decays(
            membrane=math.exp(-1 / self.tau_membrane),
            trace=math.exp(-1 / self.tau_trace),
            theta_per_image=math.exp(-self.timesteps / self.tau_theta),
        )


_TYPES: dict[str, Any] = {field.name: field.type for field in fields(Parameters)}


def checked_value(name: str, value: Any) -> Any:
    """Return `value`, which may be text, as the type of parameter `name`, if it is in range."""
    if name not in _TYPES:
        near = difflib.get_close_matches(name, _TYPES, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"There are: {', '.join(_TYPES)}."
        raise TopSparkError(f"There is no parameter {name!r}. {hint}")
    if name in CHOICES:
        if value not in CHOICES[name]:
            raise TopSparkError(f"{name} must be {' or '.join(CHOICES[name])}, not {value!r}.")
        return str(value)
    low, high = _RANGES[name]
    try:
        number = float(value) if isinstance(value, str | numbers.Real) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    whole = _TYPES[name] is int
    if not low <= number <= high or (whole and not number.is_integer()):
        span = (
            f"whole number from {low:,} to {high:,}"
            if whole
            else f"number from {low:g} to {high:g}"
        )
        raise TopSparkError(f"{name} must be a {span}, not {value!r}.")
    return _TYPES[name](number)


def split_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Turn the texts of `--set NAME=VALUE` into a dictionary, with the values still as text."""
    settings = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise TopSparkError(f"--set takes NAME=VALUE, not {assignment!r}.")
        settings[name.strip()] = value.strip()
    return settings
