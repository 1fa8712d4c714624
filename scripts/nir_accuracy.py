"""Runs an exported NIR graph in Norse, and prints the test accuracy that it keeps.

Usage: python scripts/nir_accuracy.py MODEL.nir DATASET  (after `pip install norse`)
"""

import sys

import nir
import norse.torch
import torch

from topspark import load_dataset


def input_spikes(images: torch.Tensor, settings: dict) -> torch.Tensor:
    """(steps, images, inputs), by the recipe that the graph's metadata gives."""
    intensity = images / 255
    if settings["input_norm"]:
        intensity = settings["input_norm"] * torch.nn.functional.normalize(intensity)
    chance = (intensity * settings["max_rate"] * settings["dt"]).clamp(max=1)
    steps = torch.arange(settings["timesteps"])[:, None, None]
    if settings["spacing"] == "even":
        return ((torch.rand(chance.shape) + steps * chance) % 1 < chance).float()
    return (torch.rand(len(steps), *chance.shape) < chance).float()


def main() -> None:
    graph, test = nir.read(sys.argv[1]), load_dataset(sys.argv[2]).test
    network = norse.torch.from_nir(graph, dt=graph.metadata["dt"])
    torch.manual_seed(0)
    right = 0
    for images, labels in zip(
        torch.tensor(test.images).split(500), torch.tensor(test.labels).split(500), strict=True
    ):
        state, votes = None, torch.zeros(())
        for spikes in input_spikes(images, graph.metadata):
            output, state = network(spikes, state)
            votes = votes + output.detach()
        right += int(((votes.argmax(1) == labels) & (votes.amax(1) > 0)).sum())
    print(f"{right / len(test.images):.2%}")


if __name__ == "__main__":
    main()
