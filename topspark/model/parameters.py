"""Every setting of a network, its checks, and the TopSpark scaling (Eq. 2 to 4)."""

import difflib
import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Any, NamedTuple, Self

from topspark.errors import TopSparkError
from topspark.kernels import formulas
from topspark.limits import MAX_INPUTS, MAX_NEURONS, MAX_PRESENTATIONS, MAX_TIMESTEPS

_NAMED = "rule."
_VOLTS, _POSITIVE, _TIME = (-1e6, 1e6), (0, 1e6), (1e-3, 1e30)


def _number(default: float, span: tuple[float, float]) -> Any:
    return field(default=default, metadata={"span": span})


def _choice(*choices: str) -> Any:
    """The first is the default."""
    return field(default=choices[0], metadata={"choices": choices})


def _formula() -> Any:
    """Empty for the built-in one."""
    return field(default="", metadata={"formula": True})


class Decays(NamedTuple):
    """Computed here, once, because `exp` differs in its last bit between libraries."""

    membrane: float
    trace: float
    theta_per_image: float


@dataclass(frozen=True)
class Parameters:
    """The defaults are preset `paper` for 784 inputs. docs/model.md explains each."""

    neurons: int = _number(400, (1, MAX_NEURONS))
    timesteps: int = _number(30, (1, MAX_TIMESTEPS))
    presentations: int = _number(60_000, (0, MAX_PRESENTATIONS))
    rule: str = _choice("stdp1", "stdp2")
    scaling: str = _choice("topspark", "direct")
    seed: int = _number(0, (0, 2**32 - 1))
    base_timesteps: int = _number(350, (1, MAX_TIMESTEPS))
    refractory: int = _number(5, (0, MAX_TIMESTEPS))
    v_rest: float = _number(-65.0, _VOLTS)
    v_reset: float = _number(-60.0, _VOLTS)
    v_threshold: float = _number(-52.0, _VOLTS)
    inhibition: float = _number(120.0, _POSITIVE)
    theta_plus: float = _number(1.0, _POSITIVE)
    theta_power: float = _number(0.5, (0, 2))
    tau_membrane: float = _number(100.0, _TIME)
    tau_trace: float = _number(20.0, _TIME)
    tau_theta: float = _number(1e6, _TIME)
    max_rate: float = _number(128.0, _POSITIVE)
    input_norm: float = _number(0.0, _POSITIVE)
    spacing: str = _choice("random", "even", "first", "given")
    depression: float = _number(1e-4, (0, 1))
    potentiation: float = _number(1e-2, (0, 1))
    potentiation_halving: int = _number(0, (0, MAX_PRESENTATIONS))
    weight_metric: str = _choice("l1", "l2")
    weight_norm: float = _number(78.4, (1e-3, 1e6))
    initial_weights: str = _choice("uniform", "images")
    readout: str = _choice("class", "proportion", "evidence", "learned")
    patch: int = _number(0, (0, MAX_INPUTS))
    stride: int = _number(0, (0, MAX_INPUTS))
    normalisation: str = _choice("on", "off")
    weight_bits: int = _number(15, (2, 15))
    prune: float = _number(0.0, (0, 0.999))
    on_pre: str = _formula()
    on_post: str = _formula()
    # Name and value pairs, each set as `rule.NAME`.
    constants: tuple[tuple[str, float], ...] = ()

    def __post_init__(self) -> None:
        for name in _TYPES:
            object.__setattr__(self, name, checked_value(name, getattr(self, name)))
        if self.v_threshold <= self.v_reset:
            raise TopSparkError(
                f"v_threshold ({self.v_threshold:g}) must be above v_reset ({self.v_reset:g})."
            )
        if self.on_pre and self.rule != "stdp1":
            raise TopSparkError(f"{self.rule} learns nothing on an input's spike. Drop on_pre.")
        if self.stride and not self.patch:
            raise TopSparkError("stride is the distance between patches. Set patch too.")
        self.named_constants()

    def changed(self, /, **settings: Any) -> Self:
        checked = {name: checked_value(name, value) for name, value in settings.items()}
        named = {n.removeprefix(_NAMED): checked.pop(n) for n in settings if n.startswith(_NAMED)}
        constants = dict(checked.pop("constants", self.constants)) | named
        return replace(self, **checked, constants=tuple(constants.items()))

    def learning_rule(self) -> formulas.LearningRule:
        return formulas.learning_rule(self.on_pre, self.on_post)

    def named_constants(self) -> dict[str, float]:
        """Each one that the formulas name. `depression` is the parameter, unless it is given."""
        try:
            names = formulas.constant_names(self.on_pre, self.on_post)
        except ValueError as error:
            raise TopSparkError(f"on_pre and on_post cannot be used: {error}.") from None
        given = dict(self.constants)
        if "depression" in given and not self.on_pre:
            raise TopSparkError("rule.depression is for your own on_pre. Set depression instead.")
        if unused := sorted(given.keys() - set(names)):
            raise TopSparkError(f"No formula names {unused[0]}, so rule.{unused[0]} does nothing.")
        values = {"depression": self.depression} | given
        if missing := [name for name in names if name not in values]:
            raise TopSparkError(
                f"A formula names {missing[0]}, which is not w, pre, post or rate. "
                f"Give it a value with --set rule.{missing[0]}=NUMBER."
            )
        return {name: values[name] for name in names}

    def scaled(self) -> Self:
        """The values that the kernels run with. Scale only the parameters a model was given."""
        if self.scaling == "direct" or self.timesteps == self.base_timesteps:
            return self
        if self.scaling != "topspark":
            raise NotImplementedError(self.scaling)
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


