"""What the peer scripts read and print. They run in environments that lack TopSpark."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def read_case(description: str | None) -> SimpleNamespace:
    """The arguments, with `weights` (neurons, inputs), `thetas`, `chances` and parameters `p`."""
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
        arrays = {"weights": stored["weights"], "thetas": stored["thetas"], "chances": chances}
    return SimpleNamespace(**vars(arguments), **arrays, p=p)


def print_result(version: str, rates: Sequence[float], spikes: float, settings: str) -> None:
    """`rates` holds each window's images a second."""
    result = {"version": version, "rates": rates, "spikes_per_image": spikes, "settings": settings}
    print(json.dumps(result))
