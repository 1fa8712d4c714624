from types import SimpleNamespace

import numpy as np
import pytest

from topspark.backends import compute
from topspark.backends.compute import Job

ON_HOST = np.zeros((4, 3), np.uint8)


def test_a_trial_is_scaled_to_the_whole_job(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(
        "topspark.profiling.noise.time", SimpleNamespace(perf_counter=lambda: clock.now)
    )

    def take(seconds):
        clock.now += seconds

    engine = SimpleNamespace(
        train=lambda images, orders, first: take(0.002 * orders.size),
        infer=lambda images, readout: take(0.001 * len(images)),
    )
    backend = SimpleNamespace(load=lambda _: engine, timer=SimpleNamespace(reset=lambda: None))
    assert compute.expected_seconds(backend, Job(None, ON_HOST, 50_000, 20_000)) == pytest.approx(
        120
    )
    assert clock.now < 1


@pytest.mark.parametrize(("missing", "advice"), [("find_spec", "[cuda]"), ("first_card", "driver")])
def test_cuda_says_what_to_install(cli, model_file, monkeypatch, missing, advice):
    monkeypatch.setattr(f"topspark.backends.availability.{missing}", lambda *_: None)
    outcome = cli("infer", model_file, "--backend", "cuda")
    assert (outcome.status, advice in outcome.err) == (2, True)