_TYPES: dict[str, Any] = {f.name: f.type for f in fields(Parameters)}
_RANGES = {f.name: f.metadata["span"] for f in fields(Parameters) if "span" in f.metadata}
_FORMULAS = [f.name for f in fields(Parameters) if "formula" in f.metadata]
CHOICES: dict[str, tuple[str, ...]] = {
    f.name: f.metadata["choices"] for f in fields(Parameters) if "choices" in f.metadata
}


def checked_name(name: str) -> str:
    if name not in _TYPES and not name.startswith(_NAMED):
        near = difflib.get_close_matches(name, _TYPES, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"There are: {', '.join(_TYPES)}."
        raise TopSparkError(f"There is no parameter {name!r}. {hint}")
    return name


def checked_value(name: str, value: Any) -> Any:
    """Return `value`, which may be text, as the type of parameter `name`, if it is in range."""
    if name.startswith(_NAMED):
        return _checked_number(
            name, value, float, -formulas.LARGEST_CONSTANT, formulas.LARGEST_CONSTANT
        )
    if name == "constants":
        if not isinstance(value, list | tuple | dict):
            raise TopSparkError("Give a formula's constants one by one, as rule.NAME=NUMBER.")
        return tuple(sorted((k, checked_value(_NAMED + k, v)) for k, v in dict(value).items()))
    if name in _FORMULAS:
        return _checked_formula(name, value)
    checked_name(name)
    if name in CHOICES:
        if value not in CHOICES[name]:
            raise TopSparkError(f"{name} must be {' or '.join(CHOICES[name])}, not {value!r}.")
        return str(value)
    return _checked_number(name, value, _TYPES[name], *_RANGES[name])


def _checked_formula(name: str, value: Any) -> str:
    text = " ".join(str(value).split())
    try:
        if text:
            formulas.parsed(text)
    except ValueError as error:
        raise TopSparkError(f"{name} cannot be used: {error}.") from None
    return text


def _checked_number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    try:
        number = float(value) if isinstance(value, str | numbers.Real) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    whole = kind is int
    if not low <= number <= high or (whole and not number.is_integer()):
        span = (
            f"whole number from {low:,} to {high:,}"
            if whole
            else f"number from {low:g} to {high:g}"
        )
        raise TopSparkError(f"{name} must be a {span}, not {value!r}.")
    return kind(number)


def split_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Turn the texts of `--set NAME=VALUE` into a dictionary, with the values still as text."""
    settings = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise TopSparkError(f"--set takes NAME=VALUE, not {assignment!r}.")
        settings[checked_name(name.strip())] = value.strip()
    return settings
