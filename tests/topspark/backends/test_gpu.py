"""The code that only a card reaches, on a stand-in for CuPy and the driver."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from cases import make_case

from topspark import Compute, TopSparkError
from topspark.backends import availability, compute
from topspark.backends.compute import Job
from topspark.names import VARIANTS
from topspark.verification import differences, observe

pytest.importorskip("numba_cuda")
from doubles.emulated_driver import KERNEL_SECONDS, emulate_driver

CASE = make_case(13, 11, 4, timesteps=6)
NETWORK, ORDER = CASE.networks[0], np.arange(4)[None]


@pytest.fixture
def driver(monkeypatch):
    return emulate_driver(monkeypatch)


@pytest.fixture(scope="module")
def expected():
    return observe(Compute("cpu").open(), CASE)


@pytest.mark.parametrize("variant", VARIANTS)
def test_launches_through_the_driver_give_the_cpu_s_bits(driver, expected, variant):
    backend = Compute("cuda", variant).open()
    assert differences(expected, observe(backend, CASE)) == []
    assert (backend.card_name, backend.why_untimed) == ("Emulated card", None)


def test_uploads_overlap_the_kernels_and_are_waited_for(driver, monkeypatch):
    monkeypatch.setattr("topspark.backends.cuda._PIECE_BYTES", 11)
    cpu, gpu = (Compute(name).open().load([NETWORK]) for name in ("cpu", "cuda"))
    before = driver.launches
    assert np.array_equal(gpu.infer(CASE.images, None), cpu.infer(CASE.images, None))
    assert driver.launches - before == 1 + 4 * 2  # The bounds, and two kernels for each piece.


def test_the_event_timer_gives_seconds_however_many_spans_wait(driver):
    backend = Compute("cuda", "fused").open()
    engine = backend.load([NETWORK])
    engine.train(CASE.images, np.arange(100)[None] % 4, 0)
    totals = {kernel.name: (kernel.calls, kernel.seconds) for kernel in backend.timer.totals()}
    assert totals["train_step"] == (600, pytest.approx(600 * KERNEL_SECONDS))
    assert totals["train_end"] == (100, pytest.approx(100 * KERNEL_SECONDS))


def test_a_failing_card_and_a_fork_get_clear_errors(driver, monkeypatch):
    engine = Compute("cuda").open().load([NETWORK])
    driver.fails_at = 0
    with pytest.raises(TopSparkError, match=r"LAUNCH_FAILED for infer.*--backend cpu"):
        engine.infer(CASE.images, None)
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(TopSparkError, match="after a fork"):
        engine.infer(CASE.images, None)


def test_auto_stays_on_a_sound_card(driver, expected):
    backend = Compute().open()
    assert differences(expected, observe(backend, CASE)) == []
    assert (backend.name, backend.notes, bool(backend.card)) == ("cuda", (), True)


@pytest.mark.parametrize("fails_at", [1, 2, 4, 7, 11])
def test_auto_goes_on_with_the_cpu_whenever_the_card_fails(driver, expected, fails_at):
    driver.fails_at, backend = fails_at, Compute().open()
    assert differences(expected, observe(backend, CASE)) == []
    assert (backend.name, backend.card) == ("cpu", None)
    assert "goes on with the CPU" in backend.notes[0]
    assert "LAUNCH_FAILED" in backend.notes[0]


def test_auto_leaves_a_card_that_gives_other_bits(driver, expected, monkeypatch):
    from topspark.backends import cuda

    right = cuda.packed_constants
    monkeypatch.setattr(cuda, "packed_constants", lambda p: right(p.changed(seed=1)))
    backend = Compute().open()
    assert differences(expected, observe(backend, CASE)) == []
    assert (backend.name, "other bits in training" in backend.notes[0]) == ("cpu", True)


def test_auto_takes_the_faster_and_counts_a_cold_start(driver, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    def choice(images=CASE.images, **seconds):
        monkeypatch.setattr(compute, "expected_seconds", lambda backend, _: seconds[backend.name])
        backend = Compute().open(Job(NETWORK, images, 1000))
        return backend.name, " ".join(backend.notes)

    assert choice(cpu=10, cuda=1) == ("cpu", compute._IDLE)
    assert choice(cpu=60, cuda=90) == ("cpu", compute._IDLE)
    assert choice(cpu=10, cuda=1) == ("cuda", "")  # The kernels are compiled by now.
    assert choice(cpu=1, cuda=0.1) == ("cpu", compute._IDLE)
    assert choice(SimpleNamespace(__cuda_array_interface__={})) == ("cuda", "")
    assert "goes on with the CPU" in choice(cpu=60)[1]  # The trial on the card raises.
    assert "--backend cuda times and meters it" in compute._IDLE


@pytest.mark.parametrize(
    ("release", "capability", "installed", "need"),
    [
        (13, (9, 0), 13, None),
        (13, (7, 5), 12, None),
        (12, (7, 0), 12, None),
        (12, (8, 0), 13, "'.[cuda12]'"),
        (13, (7, 0), 13, "'.[cuda12]'"),
        (13, (6, 1), 13, "sm_70 or later"),
        (11, (8, 0), 12, "CUDA 12 or later"),
    ],
)
def test_both_the_card_and_the_driver_are_checked(
    monkeypatch, release, capability, installed, need
):
    emulate_driver(monkeypatch, capability, release)
    monkeypatch.setattr(availability, "_installed_release", lambda: installed)
    if need:
        assert need in availability.why_no_cuda()
        assert Compute().open().name == "cpu"
    else:
        assert availability.why_no_cuda() is None
