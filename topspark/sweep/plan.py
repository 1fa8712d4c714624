"""From lists of option values to runs, each with a key that names its computation."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from topspark.data import Dataset, Split, load_dataset
from topspark.model.parameters import checked_value
from topspark.model.presets import default_preset, preset_parameters
from topspark.sweep.validation import set_aside

# Parameters that have an option, and a column in results.csv, of their own.
NAMED = ("neurons", "rule", "scaling", "timesteps", "presentations", "seed")


class Request(NamedTuple):
    dataset: str
    preset: str | None
    early_exit: bool
    settings: dict[str, Any]


class DataOptions(NamedTuple):
    data_dir: Path | None = None
    label_column: str | None = None
    label_size: int | None = None
    validation_size: int | None = None
    test_size: int | None = None


class Data(NamedTuple):
    dataset: Dataset  # Without the validation images.
    labelling: Split
    validation: Split
    test: Split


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
            "dataset": self.dataset,
            "preset": self.preset,
            **{name: self.parameters[name] for name in NAMED if name != "seed"},
            "set": " ".join(_assignment_texts(self.assignments)),
            "early_exit": self.early_exit,
            **self.sizes,
        }

    def setting(self) -> tuple[Any, ...]:
        return tuple(self.fields().values())

    def is_unreduced(self) -> bool:
        at_base = self.parameters["timesteps"] == self.parameters["base_timesteps"]
        return at_base and self.preset == "paper" and not self.early_exit


class Plan(NamedTuple):
    runs: list[Run]
    data: dict[str, Data]  # By `Run.data`.


def grid(
    datasets: Sequence[str],
    presets: Sequence[str | None] = (None,),
    early_exits: Sequence[bool] = (False,),
    **axes: Sequence[Any],
) -> list[Request]:
    """Every combination. `axes` gives each model parameter's values, which may be text."""
    checked = [[checked_value(name, value) for value in values] for name, values in axes.items()]
    return [
        Request(dataset, preset, early_exit, dict(zip(axes, values, strict=True)))
        for dataset, preset, early_exit, *values in itertools.product(
            datasets, presets, early_exits, *checked
        )
    ]


def planned(requests: Iterable[Request], options: DataOptions) -> Plan:
    """Load the data and resolve every request, so that a mistake shows before any work."""
    plan = Plan([], {})
    loaded: dict[tuple[str, int | None], str] = {}
    for request in requests:
        seed = request.settings.get("seed", 0)
        # Data with no test part has another hold-out for each seed, as it has in `train`.
        name = loaded.get((request.dataset, None)) or loaded.get((request.dataset, seed))
        if name is None:
            name, data = _load(request.dataset, seed, options)
            loaded[request.dataset, data.dataset.info.hold_out_seed] = name
            plan.data[name] = data
        plan.runs.append(_run(request, name, plan.data[name], options))
    return plan


def _load(source: str, seed: int, options: DataOptions) -> tuple[str, Data]:
    whole = load_dataset(
        source, data_dir=options.data_dir, label_column=options.label_column, seed=seed
    )
    digest = hashlib.sha256(whole.info.fingerprint.encode())
    for array in (whole.test.images, whole.test.labels):
        digest.update(b"" if array is None else array.tobytes())
    dataset, validation = set_aside(whole, options.validation_size)
    labelling, test = dataset.train.first(options.label_size), whole.test.first(options.test_size)
    return digest.hexdigest()[:16], Data(dataset, labelling, validation, test)


def _run(request: Request, fingerprint: str, data: Data, options: DataOptions) -> Run:
    preset = request.preset or default_preset(data.dataset)
    parameters = preset_parameters(data.dataset, preset, **request.settings)
    sizes = {
        "label_size": len(data.labelling.images),
        "validation_size": len(data.validation.images),
        "test_size": len(data.test.images),
    }
    # The kernels see only scaled values, so `direct` and `topspark` at T0 share a key.
    as_run = asdict(parameters.scaled()) | {"scaling": None}
    identity = json.dumps([as_run, fingerprint, sizes, request.early_exit], sort_keys=True)
    source = request.dataset if data.dataset.info.builtin else Path(request.dataset).resolve()
    assignments = {k: v for k, v in request.settings.items() if k not in NAMED}
    named = options._asdict() | {
        "data_dir": options.data_dir and options.data_dir.resolve(),
        "validation_size": sizes["validation_size"],
    }
    named |= {name: value for name, value in request.settings.items() if name in NAMED}
    arguments = _arguments({"dataset": source, "preset": preset} | named, assignments)
    return Run(
        key=hashlib.sha256(identity.encode()).hexdigest()[:24],
        dataset=request.dataset,
        data=fingerprint,
        preset=preset,
        early_exit=request.early_exit,
        parameters=asdict(parameters),
        assignments=assignments,
        sizes=sizes,
        arguments=arguments + ["--early-exit"] * request.early_exit,
    )


def _arguments(options: Mapping[str, Any], assignments: Mapping[str, Any]) -> list[str]:
    pairs = [(f"--{k.replace('_', '-')}", str(v)) for k, v in options.items() if v is not None]
    pairs += [("--set", text) for text in _assignment_texts(assignments)]
    return list(itertools.chain(*pairs))


def _assignment_texts(assignments: Mapping[str, Any]) -> list[str]:
    return [f"{name}={value}".removesuffix(".0") for name, value in sorted(assignments.items())]
