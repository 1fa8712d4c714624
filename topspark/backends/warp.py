"""The host side of variant `warp`: its blocks, its batches and its scratch memory."""

import numpy as np

from topspark.backends.launch import Launch
from topspark.backends.passes import Pass
from topspark.kernels.arithmetic import round_up
from topspark.kernels.cuda.layout import ROW_MULTIPLE
from topspark.kernels.cuda.warp.ahead import Batch, ahead_kernel
from topspark.kernels.cuda.warp.infer import infer_kernel
from topspark.kernels.cuda.warp.inputs import SHARED_BYTES_PER_INPUT
from topspark.kernels.cuda.warp.sleep import SURVIVOR_BYTES, Bounds, find_bounds
from topspark.kernels.cuda.warp.train import STEPS_PREFETCHED, Scratch, train_kernel

# The neurons that a thread may own in the serial kernel, each with the largest block that then
# has registers enough. The fewest that cover the network give the shortest chain.
_TRAINING_BLOCKS = {4: 512, 8: 832, 16: 512}
_MOST_OWNED = 16
_FEWEST_SLOTS, _SLOT_MULTIPLE = 256, 64  # Near sizes share a compiled kernel.
# A longer batch needs fewer launches, and has more sums to mend whenever a neuron learns.
_BATCH_MOMENTS, _CROWDED_BATCH_MOMENTS = 256, 128
_MOST_BATCH_BYTES = 2**32  # For a network, so that 32 bits index its sums.


def fits(run: Pass) -> bool:
    _, neurons, inputs = run.networks.weights.shape
    if (
        neurons > _MOST_OWNED * run.device.max_threads
        or _slots(inputs) * SHARED_BYTES_PER_INPUT + SURVIVOR_BYTES > run.tuning.shared_bytes
    ):
        return False
    # Sums can be formed ahead only if most neurons' weights stay as they are.
    return not run.learning or (not run.rule.on_pre.needs_no_trace and _batch_images(run) > 0)


def infer(run: Pass) -> None:
    owned, threads, slots = _summing_block(run)
    arguments = (run.networks, run.work, _bounds(run))
    run.launch(Launch(infer_kernel(owned, slots), (1, run.lanes(0)), threads, arguments))
    run.decide()


def train(run: Pass) -> None:
    (networks, neurons, inputs), device, xp = run.networks.weights.shape, run.device, run.device.xp
    images, steps = max(1, _batch_images(run)), run.timesteps
    # Cut each image's steps among blocks until the card is full.
    parts = max(1, 2 * device.multiprocessors // (networks * images))
    steps_per_block = -(-steps // parts)
    batch = Batch(
        np.uint32(images),
        np.uint32(steps),
        np.uint32(steps_per_block),
        charges=xp.empty(
            (networks, (images * steps + STEPS_PREFETCHED) * round_up(neurons, ROW_MULTIPLE)),
            np.float32,
        ),
        spikes=xp.empty((networks, images * steps, round_up(inputs, 4)), np.uint16),
        spike_totals=xp.empty((networks, images * steps), np.uint32),
    )
    by_neuron = (np.uint16, np.uint16, np.uint16, np.uint32, np.uint16)
    scratch = Scratch(
        xp.empty((networks, steps), np.float32),
        *(xp.zeros((networks, neurons), dtype) for dtype in by_neuron),
    )
    arguments, first = (run.networks, run.work, batch), (np.uint32(0),)

    owned, threads, slots = _summing_block(run)
    grid = (images * -(-steps // steps_per_block), networks)
    launches = [Launch(ahead_kernel(owned, slots), grid, threads, arguments, first)]
    owned, bound = next((k, most) for k, most in _TRAINING_BLOCKS.items() if k * most >= neurons)
    threads = round_up(-(-neurons // owned), device.warp)
    if _is_crowded(run):
        threads = max(threads, run.threads(1))
    else:  # Further threads share out the work on the inputs, and one warp has no neurons to mind.
        threads = max(min(threads + device.warp, bound), run.threads(inputs))
    kernel = train_kernel(owned, bound, slots, run.rule)
    launches.append(Launch(kernel, (1, networks), threads, (*arguments, scratch), first))

    starts = [(launch.name, device.bind(launch)) for launch in launches]
    for first_item in range(0, run.items, images):
        for name, start in starts:
            with run.timer.span(name):
                start(np.uint32(first_item))


def _bounds(run: Pass) -> Bounds:
    if "bounds" in run.kept:
        return run.kept["bounds"]
    groups, inputs, xp = int(run.work.groups), run.networks.weights.shape[2], run.device.xp
    bounds = Bounds(
        xp.empty((groups, inputs), np.uint16),
        xp.empty((groups, 2), np.float32),
        xp.empty(groups, np.int64),
    )
    threads = run.device.warp
    grid = (inputs // threads + 1, groups)
    run.launch(Launch(find_bounds, grid, threads, (run.networks, bounds)))
    if run.items:  # Or else it was only compiled.
        run.kept["bounds"] = bounds
    return bounds


def _summing_block(run: Pass) -> tuple[int, int, int]:
    """The neurons that each thread owns, the threads, and the slots for inputs."""
    _, neurons, inputs = run.networks.weights.shape
    owned = 8 if neurons <= 8 * run.device.warp else _MOST_OWNED
    threads = round_up(-(-neurons // owned), run.device.warp)
    return owned, max(threads, run.tuning.threads or 0), _slots(inputs)


def _is_crowded(run: Pass) -> bool:
    """Whether networks alone fill the card, so that less work counts for more than less waiting."""
    return len(run.networks.weights) > run.device.multiprocessors


def _batch_images(run: Pass) -> int:
    """0 if not even one image's sums fit the memory."""
    networks, neurons, inputs = run.networks.weights.shape
    moments = _CROWDED_BATCH_MOMENTS if _is_crowded(run) else _BATCH_MOMENTS
    wanted = run.tuning.batch or min(max(1, moments // run.timesteps), 32)
    image_bytes = networks * run.timesteps * (4 * round_up(neurons, ROW_MULTIPLE) + 2 * inputs + 16)
    room = min(run.device.free_bytes() // 2, networks * _MOST_BATCH_BYTES)
    return min(wanted, max(1, run.items), room // image_bytes)


def _slots(inputs: int) -> int:
    return max(_FEWEST_SLOTS, round_up(inputs, _SLOT_MULTIPLE))
