"""The choice that `auto` makes, with scripted back ends in place of hardware."""

from types import SimpleNamespace

import numpy as np
import pytest

from topspark.backends import compute
from topspark.backends.compute import Compute, Job

ON_HOST = np.zeros((4, 3), np.uint8)


@pytest.mark.parametrize(
    ("gpu", "images", "seconds", "expected"),
    [
        (False, ON_HOST, {}, "cpu"),
        (True, ON_HOST, {"cpu": 0.5}, "cpu"),
        (True, ON_HOST, {"cpu": 60, "cuda": 90}, "cpu"),
        (True, ON_HOST, {"cpu": 60, "cuda": 2}, "cuda"),
        (True, SimpleNamespace(on="a GPU"), {}, "cuda"),
    ],
)
def test_auto_takes_the_faster(monkeypatch, gpu, images, seconds, expected):
    monkeypatch.setattr(compute, "why_no_cuda", lambda: None if gpu else "no driver")
    monkeypatch.setattr(Compute, "_open", lambda self, name: name)
    monkeypatch.setattr(compute, "expected_seconds", lambda name, job: seconds[name])
    assert Compute().open(Job(None, images, 1000)) == expected


def test_a_trial_is_scaled_to_the_whole_job(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(compute, "time", SimpleNamespace(perf_counter=lambda: clock.now))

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
