import threading

import pytest

from topspark import Compute, compare_networks
from topspark.jobs import comparison
from topspark.jobs.side_by_side import side_by_side
from topspark.progress import no_progress


def compared(sample, threads, neurons=20):
    """The networks' hashes in order, and the threads that reported on them."""
    reporters = set()
    results = compare_networks(
        sample,
        Compute("cpu", threads=threads),
        settings={"neurons": neurons, "presentations": 50},
        progress=lambda *_: reporters.add(threading.get_ident()),
        label_size=40,
        test_size=40,
    )
    return [(name, r.state_sha256, r.accuracy) for name, r in results.items()], len(reporters)


def test_small_networks_run_side_by_side_with_the_same_results(sample, monkeypatch):
    monkeypatch.setattr(comparison, "usable_cores", lambda: 2)
    alone, reporters = compared(sample, 1)
    assert reporters == 1
    assert compared(sample, 2) == (alone, 2)
    assert compared(sample, 2, neurons=1600)[1] == 1


@pytest.mark.parametrize(
    ("compute", "cores", "each"),
    [
        (Compute("cpu"), 9, 4),
        (Compute("cpu", threads=8), 2, 1),
        (Compute("cpu", threads=8), 1, None),
        (Compute("cuda"), 8, None),
        (Compute(variant="warp"), 8, None),
    ],
)
def test_networks_share_only_cores_that_are_there(sample, monkeypatch, compute, cores, each):
    monkeypatch.setattr(comparison, "usable_cores", lambda: cores)
    half = comparison._half_of(compute, comparison.Parameters(), sample)
    assert (half and half.threads) == each


@pytest.mark.parametrize(("failing", "error"), [(0, KeyboardInterrupt), (1, ValueError)])
def test_a_job_stops_when_the_other_fails(failing, error):
    finished, threads = [], threading.active_count()

    def fails(report):
        report("fails", 0, 1)
        raise error

    def lasts(report):
        for done in range(5000):
            report("lasts", done, 5000)
            threading.Event().wait(0.001)
        finished.append(True)

    with pytest.raises(error):
        side_by_side(*((lasts, fails) if failing else (fails, lasts)), no_progress)
    assert not finished
    assert threading.active_count() <= threads


def test_the_second_job_runs_even_if_the_first_never_reports():
    ran = []
    side_by_side(lambda _: ran.append("first"), lambda _: ran.append("second"), no_progress)
    assert ran == ["first", "second"]
