"""The groups of arrays that the CPU and CUDA kernels both take. An empty array is switched off."""

from typing import NamedTuple

from .arithmetic import Array


class Recording(NamedTuple):
    """The state at the end of each step. Only learning has traces."""

    winners: Array  # int32 (images, steps); -1 where no neuron fired
    potentials: Array  # float32 (images, steps, neurons)
    pre_traces: Array  # float32 (images, steps, inputs)
    post_traces: Array  # float32 (images, steps, neurons)


class Tally(NamedTuple):
    """What inference does with a spike: count it under the image's label, or let it vote."""

    labels: Array  # int32 (images,)
    totals: Array  # int64 (neurons, classes)
    votes: Array  # int32 (neurons, classes)
    divisors: Array  # float32 (classes,)
    answers: Array  # int32 (images, 3): PREDICTION, SPIKES, STEPS


PREDICTION, SPIKES, STEPS = range(3)
