"""Makes the table and the plot of docs/local.md. Needs MNIST and Fashion-MNIST.

Usage: python scripts/local_study.py FOLDER [accuracy] [plot]

`accuracy` takes minutes. It keeps its models and figures in FOLDER, and skips those that are there.
`plot` times the saved models on one core, which takes under a minute and wants an idle machine.
"""

import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import EngFormatter
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from tuned_study import SEEDS, percent, row

from topspark import (
    Compute,
    Dataset,
    Model,
    Simulator,
    load_dataset,
    load_model,
    preset_parameters,
    save_model,
    train,
)
from topspark.profile.machine import cpu_name
from topspark.profile.work import count_events
from topspark.profiling.noise import sustained_rate
from topspark.report.page import drawing, write_png

DATA = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST"}
NETWORKS: dict[str, tuple[str, dict[str, Any]]] = {
    "paper": ("paper", {}),
    "tuned": ("tuned", {}),
    "tuned, N=1600": ("tuned", {"neurons": 1600, "readout": "learned"}),
    "local, N=64": ("local", {"neurons": 64}),
    "local": ("local", {}),
    "local, untrained": ("local", {"presentations": 0}),
}
SAMPLE = 2000  # The test images over which operations are counted and time is taken.
PIXELS = "logistic regression on pixels"


class Point(NamedTuple):
    network: str
    readout: str
    style: str  # Matplotlib's colour and marker.
    early_exit: bool = False

    @property
    def name(self) -> str:
        return f"{self.network}: {self.readout}" + ", early exit" * self.early_exit


POINTS = [
    Point("paper", "class", "C1o"),
    Point("tuned", "proportion", "C2o"),
    Point("tuned, N=1600", "proportion", "C2s"),
    Point("tuned, N=1600", "learned", "C2*"),
    Point("local, N=64", "learned", "C9*"),
    Point("local", "evidence", "C0D"),
    Point("local", "learned", "C0*"),
    Point("local", "learned", "C0<", early_exit=True),
    Point("local, untrained", "evidence", "C7D"),
    Point("local, untrained", "learned", "C7*"),
]


def model_for(point: Point, data: Dataset, seed: int, folder: Path) -> Model:
    path = folder / f"{data.info.name}, {point.network}, {seed}.safetensors"
    if not path.exists():
        preset, settings = NETWORKS[point.network]
        parameters = preset_parameters(data, preset, seed=seed, **settings)
        calibrate = any(p.early_exit and p.network == point.network for p in POINTS)
        untrained = Model.untrained(data, parameters)
        save_model(train(untrained, data, calibrate=calibrate, test_size=1)[0], path)
    return load_model(path).with_settings(readout=point.readout)


def figures(point: Point, model: Model, data: Dataset) -> dict[str, Any]:
    responses = Simulator(model).respond(data.test, early_exit=point.early_exit)
    assert model.statistics
    lead = model.exit_lead if point.early_exit else math.inf
    readout = model.statistics.readout(point.readout)._replace(exit_lead=lead)
    events = count_events(model, data.test.images[:SAMPLE], "infer", readout)
    accuracy = data.test.accuracy(responses.predictions)
    return {"accuracy": accuracy, "operations": events.synaptic_additions, "steps": events.steps}


def pixel_figures(data: Dataset) -> dict[str, Any]:
    """It has no seed. An operation is a product with a lit pixel."""
    fitted = LogisticRegression(max_iter=500).fit(
        data.train.images / np.float32(255), data.train.labels
    )
    accuracy = fitted.score(data.test.images / np.float32(255), data.test.labels)
    lit = np.count_nonzero(data.test.images[:SAMPLE]) / SAMPLE
    return {"accuracy": accuracy, "operations": lit * len(data.info.classes), "steps": 1}


def measured(folder: Path, data: Dataset) -> dict[str, list[dict[str, Any]]]:
    """Each seed's figures, by the name of the point."""
    path = folder / f"{data.info.name}.json"
    found = json.loads(path.read_text()) if path.exists() else {}
    for point in POINTS:
        if point.name not in found:
            models = (model_for(point, data, seed, folder) for seed in SEEDS)
            found[point.name] = [figures(point, model, data) for model in models]
            path.write_text(json.dumps(found))
    if PIXELS not in found:
        found[PIXELS] = [pixel_figures(data)]
        path.write_text(json.dumps(found))
    return found


def mean(runs: list[dict[str, Any]], key: str) -> float:
    return float(np.mean([run[key] for run in runs]))


def accuracy(folder: Path) -> None:
    columns = [measured(folder, load_dataset(name)) for name in DATA]
    row("network: read-out", *(x for name in DATA.values() for x in (name, "operations", "steps")))
    for name in columns[0]:
        cells = []
        for runs in (column[name] for column in columns):
            shares = [run["accuracy"] for run in runs]
            cells.append(percent(shares) if len(runs) > 1 else f"{100 * shares[0]:.2f}")
            cells += [f"{mean(runs, 'operations'):,.0f}", f"{mean(runs, 'steps'):.1f}"]
        row(name, *cells)


def microseconds(answer: Callable[[], object]) -> float:
    """For each image of the sample, which `answer` runs."""
    rate = sustained_rate(lambda calls: [answer() for _ in range(calls)], 0.1, 3)
    return 1e6 / SAMPLE / rate.median


def times(folder: Path, data: Dataset) -> dict[str, float]:
    sample, found = data.test[:SAMPLE], {}
    for point in POINTS:
        simulator = Simulator(model_for(point, data, SEEDS[0], folder), Compute("cpu", threads=1))
        simulator.respond(data.test)  # The CPU back end rearranges its neurons in a long call.
        found[point.name] = microseconds(
            lambda s=simulator, early=point.early_exit: s.respond(sample, early_exit=early)
        )
    weights = np.ones((data.info.inputs, len(data.info.classes)), np.float32)  # Any take as long.
    with threadpool_limits(1):
        found[PIXELS] = microseconds(lambda: (sample.images.astype(np.float32) @ weights).argmax(1))
    return found


def plot(folder: Path) -> None:
    styles = {point.name: point.style for point in POINTS} | {PIXELS: "kx"}
    with drawing(9, 7, "Accuracy against synaptic operations and time") as figure:
        for axes, (name, title) in zip(figure.subplots(2, 2), DATA.items(), strict=True):
            data = load_dataset(name)
            found, taken = measured(folder, data), times(folder, data)
            for point, style in styles.items():
                runs = found[point]
                row(title, point, f"{taken[point]:.1f} us")
                for ax, cost in zip(axes, (mean(runs, "operations"), taken[point]), strict=True):
                    height, size = 100 * mean(runs, "accuracy"), 10 if "*" in style else 6
                    ax.semilogx(cost, height, style, ms=size, mfc="none", label=point)
            axes[0].set(xlabel="synaptic operations per image", ylabel=f"{title}, test accuracy, %")
            axes[1].set(xlabel=f"microseconds per image, on one core of {cpu_name()}")
            for ax in axes:
                ax.grid(color="0.92")
                ax.xaxis.set_major_formatter(EngFormatter())
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    write_png(Path(__file__).parents[1] / "docs/images/local.png", figure)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for step in sys.argv[2:] or ("accuracy", "plot"):
        {"accuracy": accuracy, "plot": plot}[step](folder)
