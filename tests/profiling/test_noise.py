import itertools
from types import SimpleNamespace

import pytest
from doubles.scripted_gpu import script_cupy

from topspark.profiling import cpu_ceilings, gpu_ceilings, load, noise, spans
from topspark.profiling.noise import Summary, repeat_until_steady, summarise, verdict


def test_a_summary_is_not_moved_by_an_outlier():
    assert summarise([9, 10, 11, 8, 5000]) == Summary(samples=5, median=10, spread=0.2)


@pytest.fixture
def clock(monkeypatch):
    """Time passes only by `spend`, and `busy` is the share of it in which we have no core."""
    clock = SimpleNamespace(now=0.0, running=0.0, busy=0.0)

    def spend(seconds):
        clock.now += seconds / (1 - clock.busy)
        clock.running += seconds
        return seconds

    clock.spend = spend
    scripted = SimpleNamespace(perf_counter=lambda: clock.now, process_time=lambda: clock.running)
    for module in (noise, load, spans):
        monkeypatch.setattr(module, "time", scripted)
    return clock


def test_steady_times_stop_early_and_noisy_ones_use_the_whole_budget(clock):
    def repeats(values, seconds, **options):
        samples = itertools.cycle(values)
        return len(repeat_until_steady(lambda: clock.spend(1) * next(samples), seconds, **options))

    assert repeats([1.0, 1.001], 100) == 25
    assert repeats([1.0], 100, precision=0) == 100
    assert repeats([1.0, 2.0], 100) == 100
    assert (repeats([1.0, 2.0], 1), repeats([1.0, 2.0], 1, least=1)) == (5, 1)


def test_a_rate_is_the_median_window_and_a_ceiling_the_best_call(clock):
    def work(count):  # Slow for a while, as under another's load.
        clock.spend(count * (0.03 if 3 < clock.now < 11 else 0.01))

    rate = noise.sustained_rate(work, 10, 3)
    assert (rate.median, rate.samples, clock.now >= 30) == (pytest.approx(100), 3, True)
    clock.now = 0
    assert noise.best_rate(work, 1) == pytest.approx(100)


@pytest.mark.parametrize("threads", [1, 2])
def test_cpu_ceilings_are_what_the_loops_did_in_a_second(clock, monkeypatch, threads):
    """One thread reads 1 GB or mixes a million values a second, and the threads take turns."""
    monkeypatch.setattr(cpu_ceilings, "_together", lambda loops: lambda n: [f(n) for f in loops])
    monkeypatch.setattr(cpu_ceilings, "read_words", lambda a, n: clock.spend(a.nbytes * n / 1e9))
    monkeypatch.setattr(cpu_ceilings, "mix_halves", lambda a, n: clock.spend(a.size * n / 1e6))
    assert cpu_ceilings.read_bandwidth(2**14, threads) == pytest.approx(1e9)
    # 3 additions start four chains, 4 rounds of 2 operations advance each, and 3 XORs join them.
    assert cpu_ceilings.integer_rate(threads) == pytest.approx(1e6 * (3 + 4 * 4 * 2 + 3))


def test_gpu_ceilings_count_every_threads_loads(monkeypatch):
    script_cupy(monkeypatch)
    monkeypatch.setattr(gpu_ceilings, "best_rate", lambda work: 1)
    threads = 2 * 8 * 256  # Multiprocessors, blocks on each, and threads in each.
    assert gpu_ceilings.read_bandwidth(2**20) == threads * 16 * 16
    assert gpu_ceilings.integer_rate() == threads * 64 * 2


def test_a_span_on_the_host_is_in_seconds(clock):
    assert spans.time_kernel(lambda: clock.spend(0.25), gpu=False).seconds.median == 0.25


@pytest.mark.parametrize(
    ("during", "after", "busy", "reliable"),
    [
        ([1, 1.02, 1, 3], 1.05, 0.1, True),
        ([1, 1, 1, 1], 1.2, 0, False),
        ([1, 1, 1, 1], 0.8, 0, False),
        ([1, 1, 1.3, 1.3], 1.15, 0, False),
        ([1, 1, 1, 1], 1, 0.5, False),
    ],
)
def test_the_gauge_sees_a_load_that_changes_or_stays(
    clock, monkeypatch, during, after, busy, reliable
):
    times, clock.busy = iter([9, *during, *during[:3], after]), busy
    monkeypatch.setattr(cpu_ceilings, "integer_loop", lambda _: lambda n: clock.spend(next(times)))
    gauge = load.LoadGauge(1, gpu=False)
    gauge.sample(7)
    beside_the_work = gauge.load()
    gauge.sample()
    assert beside_the_work.waiting == pytest.approx(busy)
    assert beside_the_work.matches(gauge.load()) == reliable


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
