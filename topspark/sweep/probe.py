"""A run cut short, whose hash tells whether today's code gives the bits that it was stored with."""

import hashlib
from dataclasses import replace

import numpy as np

from topspark.backends.protocol import Backend
from topspark.data import Dataset, load_dataset
from topspark.model import Model
from topspark.model.parameters import Parameters
from topspark.simulator import Simulator

_IMAGES = 64
_CALIBRATION_COPIES = 8  # With fewer images, calibration gives up.
# Format 1 stored no probes. Its runs stand as long as these, which cover every choice that it had,
# hash as they did in the release that wrote it.
_FORMAT_1_CASES = (
    Parameters(neurons=20),
    Parameters(neurons=20, rule="stdp2", scaling="direct", timesteps=120),
    Parameters(
        neurons=20, spacing="even", input_norm=9, potentiation_halving=50, weight_metric="l2",
        weight_norm=3, initial_weights="images", readout="proportion",
    ),
)  # fmt: skip
_FORMAT_1_HASH = "396fd7afb793da50 314656e3a07a8b66 61d00a595627c585"


def probe_data(whole: Dataset) -> Dataset:
    """A few images, the same whatever a sweep sets aside."""
    few = whole.train[np.linspace(0, len(whole.train) - 1, _IMAGES).astype(int)]
    return replace(whole, train=few, test=few)


def probe(parameters: Parameters, early_exit: bool, data: Dataset, backend: Backend) -> str:
    """Start, train, label and test the run's own network, on `probe_data`."""
    short = parameters.changed(presentations=min(parameters.presentations, _IMAGES))
    simulator = Simulator(Model.untrained(data, short), backend)
    simulator.train(data.train)
    simulator.label(data.train)
    responses = [*simulator.respond(data.test)]
    if early_exit:
        simulator.calibrate(data.train[np.tile(np.arange(_IMAGES), _CALIBRATION_COPIES)])
        responses += simulator.respond(data.test, early_exit=True)
    digest = hashlib.sha256(simulator.model.state_sha256().encode())
    digest.update(np.array(responses, "<i4").tobytes())
    return digest.hexdigest()[:16]


def gives_format_1_bits(backend: Backend) -> bool:
    data = probe_data(load_dataset("mnist-sample"))
    return " ".join(probe(case, True, data, backend) for case in _FORMAT_1_CASES) == _FORMAT_1_HASH
