"""From lists of option values to runs, each with a key that names its computation."""

import hashlib
import itertools
import json
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from topspark.files import resolved
from topspark.kernels.formulas import constant_names
from topspark.model.parameters import Parameters, checked_value
from topspark.model.presets import default_preset, preset_parameters
from topspark.report.units import readable
from topspark.sweep.validation import DataOptions, SweepData, load_split

# Parameters that have an option, and a column in results.csv, of their own.
NAMED = ("neurons", "rule", "scaling", "timesteps", "presentations", "seed")
_FORMULAS = ("on_pre", "on_post")
# Every key holds these. A later parameter enters only if it is off its default, so that adding one
# changes no stored run's key. Never edit this list.
_ALWAYS_IN_KEY = (
    *NAMED, "base_timesteps", "refractory", "v_rest", "v_reset", "v_threshold", "inhibition",
    "theta_plus", "theta_power", "tau_membrane", "tau_trace", "tau_theta", "max_rate", "input_norm",
    "spacing", "depression", "potentiation", "potentiation_halving", "weight_metric", "weight_norm",
    "initial_weights", "readout",
)  # fmt: skip


class GridPoint(NamedTuple):
    dataset: str
    preset: str | None
    early_exit: bool
    settings: dict[str, Any]


@dataclass(frozen=True)
class Run:
    """Plain values only, so that a release with other parameters still reads a stored one."""

    key: str  # Equal for runs that are the same computation.
    dataset: str
    data: str  # The fingerprint of the training and test data.
    preset: str
    early_exit: bool
    parameters: dict[str, Any]  # Before scaling.
    assignments: dict[str, Any]  # What --set changed.
    sizes: dict[str, int]
    arguments: list[str]  # Of the `topspark train` that gives the same model.

    def fields(self) -> dict[str, Any]:
        """What a user would call this run's setting: everything but the seed."""
        return {
            "dataset": readable(self.dataset),
            "preset": self.preset,
            **{name: self.parameters[name] for name in NAMED if name != "seed"},
            "set": " ".join(_assignment_texts(self.assignments, shlex.quote)),
            "early_exit": self.early_exit,
            **self.sizes,
        }

    def setting(self) -> tuple[Any, ...]:
        return tuple(self.fields().values())

    def has_formula(self) -> bool:
        return any(name in self.assignments for name in _FORMULAS)

    def is_unreduced(self) -> bool:
        at_base = self.parameters["timesteps"] == self.parameters["base_timesteps"]
        return at_base and self.preset == "paper" and not self.early_exit


class Plan(NamedTuple):
    runs: list[Run]
    data: dict[str, SweepData]  # By `Run.data`.
    paper: bool = False  # Whether the report is set against the paper's claims.


def grid(
    datasets: Sequence[str],
    presets: Sequence[str | None] = (None,),
    early_exits: Sequence[bool] = (False,),
    **axes: Sequence[Any],
) -> list[GridPoint]:
    """Every combination. `axes` gives each model parameter's values, which may be text."""
    checked = [[checked_value(name, value) for value in values] for name, values in axes.items()]
    combinations = [dict(zip(axes, values, strict=True)) for values in itertools.product(*checked)]
    # A constant is left out where another formula of the grid names it, and this one does not.
    named = {name for settings in combinations for name in _constants(settings)}
    own = (
        {k: v for k, v in settings.items() if k not in named or k in _constants(settings)}
        for settings in combinations
    )
    distinct = {tuple(settings.items()): settings for settings in own}.values()
    return [GridPoint(*one) for one in itertools.product(datasets, presets, early_exits, distinct)]


def _constants(settings: Mapping[str, Any]) -> set[str]:
    """Those that the formulas name, as `--set` spells them."""
    try:
        names = constant_names(*(settings.get(name, "") for name in _FORMULAS))
    except ValueError:  # `planned` says what is wrong.
        return set()
    return {f"rule.{name}" for name in names if name != "depression"}


def planned(requests: Iterable[GridPoint], options: DataOptions) -> Plan:
    """Load the data and resolve every request, so that a mistake shows before any work."""
    plan = Plan([], {})
    loaded: dict[tuple[str, int | None], SweepData] = {}
    for request in requests:
        seed = request.settings.get("seed", 0)
        # Data with no test part has another hold-out for each seed, as it has in `train`.
        data = loaded.get((request.dataset, None)) or loaded.get((request.dataset, seed))
        if data is None:
            data = load_split(request.dataset, seed, options)
            loaded[request.dataset, data.dataset.info.hold_out_seed] = data
            plan.data[data.fingerprint] = data
        plan.runs.append(_run(request, data, options))
    return plan


def run_key(parameters: Parameters, data: SweepData, early_exit: bool) -> str:
    # The kernels see only scaled values, so `direct` and `topspark` at the base T share a key.
    values, defaults = asdict(parameters.scaled()) | {"scaling": None}, asdict(type(parameters)())
    as_run = {k: v for k, v in values.items() if k in _ALWAYS_IN_KEY or v != defaults[k]}
    identity = [as_run, data.fingerprint, data.sizes(), early_exit, *data.picks()]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:24]


def _run(request: GridPoint, data: SweepData, options: DataOptions) -> Run:
    preset = request.preset or default_preset(data.dataset)
    parameters = preset_parameters(data.dataset, preset, **request.settings)
    source = request.dataset if data.dataset.info.builtin else resolved(request.dataset)
    assignments = {k: v for k, v in request.settings.items() if k not in NAMED}
    named = options._asdict() | {
        "data_dir": options.data_dir and resolved(options.data_dir),
        "validation_size": len(data.validation),
    }
    named |= {name: value for name, value in request.settings.items() if name in NAMED}
    arguments = _arguments({"dataset": source, "preset": preset} | named, assignments)
    return Run(
        key=run_key(parameters, data, request.early_exit),
        dataset=request.dataset,
        data=data.fingerprint,
        preset=preset,
        early_exit=request.early_exit,
        parameters=asdict(parameters),
        assignments=assignments,
        sizes=data.sizes(),
        arguments=arguments + ["--early-exit"] * request.early_exit,
    )


def _arguments(options: Mapping[str, Any], assignments: Mapping[str, Any]) -> list[str]:
    pairs = [(f"--{k.replace('_', '-')}", str(v)) for k, v in options.items() if v is not None]
    pairs += [("--set", text) for text in _assignment_texts(assignments)]
    return list(itertools.chain(*pairs))


def _assignment_texts(
    assignments: Mapping[str, Any], quoted: Callable[[str], str] = str
) -> list[str]:
    return [
        f"{name}={quoted(value) if isinstance(value, str) else str(value).removesuffix('.0')}"
        for name, value in sorted(assignments.items())
    ]
