"""Inference on the CPU. Threads share the model and take a range of images each."""

import numpy as np

from ..arithmetic import Array, Float
from ..buffers import PREDICTION, SPIKES, STEPS, Recording, Tally
from ..constants import unpack
from ..neuron import NO_WINNER, winner_of
from ..readout import NO_PREDICTION, cast_votes, settled
from .compiler import kernel
from .inputs import KEY_FROM_IMAGE, form_drives, load_image
from .neurons import LONG_AGO, load_thresholds, record_neurons, reset_neurons, step_neurons
from .workspace import NEURONS, Workspace, charge, start_clock


@kernel
def infer(
    floats: Array,
    integers: Array,
    tiles: Array,
    thetas: Array,
    images: Array,
    start: int,
    stop: int,
    window: int,
    exit_lead: Float,
    scores: Array,
    tally: Tally,
    record: Recording,
    space: Workspace,
) -> None:
    """Show `images[start:stop]`, forming synaptic sums `window` steps ahead."""
    c = unpack(floats, integers)
    start_clock(space)
    load_thresholds(c, thetas, space)
    for image in range(start, stop):
        reset_neurons(c, space)
        for label in range(len(scores)):
            scores[label] = 0
        charge(space, NEURONS)
        lit_count = load_image(c, images[image], KEY_FROM_IMAGE, space)
        prediction, winner = np.int32(NO_PREDICTION), np.int32(NO_WINNER)
        step, spikes, last_spike_step, last_step = 0, 0, LONG_AGO, int(c.timesteps)
        while step < last_step:
            steps = min(window, last_step - step)
            form_drives(c, tiles, lit_count, step, steps, space)
            for row in range(steps):
                best = step_neurons(c, space.drives[row], step, last_spike_step, winner, space)
                winner = winner_of(best)
                record_neurons(record, image, step, winner, space)
                step += 1
                if winner == NO_WINNER:
                    continue
                spikes, last_spike_step = spikes + 1, step - 1
                if len(tally.labels):
                    tally.totals[winner, tally.labels[image]] += 1
                if len(tally.votes):
                    prediction, lead = cast_votes(scores, tally.votes[winner], tally.divisors)
                    if settled(lead, exit_lead):
                        last_step = step
                        break
            charge(space, NEURONS)
        tally.answers[image, PREDICTION] = prediction
        tally.answers[image, SPIKES] = spikes
        tally.answers[image, STEPS] = step
