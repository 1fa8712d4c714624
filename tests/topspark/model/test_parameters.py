import pytest

from topspark import Parameters, TopSparkError, preset_parameters


@pytest.mark.parametrize(
    ("timesteps", "threshold", "refractory", "theta_plus"),
    [
        (350, -52, 5, 1),
        (100, -57, 2, 2 / 7),
        (30, -59, 1, 3 / 35),
        (10, -59, 1, 1 / 35),
        (175, -56, 3, 0.5),
        (210, -55, 3, 0.6),
    ],
)
def test_equations_2_to_4(timesteps, threshold, refractory, theta_plus):
    p = Parameters(timesteps=timesteps).scaled()
    assert (p.v_threshold, p.refractory, p.theta_plus) == (threshold, refractory, theta_plus)


def test_a_ceiling_is_not_lifted_by_rounding_error():
    # In floats, 98 / 350 * 25 is just over 7.
    p = Parameters(timesteps=98, refractory=25, v_threshold=-35).scaled()
    assert (p.refractory, p.v_threshold) == (7, -53)


def test_direct_reduction_only_cuts_the_steps():
    p = Parameters(timesteps=10, scaling="direct").scaled()
    assert (p.timesteps, p.v_threshold, p.refractory, p.theta_plus) == (10, -52, 5, 1)


def test_text_becomes_the_parameter_s_type():
    p = Parameters().changed(presentations="1e5", tau_theta="3e5")
    assert (repr(p.presentations), repr(p.tau_theta)) == ("100000", "300000.0")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"neurons": 0}, "from 1 to 65,536"),
        ({"neurons": 10**400}, "from 1 to 65,536"),
        ({"timesteps": 2.5}, "whole number"),
        ({"max_rate": "nan"}, "max_rate must be"),
        ({"max_rate": None}, "max_rate must be"),
        ({"rule": "hebb"}, "stdp1 or stdp2"),
        ({"theta_pluss": 1}, "Did you mean theta_plus"),
        ({"v_threshold": -60}, "above v_reset"),
    ],
)
def test_bad_settings_are_named(sample, settings, message):
    with pytest.raises(TopSparkError, match=message):
        preset_parameters(sample, **settings)


def test_preset_paper_is_the_defaults(sample):
    assert preset_parameters(sample) == Parameters()


@pytest.mark.parametrize("name", ["dataset", "preset", "self", "images"])
def test_the_name_of_an_argument_is_no_parameter(cli, tmp_path, name):
    outcome = cli("train", "--set", f"{name}=1", "--out", tmp_path / "model")
    assert outcome.status == 2
    assert f"There is no parameter '{name}'" in outcome.err
