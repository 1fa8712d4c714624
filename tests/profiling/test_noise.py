import itertools

import pytest

from topspark.profiling.noise import Summary, repeat_until_steady, summarise, verdict


def test_a_summary_is_not_moved_by_an_outlier():
    assert summarise([9, 10, 11, 8, 5000]) == Summary(samples=5, median=10, spread=0.2)


def repeats(values, seconds):
    """Each measurement takes one second."""
    return len(
        repeat_until_steady(itertools.cycle(values).__next__, seconds, itertools.count().__next__)
    )


def test_steady_times_stop_early_and_noisy_ones_use_the_whole_budget():
    assert repeats([1.0, 1.001], 100) == 25
    assert repeats([1.0, 2.0], 100) == 100
    assert repeats([1.0, 2.0], 1) == 5


@pytest.mark.parametrize(
    ("median", "spread", "samples", "expected"),
    [
        (1.10, 0.01, 9, "slower"),
        (0.90, 0.01, 9, "faster"),
        (1.04, 0.00, 9, "within noise"),
        (1.10, 0.08, 9, "within noise"),
        (1.12, 0.08, 9, "slower"),
        (3.00, 0.00, 2, "too few samples"),
    ],
)
def test_a_change_must_pass_both_tolerance_and_noise(median, spread, samples, expected):
    assert verdict(Summary(9, 1.0, spread), Summary(samples, median, spread), 0.05) == expected
