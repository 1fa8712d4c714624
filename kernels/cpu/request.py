"""What a call of the kernel is to do: learn, vote, count, record, or take guesses."""

from typing import get_args

import numpy as np

from .memory import Floats, Ints, Longs, Struct
from .network import Net
from .workspace import Workspace


class Request(Struct):
    """What to do besides simulating. A size of 0 switches its arrays off."""

    learns: int
    # Spikes vote.
    classes: int
    votes: Ints  # (groups * neurons, classes)
    divisors: Floats
    exits_early: int
    exit_lead: Floats  # one number
    # Spikes are counted under their image's label.
    label_classes: int
    labels: Ints
    totals: Longs  # (groups * neurons, label_classes)
    # The state at the end of each step, as in `buffers.Recording`.
    records_winners: int
    winners: Ints
    records_potentials: int
    potentials: Floats
    records_traces: int
    pre_traces: Floats
    post_traces: Floats
    # Other threads work ahead. See `guesses.py`.
    helpers: int
    progress: Longs  # one number: the images that have been learned from
    history: Ints  # (images, steps + 1): each one's `Workspace.fired`
    drafts: Workspace  # the first of a series, which images take in turn
    jury: Net
    guessed_at: Longs  # (images,): the progress when each guess began, or -1 if there is none


_NOTHING = {
    name: np.zeros(0, get_args(kind)[1]) if get_args(kind) else 0
    for name, kind in Request.__annotations__.items()
}


def new_request(**fields: object) -> Request:
    return Request(**(_NOTHING | fields))
