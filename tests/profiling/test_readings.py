import numpy as np
import pytest

from topspark.profiling.readings import Sample, reading_between

TIMES = np.arange(500) / 100 + 0.001


def samples(joules=lambda t: 1000 + 300 * (t // 0.1 / 10), watts=lambda t: 300, **more):
    """300 W, with a counter that moves every 100 ms."""
    return [Sample(t, joules(t), watts(t), **more) for t in TIMES]


def test_a_coarse_counter_is_read_between_its_moves():
    # The difference of its values at the two ends would be 300 J, which is 8% short.
    reading = reading_between(samples(), 1.005, 2.095)
    assert reading.method == "energy counter"
    assert reading.joules == pytest.approx(327, rel=0.002)
    assert reading.watts == pytest.approx(300, rel=0.002)
    assert reading.warnings == []


def test_a_disagreement_of_the_two_methods_is_reported():
    reading = reading_between(samples(watts=lambda t: 525), 1, 3)
    assert reading.integrated_joules == pytest.approx(1050)
    assert reading.warnings == ["Integrated power differs from the counter by +75%."]


@pytest.mark.parametrize(
    "counter",
    [lambda t: None, lambda t: 7.0, lambda t: 300 * (t % 2), lambda t: 300 * min(t, 1.4)],
    ids=["missing", "still", "reset", "stuck"],
)
def test_a_bad_counter_gives_way_to_integrated_power(counter):
    reading = reading_between(samples(counter, watts=lambda t: 100 * t), 1, 3)
    assert (reading.method, reading.counter_joules) == ("integrated instant power", None)
    assert reading.joules == pytest.approx(400, rel=0.005)


def test_averaged_power_is_read_only_after_it_has_caught_up():
    lagging = samples(lambda t: None, lambda t: np.interp(t, [1, 2], [50, 300]), instant=False)
    reading = reading_between(lagging, 1, 3)
    assert (reading.method, reading.joules) == ("integrated averaged power", pytest.approx(600))


@pytest.mark.parametrize(
    ("timeline", "stop", "reason"),
    [
        (samples(), 1.5, "too short"),
        (samples(), 7, "do not cover"),
        ([], 3, "do not cover"),
        (samples(lambda t: None, lambda t: None), 3, "neither"),
        (samples(lambda t: None, lambda t: None if 1.5 < t < 2.5 else 300), 3, "neither"),
    ],
)
def test_what_is_not_known_is_none_with_a_reason(timeline, stop, reason):
    reading = reading_between(timeline, 1, stop)
    assert (reading.joules, reading.watts, reading.joules_per_call) == (None, None, None)
    assert reason in reading.method
