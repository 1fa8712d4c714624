"""The tables of docs/spikes.md: test accuracy in percent, over three seeds.

    python scripts/events_study.py N_MNIST_FOLDER [DATA_FOLDER]

The first folder holds Train/ and Test/. The second is where MNIST is kept, as for --data-dir.
"""

import sys
from pathlib import Path

import numpy as np

from topspark import Compute, Model, Simulator, load_dataset, preset_parameters

SEEDS = range(3)
TIMESTEPS = (1, 3, 5, 10, 30)


def trained(data, preset, **settings):
    for seed in SEEDS:
        parameters = preset_parameters(data, preset, seed=seed, **settings)
        simulator = Simulator(Model.untrained(data, parameters), Compute("cpu"))
        simulator.train(data.train)
        simulator.label(data.train)
        yield simulator


def accuracy(data, simulators, timesteps=None):
    scores = []
    for simulator in simulators:
        simulator.timesteps = timesteps or simulator.timesteps
        scores.append(100 * data.test.accuracy(simulator.respond(data.test).predictions))
    return f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}"


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def main(recordings, data_folder=None):
    data = load_dataset(recordings)
    default = list(trained(data, "local"))
    heading("T", "input spikes", "`local`", "`local`, trained at 10", "`tuned`")
    for steps in TIMESTEPS:
        spikes = data.test.spread(500).images.trains(steps).sum((1, 2)).mean()
        local, tuned = (
            accuracy(data, trained(data, p, timesteps=steps)) for p in ("local", "tuned")
        )
        row(steps, f"{spikes:,.0f}", local, accuracy(data, default, steps), tuned)
    print("\nPreset paper:", accuracy(data, trained(data, "paper")))

    mnist = load_dataset("mnist", data_dir=data_folder and Path(data_folder))
    heading("preset", "first spikes")
    for preset in ("paper", "tuned"):
        row(f"`{preset}`", accuracy(mnist, trained(mnist, preset, spacing="first")))


if __name__ == "__main__":
    main(*sys.argv[1:])
