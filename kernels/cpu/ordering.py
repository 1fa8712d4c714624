"""An order of the neurons in which those that cross together share blocks, so that more can sleep.

No result depends on the order, so this arithmetic need not be the same on every machine.
"""

import numpy as np

from ..arithmetic import Array
from .network import Net, blank_net
from .simd import BLOCK

_FEATURES = 32
_ITERATIONS = 3


def _features(weights: Array) -> Array:
    """Each neuron's likeness to a few others, spread over the network."""
    others = weights[:: -(-len(weights) // _FEATURES)]
    # `einsum` keeps to one thread, where a matrix product would leave BLAS's threads spinning.
    return np.einsum("ni,fi->nf", weights, others - others.mean(0))


def _alike_together(weights: Array) -> Array:
    """Halve the neurons along the direction in which they differ most, down to single blocks."""
    features = _features(weights)

    def ordered(neurons: Array) -> Array:
        if len(neurons) <= BLOCK:
            return neurons
        centred = features[neurons]
        centred -= centred.mean(0)
        direction = centred[0]
        for _ in range(_ITERATIONS):
            along = (centred * direction).sum(1)
            direction = (centred * along[:, None]).sum(0)
            direction /= np.abs(direction).max() or 1
        neurons = neurons[np.argsort(along, kind="stable")]
        half = -(-len(neurons) // (2 * BLOCK)) * BLOCK
        return np.concatenate([ordered(neurons[:half]), ordered(neurons[half:])])

    return ordered(np.arange(len(weights)))


def regrouped(net: Net) -> Net:
    """A copy with its neurons renumbered. `weights.store_all` fills in the synapses."""
    order = _alike_together(net.weights)
    made = blank_net(net.neurons, net.inputs, net.group, net.groups, net.field)
    np.take(net.weights, order, axis=0, out=made.weights, mode="clip")  # Clipping needs no buffer.
    made.thetas[: net.neurons], made.names[:] = net.thetas[order], net.names[order]
    made.numbers[made.names] = np.arange(net.neurons)
    return made
