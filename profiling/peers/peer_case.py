"""What the peer scripts read and print. They run in environments that lack TopSpark."""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def read_case(description: str | None) -> SimpleNamespace:
    """The arguments, `weights` (neurons, inputs), `thetas`, `images`, `chances`, parameters `p`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("case", type=Path, help="the .npz file that `topspark bench` writes")
    parser.add_argument("--mode", choices=("train", "infer"), required=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of a window")
    parser.add_argument("--windows", type=int, default=3)
    arguments = parser.parse_args()
    with np.load(arguments.case) as stored:
        p = SimpleNamespace(**json.loads(stored["parameters"].item()))
        chances = np.minimum(stored["images"] * np.float32(p.max_rate / 1000 / 255), 1)
        arrays = {name: stored[name] for name in ("weights", "thetas", "images")}
    return SimpleNamespace(**vars(arguments), **arrays, chances=chances, p=p)


def window_rate(present: Callable[[int], object], images: int, seconds: float) -> float:
    """Images a second, over calls of `present(images)` that fill at least `seconds`."""
    start, calls = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < seconds or not calls:
        present(images)
        calls += 1
    return calls * images / spent


def print_result(version: str, rates: Sequence[float], spikes: float, settings: str) -> None:
    """`rates` holds each window's images a second."""
    result = {"version": version, "rates": rates, "spikes_per_image": spikes, "settings": settings}
    print(json.dumps(result))
