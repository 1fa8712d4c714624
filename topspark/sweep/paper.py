"""The runs that reproduce the paper's evaluation, and our checks of its open parameters."""

from collections.abc import Sequence
from typing import Any

from topspark.errors import TopSparkError
from topspark.model.parameters import Parameters, checked_value
from topspark.sweep.plan import GridPoint, Plan, grid, planned
from topspark.sweep.validation import DataOptions

DATASETS = ("mnist", "fashion-mnist")
# Labelling with every image would add a third to the sweep's time.
_LABEL_SIZE = 20_000
BASELINE_TIMESTEPS = Parameters().base_timesteps
# Fig. 7 changes one parameter of direct reduction at a time.
ABLATIONS: dict[str, float] = {
    "v_threshold": Parameters().v_threshold - 1,
    "refractory": 1,
    "theta_plus": 0.0,
}
# The paper gives neither, and its comparison with direct reduction depends on both.
SENSITIVITY = {"tau_theta": (1e5, 3e5, 1e6, 1e7), "v_rest": (-65.0, -62.0, -60.0)}
SENSITIVITY_TIMESTEPS = (10, 30, BASELINE_TIMESTEPS)
SIZE_TIMESTEPS = (10, 30, 100, BASELINE_TIMESTEPS)
_AXES: dict[str, Sequence[Any]] = {
    "neurons": (400, 100, 1600, 3600),  # The first is studied in depth.
    "rule": ("stdp1", "stdp2"),
    "scaling": ("direct", "topspark"),
    "timesteps": (10, 20, 30, 50, 100, 150, 250, BASELINE_TIMESTEPS),
    "seed": (0, 1, 2),
}


def paper_plan(requests: Sequence[GridPoint], options: DataOptions) -> Plan:
    options = options._replace(label_size=options.label_size or _LABEL_SIZE)
    return planned(requests, options)._replace(paper=True)


def paper_requests(
    datasets: Sequence[str], early_exits: Sequence[bool] = (False,), **given: Sequence[Any]
) -> list[GridPoint]:
    """`given` replaces the paper's lists, to make the study smaller or larger."""
    if fixed := sorted(given.keys() - {"neurons", "rule", "timesteps", "seed", "presentations"}):
        raise TopSparkError(f"--paper chooses {fixed[0]} itself. Drop it, or drop --paper.")
    axes = {
        name: [checked_value(name, value) for value in values]
        for name, values in (_AXES | given).items()
    }
    axes["timesteps"] = sorted({*axes["timesteps"], BASELINE_TIMESTEPS})
    main = axes | {"neurons": axes["neurons"][:1]}
    one_seed = main | {"seed": axes["seed"][:1]}

    def at(timesteps: Sequence[int]) -> dict[str, list[int]]:
        return {"timesteps": [t for t in axes["timesteps"] if t in timesteps]}

    requests = grid(datasets, ["paper"], sorted({False, *early_exits}), **main)
    sizes = one_seed | at(SIZE_TIMESTEPS) | {"neurons": axes["neurons"][1:]}
    requests += grid(datasets, ["paper"], [False], **sizes)
    for name, value in ABLATIONS.items():
        ablation: dict[str, Any] = one_seed | {"scaling": ["direct"], name: [value]}
        requests += grid(datasets, ["paper"], [False], **ablation)
    for name, values in SENSITIVITY.items():
        varied = one_seed | at(SENSITIVITY_TIMESTEPS) | {"rule": axes["rule"][:1], name: [*values]}
        requests += grid(datasets[:1], ["paper"], [False], **varied)
    return requests
