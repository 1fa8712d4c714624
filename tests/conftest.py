import json
import signal
from typing import NamedTuple

import pytest
from hypothesis import settings

from topspark import Compute, Model, load_dataset, preset_parameters, save_model, train
from topspark.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A background job starts with Ctrl-C ignored, and would pass that on to the commands we interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    from topspark.backends.availability import simulating, why_no_cuda

    if simulating() or why_no_cuda():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a GPU"))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run `topspark ...` in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def sample():
    return load_dataset("mnist-sample")


@pytest.fixture(scope="session")
def trained(sample):
    """Preset `paper` with 100 neurons at T=30, trained, labelled and calibrated."""
    parameters = preset_parameters(sample, "paper", neurons=100, presentations=16_000)
    return train(Model.untrained(sample, parameters), sample, Compute("cpu"))[0]


@pytest.fixture
def model_file(trained, tmp_path):
    save_model(trained, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"
