"""Prints the accuracy tables of docs/tuned.md. Needs MNIST and Fashion-MNIST.

Usage: python scripts/tuned_study.py [sizes] [ablation]
"""

import math
import sys
from dataclasses import replace

import numpy as np
from sklearn.datasets import load_digits

from topspark import (
    Dataset,
    Model,
    Parameters,
    Simulator,
    evaluate,
    from_arrays,
    load_dataset,
    preset_parameters,
    train,
)
from topspark.sweep.validation import set_aside

SEEDS = (0, 1, 2)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def percent(fractions: list[float]) -> str:
    return f"{100 * np.mean(fractions):.2f} ± {100 * np.std(fractions, ddof=1):.2f}"


def figures(data: Dataset, parameters: Parameters) -> dict[str, float | None]:
    model, result = train(Model.untrained(data, parameters), data)
    early = evaluate(Simulator(model), data.test, early_exit=True)
    by_class = replace(model, parameters=parameters.changed(readout="class"))
    # Rounded up, which favours the cut.
    cut = model.at_timesteps(math.ceil(early.mean_steps or 1))
    return {
        "full": result.accuracy,
        "class": evaluate(Simulator(by_class), data.test).accuracy,
        "early": early.accuracy,
        "cut": evaluate(Simulator(cut), data.test).accuracy,
        "steps": early.mean_steps,
        "silent": result.silent_fraction,
        "dead": result.dead_fraction,
    }


def sizes() -> None:
    mnist, fashion = load_dataset("mnist"), load_dataset("fashion-mnist")
    digits = from_arrays(*load_digits(return_X_y=True), name="digits", coding="shared")
    plans = [(mnist, "tuned", {"neurons": n}) for n in (100, 400, 1600, 6400)]
    plans += [(fashion, "tuned", {"neurons": n}) for n in (400, 1600)]
    plans += [(digits, "tuned", {"neurons": 100}), (mnist, "paper", {"timesteps": 100})]
    row("data", "settings", "accuracy", "class", "early exit", "cut T", "steps", "silent", "dead")
    for data, preset, settings in plans:
        runs = [figures(data, preset_parameters(data, preset, seed=s, **settings)) for s in SEEDS]
        by_name = {name: [run[name] for run in runs] for name in runs[0]}
        accuracies = (percent(by_name[name]) for name in ("full", "class", "early", "cut"))
        worst = (f"{max(by_name[name]):.2%}" for name in ("silent", "dead"))
        steps = f"{np.mean(by_name['steps']):.1f}"
        row(data.info.name, f"{preset} {settings}", *accuracies, steps, *worst)


def without_each_choice(data: Dataset) -> dict[str, dict[str, object]]:
    p = preset_parameters(data, "tuned")
    images = data.train.images[:2000].astype(float)
    l1_per_l2 = float(np.median(images.sum(1) / np.linalg.norm(images, axis=1)))
    return {
        "nothing": {},
        "equalised images": {"input_norm": 0},
        "even spacing": {"spacing": "random"},
        "L2 weight norm": {"weight_metric": "l1", "weight_norm": p.weight_norm * l1_per_l2},
        "start from images": {"initial_weights": "uniform"},
        "falling rate": {"potentiation_halving": 0, "potentiation": 0.02},
        "short trace": {"tau_trace": 20},
        "weak adaptation": {"theta_plus": 25 * p.theta_plus},
        "high reset": {"v_reset": p.v_rest},
        "longer training": {"presentations": 60_000},
        "proportion read-out": {"readout": "class"},
    }


def ablation() -> None:
    columns = []
    for name in ("mnist", "fashion-mnist"):
        data, validation = set_aside(load_dataset(name))
        data = replace(data, test=validation)
        cells = {}
        for choice, settings in without_each_choice(data).items():
            plans = (preset_parameters(data, "tuned", seed=s, **settings) for s in SEEDS)
            cells[choice] = percent(
                [train(Model.untrained(data, p), data)[1].accuracy for p in plans]
            )
        columns.append(cells)
    row("left out", "MNIST", "Fashion-MNIST")
    for choice in columns[0]:
        row(choice, *(column[choice] for column in columns))


if __name__ == "__main__":
    for table in sys.argv[1:] or ("sizes", "ablation"):
        {"sizes": sizes, "ablation": ablation}[table]()
