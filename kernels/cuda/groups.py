"""What makes groups of neurons into one network. In between, each is a lane like any other."""

import numpy as np
from numba import cuda

from ..arithmetic import Array
from ..buffers import PREDICTION, SPIKES, STEPS
from ..readout import leading_class
from .compiler import counted_as, kernel
from .layout import first_owned, next_owned


@counted_as("begin")
def _gather(source: Array, columns: Array, target: Array) -> None:
    k = first_owned()
    while k < np.uint32(len(columns)):
        target[k], k = source[np.uint32(columns[k])], next_owned(k)


@kernel("gather")
def gather(images: Array, columns: Array, rows: Array) -> None:
    """Give each group its own row of each image. The grid is (images, groups)."""
    image, group = np.uint32(cuda.blockIdx.x), np.uint32(cuda.blockIdx.y)
    _gather(images[image], columns[group], rows[image * len(columns) + group])


@counted_as("read-out")
def _decide(scores: Array, parts: Array, divisors: Array, answer: Array) -> None:
    spikes, steps = 0, 0
    for group in range(len(parts)):
        spikes, steps = spikes + parts[group, SPIKES], steps + parts[group, STEPS]
        for label in range(len(divisors) if group else 0):
            scores[0, label] += scores[group, label]
    answer[PREDICTION] = leading_class(scores[0], divisors)[0]
    answer[SPIKES], answer[STEPS] = (
        spikes,
        np.uint32(steps + len(parts) - 1) // np.uint32(len(parts)),
    )


@kernel("decide")
def decide(scores: Array, parts: Array, divisors: Array, answers: Array) -> None:
    """Sum the groups' scores, spikes and steps, and name the class. A thread takes an image."""
    image = np.uint32(cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x)
    if image < len(answers):
        _decide(scores[image], parts[image], divisors, answers[image])
