"""Makes the tables and the picture of docs/experiments.md. Needs MNIST.

Usage: python scripts/experiments_study.py [rule] [saved] [learning] [picture]
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from tuned_study import SEEDS, percent, row

from topspark import (
    Dataset,
    Model,
    Simulator,
    evaluate,
    footprint_bytes,
    load_dataset,
    preset_parameters,
    train,
)
from topspark.report.page import write_png
from topspark.show.figures import weights_figure

DIEHL_AND_COOK = {"on_post": "w + rate * (pre - target) * (1 - w)", "depression": 0}
# The best of the page's sweep on validation images, the best there without normalisation, and a
# target that is too high.
RULE_SETTINGS = [
    {"rule.target": 0.2, "potentiation": 0.03},
    {"rule.target": 0.1, "potentiation": 0.01, "normalisation": "off"},
    {"rule.target": 0.4, "potentiation": 0.01},
]
TIMESTEPS = {"paper": (30, 10), "tuned": (10, 5)}  # The preset's own, and a shorter one.
ON_SAVED_MODELS = [
    {},
    *({"weight_bits": bits} for bits in (8, 4, 3, 2)),
    *({"prune": share} for share in (0.5, 0.7, 0.8, 0.9)),
    {"weight_bits": 4, "prune": 0.8},
]
DURING_LEARNING = [{"weight_bits": 4}, {"weight_bits": 2}, {"prune": 0.8}, {"prune": 0.9}]


def trained(data: Dataset, preset: str, **settings: Any) -> list[Model]:
    networks = (preset_parameters(data, preset, seed=seed, **settings) for seed in SEEDS)
    return [train(Model.untrained(data, p), data, calibrate=False)[0] for p in networks]


def accuracy(models: list[Model], data: Dataset) -> str:
    return percent([evaluate(Simulator(model), data.test).accuracy or 0 for model in models])


def named(settings: dict[str, Any]) -> str:
    return ", ".join(f"`{name}={value}`" for name, value in settings.items()) or "none"


def rule(data: Dataset) -> None:
    row("settings", "accuracy")
    for settings in RULE_SETTINGS:
        row(named(settings), accuracy(trained(data, "paper", **DIEHL_AND_COOK, **settings), data))


def saved(data: Dataset) -> None:
    models = {preset: trained(data, preset) for preset in TIMESTEPS}
    row("setting", *(f"{p}, {x}" for p, ts in TIMESTEPS.items() for x in (*ts, "kB")))
    for settings in ON_SAVED_MODELS:
        cells = []
        for preset, timesteps in TIMESTEPS.items():
            coarse = [model.with_settings(**settings) for model in models[preset]]
            cells += [accuracy([m.at_timesteps(t) for m in coarse], data) for t in timesteps]
            cells.append(f"{np.mean([footprint_bytes(model) for model in coarse]) / 1000:,.0f}")
        row(named(settings), *cells)


def learning(data: Dataset) -> None:
    row("setting", *TIMESTEPS)
    for settings in DURING_LEARNING:
        row(named(settings), *(accuracy(trained(data, p, **settings), data) for p in TIMESTEPS))


def picture(data: Dataset) -> None:
    model, _ = train(Model.untrained(data, preset_parameters(data)), data, calibrate=False)
    write_png(Path(__file__).parents[1] / "docs/images/weights.png", weights_figure(model))


if __name__ == "__main__":
    studies = {"rule": rule, "saved": saved, "learning": learning, "picture": picture}
    mnist = load_dataset("mnist")
    for name in sys.argv[1:] or studies:
        studies[name](mnist)
