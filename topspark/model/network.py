"""What a back end runs: parameters, weights and thetas, in one or several groups of neurons."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topspark.data.arrays import Array
from topspark.errors import TopSparkError
from topspark.model.parameters import Parameters


class Network(NamedTuple):
    """Each group has `parameters.neurons` neurons, sees its own inputs, and competes alone."""

    parameters: Parameters  # As run, after scaling.
    weights: Array  # float32 (groups * neurons, a group's inputs), group after group
    thetas: Array  # float32 (groups * neurons,)
    # int32 (groups, a group's inputs): the pixels that each sees. None for one that sees them all.
    fields: Array | None = None

    @property
    def group_count(self) -> int:
        return len(self.thetas) // self.parameters.neurons

    def groups(self) -> list["Network"]:
        """Each as a network of its own, with its own seed. The arrays are views."""
        p, count = self.parameters, self.group_count
        parts = zip(np.split(self.weights, count), np.split(self.thetas, count), strict=True)
        return [Network(group_parameters(p, k), *part) for k, part in enumerate(parts)]

    def columns(self, width: int) -> Array | None:
        """Where in a sample's row each group finds its own: `fields`, and their given spikes."""
        depth = row_depth(self.parameters)
        if self.fields is None or depth == 1:
            return self.fields
        planes = np.arange(depth, dtype=np.int32)[:, None] * (width // depth)
        return (self.fields[:, None] + planes).reshape(len(self.fields), -1)


def group_parameters(p: Parameters, group: int) -> Parameters:
    # Far apart, so that networks whose seeds are neighbours share no group's input spikes.
    return p.changed(seed=(p.seed + group * 0x9E3779B1) % 2**32) if group else p


def row_depth(p: Parameters) -> int:
    """A sample's bytes for each input. `kernels.encoding.given_spike` has the layout."""
    return 1 + -(-p.timesteps // 8) if p.spacing == "given" else 1


def may_fail(p: Parameters) -> bool:
    return any(formula.may_fail for formula in p.learning_rule())


def require_finite(networks: Sequence[Network]) -> None:
    """For after training, where `may_fail`. An engine that raises this must not be used again."""
    for network in networks:
        if np.isnan(network.weights).any():
            p = network.parameters
            texts = " or ".join(repr(text) for text in (p.on_pre, p.on_post) if text)
            raise TopSparkError(
                f"The learning rule {texts} gave a weight that is not finite. Look for a division "
                "by zero, or the root of a negative number."
            )
