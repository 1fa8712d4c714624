"""Training's wide half: the input spikes and synaptic sums of a whole batch, on many blocks.

It reads the weights as they stand when the batch begins. Only a few neurons learn from each
image, and `train.py` mends their sums as they do.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from ...arithmetic import Array, Int
from ...constants import unpack
from ...hashing import multiply_add
from ..compiler import counted_as, kernel, stage
from ..layout import Networks, Work, first_owned, next_owned
from .inputs import (
    Inputs,
    list_lit,
    list_spikes,
    own_columns,
    shared_inputs,
    spike_list,
    sum_rows,
)
from .primitives import store_four


class Batch(NamedTuple):
    """A moment is one step of one image: image * `steps` + step. Arrays have a row per network."""

    images: np.uint32
    steps: np.uint32  # The longest T among the networks.
    steps_per_block: np.uint32
    charges: Array  # float32 (networks, moments * padded neurons)
    spikes: Array  # uint16 (networks, moments, padded inputs)
    spike_totals: Array  # uint32 (networks, moments)


@counted_as("encode")
def _keep_spikes(s: Inputs, step: Int, batch: Batch, network: Int, moment: Int) -> None:
    start, end = spike_list(s, step)
    k, total, kept = first_owned(), np.uint32(end - start), batch.spikes[network, moment]
    if k == 0:
        batch.spike_totals[network, moment] = total
    while k < total:
        kept[k], k = s.spikes[np.uint32(start + k)], next_owned(k)


@stage
def _sum_ahead(
    first_item: Int, networks: Networks, work: Work, batch: Batch, s: Inputs, charges: Array
) -> None:
    k = np.uint32(cuda.blockIdx.y)
    c = unpack(networks.floats[k], networks.integers[k])
    part, image = divmod(np.uint32(cuda.blockIdx.x), batch.images)
    item, step = np.uint32(first_item + image), np.int32(part * batch.steps_per_block)
    last_step = min(np.int32(step + batch.steps_per_block), c.timesteps)
    if item >= work.orders.shape[1] or step >= last_step:
        return
    _, neurons, inputs = networks.weights.shape
    row, first = work.images[np.uint32(work.orders[k, item])], len(charges) * cuda.threadIdx.x
    width, column = own_columns(neurons, first, len(charges))
    words, sums = networks.words[k], batch.charges[k]
    lit_count = list_lit(c, s, row, inputs, np.uint32(work.first_presentation + item), step)
    while step < last_step:
        moment = multiply_add(image, batch.steps, step)
        list_spikes(c, s, row, lit_count, step)
        cuda.syncthreads()
        _keep_spikes(s, step, batch, k, moment)
        sum_rows(s, step, words, width, column, charges)
        if first < 2 * width:
            at = multiply_add(moment, 2 * width, first)
            for j in range(0, len(charges), 4):
                store_four(
                    sums, at, j, (charges[j], charges[j + 1], charges[j + 2], charges[j + 3])
                )
        step = np.int32(step + 1)


@cache
def ahead_kernel(owned: int, slots: int) -> Any:
    inputs = shared_inputs(slots)

    def ahead(first_item: Int, networks: Networks, work: Work, batch: Batch) -> None:
        _sum_ahead(first_item, networks, work, batch, inputs(), cuda.local.array(owned, np.float32))

    return kernel("train_ahead", (owned, slots))(ahead)
