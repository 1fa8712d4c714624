import numpy as np
import pytest

from topspark import Governor, TopSparkError

ACCURACIES = {5: 0.70, 10: 0.86, 20: 0.87, 30: 0.90, 50: 0.91, 100: 0.905}
COSTS = {t: 2.0 + t for t in ACCURACIES}
IMAGES = 2000


def course(governor, cost_of=lambda t, image: COSTS[t], change=lambda image: None):
    chosen, costs = [], []
    for image in range(IMAGES):
        change(image)
        chosen.append(governor.choose())
        costs.append(cost_of(chosen[-1], image))
        governor.record(chosen[-1], costs[-1])
    return np.array(chosen), np.array(costs)


def with_budget(per_image):
    return Governor(ACCURACIES, COSTS, budget=per_image * IMAGES, images=IMAGES)


@pytest.mark.parametrize("per_image", [7.5, 12, 17, 22, 31, 45])
def test_a_budget_is_spent_and_buys_at_least_the_best_fixed_accuracy(per_image):
    chosen, costs = course(with_budget(per_image))
    assert 0.995 <= costs.mean() / per_image <= 1
    best_fixed = max(ACCURACIES[t] for t in COSTS if COSTS[t] <= per_image)
    assert np.mean([ACCURACIES[t] for t in chosen]) >= best_fixed - 1e-12


def test_a_t_that_a_mix_of_its_neighbours_beats_is_skipped():
    chosen, _ = course(with_budget(COSTS[20]))
    assert set(chosen) == {10, 30}


def test_a_rich_budget_is_not_spent_on_a_less_accurate_t():
    chosen, _ = course(with_budget(500))
    assert set(chosen) == {50}


def test_a_budget_holds_under_wrong_noisy_and_drifting_costs_and_a_cut():
    governor, random = with_budget(100), np.random.default_rng(0)

    def cut(image):
        if image == IMAGES // 2:
            governor.budget *= 0.8

    def cost_of(t, image):
        return COSTS[t] * (3 + image / IMAGES) * random.uniform(0.7, 1.3)

    chosen, costs = course(governor, cost_of, cut)
    assert costs.sum() == pytest.approx(80 * IMAGES, rel=0.005)
    assert chosen[IMAGES // 2 :].mean() < chosen[: IMAGES // 2].mean()


def test_an_impossible_budget_is_reported_and_gets_the_cheapest_t():
    governor = with_budget(7)
    assert governor.feasible
    governor.budget = 6.9 * IMAGES
    assert not governor.feasible
    assert governor.choose() == 5


def test_feasibility_follows_measured_costs():
    governor = with_budget(10)
    governor.record(5, 2 * COSTS[5] * 100, images=100)
    assert not governor.feasible


def test_a_deadline_follows_a_slowdown_and_the_recovery():
    governor = Governor(ACCURACIES, COSTS, deadline=35)
    chosen, costs = course(governor, lambda t, i: COSTS[t] * (2 if 500 <= i < 1200 else 1))
    assert (chosen[499], chosen[1199], chosen[-1]) == (30, 10, 30)
    assert np.mean(costs > 35) < 0.02


def test_stalls_that_no_t_escapes_cost_no_accuracy():
    governor = Governor(ACCURACIES, COSTS, deadline=35)
    chosen, _ = course(governor, lambda t, i: COSTS[t] + 1000 * (i % 10 == 9))
    assert set(chosen) == {30}


def test_frequent_short_delays_get_a_margin():
    governor = Governor(ACCURACIES, COSTS, deadline=35)
    chosen, _ = course(governor, lambda t, i: COSTS[t] + 10 * (i % 10 == 9))
    assert set(chosen[10:]) == {20}


@pytest.mark.parametrize(
    "limits",
    [{}, {"deadline": 1, "budget": 1, "images": 1}, {"budget": 1}, {"deadline": float("nan")}],
)
def test_wrong_limits_are_refused(limits):
    with pytest.raises(TopSparkError):
        Governor(ACCURACIES, COSTS, **limits)
