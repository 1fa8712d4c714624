import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from topspark import Parameters, TopSparkError
from topspark.backends import reference
from topspark.kernels.constants import unpack
from topspark.kernels.formulas import learning_rule
from topspark.kernels.plasticity import weight_update
from topspark.model.packing import packed_constants

LEAVES = st.sampled_from(["w", "w", "pre", "pre", "post", "rate", "k", "0", "1", "0.3", "1e30"])
FORMS = ["({} + {})", "({} - {})", "{} * {}", "{} / {}", "min({}, {})", "max({}, {})", "-{}"]
FORMS += ["sqrt({})", "({})**3", "({})**-2", "({})**0", "(w + pre * {})"]
TEXTS = st.recursive(
    LEAVES, lambda part: st.builds(str.format, st.sampled_from(FORMS), part, part), max_leaves=6
)
UNIT = st.sampled_from([0, 1, 0.1, 0.3, 0.7, 2**-30])


@given(TEXTS, UNIT, UNIT, UNIT, st.sampled_from([0, -2.5, 0.4, 1e6]))
def test_any_formula_gives_the_reference_s_bits_and_is_analysed_safely(text, w, pre, rate, k):
    p = Parameters().changed(on_post=text, **({"rule.k": k} if "k" in text else {}))
    formula, c = p.learning_rule().on_post, unpack(*packed_constants(p))
    with np.errstate(all="ignore"):
        found = np.float32(weight_update(formula)(c, *np.float32([w, pre, 1, rate])))
    expected = reference.updated(p, text, torch.tensor(w).float(), pre=pre, post=1.0, rate=rate)
    assert repr(found) == repr(expected.numpy()[()])
    assert formula.may_fail or np.isfinite(found)
    assert formula.needs_no_trace or pre or found == np.float32(w)


@pytest.mark.parametrize(
    ("text", "needs_no_trace", "may_fail"),
    [
        ("", False, False),
        ("w + k * pre**2 * sqrt(1 - w) / 3", False, False),
        ("w * (1 + pre * rate)", False, False),
        ("w + rate * (pre - 0.4) * (1 - w)", True, False),
        ("w + pre / w", True, True),
    ],
)
def test_a_formula_costs_only_what_it_needs(text, needs_no_trace, may_fail):
    formula = learning_rule(on_post=text).on_post
    assert (formula.needs_no_trace, formula.may_fail) == (needs_no_trace, may_fail)


def test_a_constant_s_value_needs_no_new_kernel():
    one, other = (Parameters().changed(on_post="w + k", **{"rule.k": k}) for k in (1, "2"))
    assert one.learning_rule() == other.learning_rule()
    assert (one.constants, other.constants) == ((("k", 1),), (("k", 2),))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"on_post": "__import__('os')"}, "not allowed"),
        ({"on_post": "w.real"}, "not allowed"),
        ({"on_post": "w ^ 2"}, "not allowed"),
        ({"on_post": "w if pre else 'a'"}, "not allowed"),
        ({"on_post": "w; w"}, "not an arithmetic"),
        ({"on_post": "w ** 0.5"}, "whole number"),
        ({"on_post": "w ** k"}, "whole number"),
        ({"on_post": "(((w**8)**8)**8)**8"}, "operations"),
        ({"on_post": "1e999"}, "at most"),
        ({"on_post": "w + targt", "rule.target": 1}, "No formula names target"),
        ({"on_post": "w + target"}, "rule.target=NUMBER"),
        ({"on_post": "w + k", "rule.k": "nan"}, "rule.k must be"),
        ({"on_pre": "w", "rule": "stdp2"}, "Drop on_pre"),
    ],
)
def test_anything_else_is_refused(settings, message):
    with pytest.raises(TopSparkError, match=message):
        Parameters().changed(**settings)
