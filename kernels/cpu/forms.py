"""The forms in which the kernel is compiled. A network pays for no feature that it does not use."""

from typing import NamedTuple

from ..constants import EVEN, RANDOM, Constants
from ..formulas import LearningRule
from ..plasticity import is_coarse


class Form(NamedTuple):
    learning: LearningRule
    coarse: bool  # Synapses have few bits, or are pruned.
    timed_spikes: bool  # The spacing is `first` or `given`.


def form_of(c: Constants, learning: LearningRule) -> Form:
    return Form(learning, is_coarse(c), c.spacing not in (RANDOM, EVEN))
