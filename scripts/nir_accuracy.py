"""Runs an exported NIR graph in another simulator, and prints the test accuracy that it keeps.

Usage: python scripts/nir_accuracy.py MODEL.nir DATASET [norse|snntorch]
It needs `pip install norse`, or `pip install snntorch nirtorch`.
"""

import sys

import nir
import torch

from topspark import load_dataset


def input_spikes(images: torch.Tensor, settings: dict) -> torch.Tensor:
    """(steps, images, inputs), by the recipe that the graph's metadata gives."""
    intensity = images / 255
    if "fields" in settings:  # Each group has inputs of its own: the pixels of its patch.
        intensity = intensity[:, torch.tensor(settings["fields"]).long()]
    if settings["input_norm"]:
        intensity = settings["input_norm"] * torch.nn.functional.normalize(intensity, dim=-1)
    chance = (intensity.flatten(1) * settings["max_rate"] * settings["dt"]).clamp(max=1)
    steps = torch.arange(settings["timesteps"])[:, None, None]
    if settings["spacing"] == "even":
        return ((torch.rand(chance.shape) + steps * chance) % 1 < chance).float()
    return (torch.rand(len(steps), *chance.shape) < chance).float()


def loaded(graph: nir.NIRGraph, simulator: str) -> torch.nn.Module:
    if simulator == "snntorch":
        from snntorch.import_nir import import_from_nir

        return import_from_nir(graph)
    import norse.torch

    return norse.torch.from_nir(graph, dt=graph.metadata["dt"])


def main(path: str, dataset: str, simulator: str = "norse") -> None:
    graph, test = nir.read(path), load_dataset(dataset).test
    network = loaded(graph, simulator)
    torch.manual_seed(0)
    right = 0
    for images, labels in zip(
        torch.tensor(test.images).split(500), torch.tensor(test.labels).split(500), strict=True
    ):
        for module in network.modules():
            if hasattr(module, "reset_mem"):  # snnTorch keeps potentials in the neurons.
                module.reset_mem()
        state, votes = None, torch.zeros(())
        for spikes in input_spikes(images, graph.metadata):
            output, state = network(spikes, state)
            if simulator == "norse":  # Where a graph branches, it returns the last branch alone.
                output = sum(out for name, out in state.cache.items() if name.startswith("votes"))
            votes = votes + output.detach()
        right += int(((votes.argmax(1) == labels) & (votes.amax(1) > 0)).sum())
    print(f"{right / len(test.images):.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
