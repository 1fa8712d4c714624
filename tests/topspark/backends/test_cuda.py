"""The compiled kernels and their host code, on a GPU or else on the emulator."""

import os
import subprocess
import sys

import numpy as np
import pytest
from cases import EXTRAS, TUNED_WAYS, any_settings, make_case, spikes_in
from hypothesis import given, settings
from hypothesis import strategies as st

from topspark import TopSparkError
from topspark.backends.availability import why_no_cuda
from topspark.backends.protocol import Trace
from topspark.backends.pytorch import TorchBackend
from topspark.model.presets import preset_parameters
from topspark.model.readout import ClassStatistics
from topspark.names import VARIANTS
from topspark.verification import case_from, differences, observe

pytest.importorskip("numba_cuda")
REFERENCE = TorchBackend(1, device="cpu")


def backend(variant, device=None, **tuning):
    from topspark.backends.cuda import CudaBackend
    from topspark.backends.emulated import Emulator

    made = CudaBackend(variant, device=device or (Emulator() if why_no_cuda() else None))
    made.tuning = made.tuning._replace(**tuning)
    return made


def test_the_source_still_runs_in_numba_s_simulator():
    command = [sys.executable, "-m", "topspark", "verify", "--backend", "cuda", "--preset", "paper"]
    run = subprocess.run(
        [*command, "--presentations", "2"],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count("same") == 2 * len(VARIANTS)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("rule", "ways"), [("stdp1", {}), ("stdp2", {}), ("stdp1", TUNED_WAYS)], ids=str
)
def test_equal_the_reference_over_several_blocks(variant, rule, ways):
    case = make_case(141, 40, 4, timesteps=6, rule=rule, **ways)
    expected = observe(REFERENCE, case)
    assert spikes_in(expected) >= 4
    assert expected["early exit steps"].min() < 6
    assert differences(expected, observe(backend(variant, threads=32, lanes=3), case)) == []


@pytest.mark.parametrize("variant", ["fused", "persistent", "warp"])
def test_stdp2_updates_at_every_hundredth_step(variant):
    case = make_case(6, 5, 1, timesteps=103, rule="stdp2", potentiation=0.05)
    expected = observe(REFERENCE, case)
    assert np.bincount(expected["training winners"].ravel() + 1)[1:].max() > 10
    assert differences(expected, observe(backend(variant), case)) == []


@settings(max_examples=60)
@given(
    st.sampled_from([*VARIANTS, *VARIANTS[-1:] * 4]),
    st.integers(1, 10),
    st.integers(1, 12),
    any_settings(6),
)
def test_equal_the_reference_for_any_parameters(variant, neurons, inputs, chosen):
    case = make_case(neurons, inputs, 2, **chosen)
    actual = observe(backend(variant, threads=32 + 32 * (inputs % 2)), case)
    assert differences(observe(REFERENCE, case), actual) == []


@pytest.mark.parametrize(
    "tuning",
    [{"threads": 32, "lanes": 1}, {"threads": 96}, {"shared_bytes": 0}],
    ids=str,
)
def test_results_do_not_depend_on_the_launch(tuning):
    case = make_case(10, 9, 3, timesteps=5)
    actual = observe(backend("persistent", **tuning), case)
    assert differences(observe(REFERENCE, case), actual) == []


@pytest.mark.parametrize("variant", ["graph", "persistent", "warp"])
def test_networks_with_other_settings_share_a_launch(variant):
    networks = [{}, {"rule": "stdp2", "timesteps": 7}, {"seed": 5, "timesteps": 3} | TUNED_WAYS]
    case = make_case(6, 9, 2, networks, timesteps=5)
    assert differences(observe(REFERENCE, case), observe(backend(variant), case)) == []


def test_data_larger_than_free_memory_goes_in_chunks(monkeypatch):
    case, small = make_case(6, 9, 5, timesteps=4), backend("persistent")
    launched, bind = [], small.device.bind
    monkeypatch.setattr(small.device, "free_bytes", lambda: 1200)
    monkeypatch.setattr(small.device, "bind", lambda it: launched.append(it.name) or bind(it))
    assert differences(observe(REFERENCE, case), observe(small, case)) == []
    assert launched.count("train_persistent") > 1
    assert launched.count("infer_persistent") > 3


def test_retuning_equals_loading_afresh():
    case, other = make_case(6, 9, 2, timesteps=4), make_case(6, 9, 2, timesteps=7)
    retuned = other.networks[0]._replace(thetas=np.arange(6, dtype=np.float32))
    engine = backend("persistent").load(case.networks)
    engine.retune(retuned.parameters, retuned.thetas)
    expected = REFERENCE.load([retuned]).infer(case.images, None)
    assert np.array_equal(engine.infer(case.images, None), expected)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_main_job_ends_on_the_cpu_s_state(cli, tmp_path, variant):
    job = ("train", "--presentations", 6, "--label-size", 10, "--test-size", 5, "--json")
    cpu = cli(*job, "--out", tmp_path / "a", "--backend", "cpu").json
    emulated = ("--backend", "emulator", "--variant", variant, "--watts", 5)
    found = cli(*job, "--out", tmp_path / "b", *emulated).json
    assert (found["state_sha256"], found["accuracy"]) == (cpu["state_sha256"], cpu["accuracy"])
    assert (found["backend"], found["kernels"], found["joules"]) == ("emulator", [], None)
    assert found["train_images_per_s"] is found["infer_images_per_s"] is None


@pytest.mark.gpu
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("preset", "rule"), [("paper", "stdp1"), ("paper", "stdp2"), ("tuned", "stdp1")]
)
@pytest.mark.parametrize("neurons", [400, 6400])
def test_equal_the_reference_at_full_size(sample, variant, preset, rule, neurons):
    parameters = preset_parameters(sample, preset, rule=rule, neurons=neurons)
    case = case_from(sample, [parameters, parameters.changed(seed=1)], 12)
    assert differences(observe(TorchBackend(1), case), observe(backend(variant), case)) == []


@pytest.mark.gpu
@pytest.mark.parametrize("threads", [32, 96, 512])
def test_a_long_training_ends_on_the_cpu_s_bits(sample, threads):
    from topspark import Compute, Model, train

    model = Model.untrained(sample, preset_parameters(sample, presentations=20_000))
    _, expected = train(model, sample, Compute("cpu"))
    _, actual = train(model, sample, backend("persistent", threads=threads))
    assert (actual.state_sha256, actual.accuracy) == (expected.state_sha256, expected.accuracy)


@pytest.mark.gpu
def test_arrays_on_the_gpu_are_taken_where_they_are(sample, trained):
    import cupy
    import torch

    from topspark import Compute, Simulator

    expected = Simulator(trained, Compute("cpu")).predict(sample.test.images)
    for images in (cupy.asarray(sample.test.images), torch.tensor(sample.test.images).cuda()):
        simulator = Simulator(trained)
        assert simulator.predict(images) == expected
        assert simulator.backend.name == "cuda"


@pytest.mark.parametrize("extra", EXTRAS)
def test_groups_formulas_few_bits_and_other_spacings_equal_the_reference(extra):
    case = make_case(21, 13, 4, timesteps=35, **EXTRAS[extra])
    expected = observe(REFERENCE, case)
    assert spikes_in(expected) >= 4
    # The stepwise variants share their stages with these, and each formula is compiled anew.
    variants = ("persistent", "warp") if "formula" in extra else VARIANTS
    for variant in variants:
        assert differences(expected, observe(backend(variant, lanes=3), case)) == [], variant


@pytest.mark.parametrize(
    ("neurons", "settings", "tuning"),
    [
        (13, {"timesteps": 70}, {"batch": 1}),
        (13, {"timesteps": 33, "refractory": 0}, {"batch": 3}),
        (530, {"timesteps": 9, "refractory": 3}, {}),
        (2100, {"timesteps": 5, "rule": "stdp2"}, {"batch": 2}),
        (6700, {"timesteps": 4}, {}),
        (13, {"timesteps": 3}, {"shared_bytes": 0}),  # With no room, `persistent` runs.
    ],
)
def test_warp_equals_the_reference_for_any_window_batch_and_block(neurons, settings, tuning):
    case = make_case(neurons, 13, 5, **settings)
    expected, actual = observe(REFERENCE, case), observe(backend("warp", **tuning), case)
    assert spikes_in(expected) >= 3
    assert differences(expected, actual) == []


@pytest.mark.parametrize(
    ("neurons", "inputs", "variant"),
    [(8192, 13, "warp"), (8193, 13, "persistent"), (9, 3392, "warp"), (9, 3393, "persistent")],
)
def test_warp_hands_over_past_its_limits(neurons, inputs, variant):
    from topspark.profile.compiled import launches_of

    names = {launch.name for launch in launches_of("warp", neurons, inputs)}
    assert {f"train_{variant}", f"infer_{variant}"} < names


def unrecorded(engine, case):
    """Neurons sleep only while their potentials are not recorded."""
    network, totals = case.networks[0], engine.label(case.images, case.labels, case.classes)
    readout = ClassStatistics(totals * 1.0, np.ones(case.classes)).readout("proportion")
    lead = 1.5 * float(np.max(readout.votes / readout.divisors))
    seen, p = {"totals": totals}, network.parameters
    for name, rule in (("whole", readout), ("early", readout._replace(exit_lead=lead))):
        shape = (len(case.images) * network.group_count, p.timesteps, p.neurons, 0)
        trace = Trace.blank(*shape, potentials=False, traces=False)
        seen[f"{name} answers"] = np.stack(engine.infer(case.images, rule, trace))
        seen[f"{name} winners"] = trace.winners
    return seen


@pytest.mark.parametrize(
    ("neurons", "settings", "outcome"),
    [
        (141, {"inhibition": 120}, "sleep"),
        (141, {"inhibition": 120, "refractory": 0, "spacing": "even"}, "sleep"),
        (530, {"inhibition": 120, "refractory": 3, "groups": 2}, "sleep"),
        (141, {"inhibition": 3}, "replay"),
        (530, {"inhibition": 2.2, "refractory": 0}, "replay"),
        (141, {"inhibition": 120, "v_threshold": -66, "v_reset": -67}, "too many survivors"),
    ],
)
def test_sleeping_neurons_change_nothing(neurons, settings, outcome):
    from topspark.backends.emulated import Emulator

    case = make_case(neurons, 40, 5, timesteps=16, **settings)
    thetas = case.networks[0].thetas
    thetas[:] = np.random.RandomState(0).rand(len(thetas))
    expected = unrecorded(REFERENCE.load(case.networks), case)
    assert (expected["whole winners"] >= 0).sum() > 8
    assert differences(expected, unrecorded(backend("warp").load(case.networks), case)) == []

    def work(potentials):
        engine = backend("warp", card := Emulator(), lanes=2).load(case.networks)
        trace = Trace.blank(10, 16, neurons, 0, potentials=potentials, traces=False)
        engine.infer(case.images, None, trace)
        return [card.counts[stage]["global_bytes"] for stage in ("begin", "synapses")]

    (pixels, weights), (pixels_awake, weights_awake) = work(False), work(True)
    assert (pixels > pixels_awake) == (outcome == "replay")
    assert outcome == "replay" or (weights < weights_awake) == (outcome == "sleep")
    assert pixels < 1.5 * pixels_awake


def test_the_stand_in_follows_training_and_retuning():
    from topspark.backends.emulated import Emulator

    case, card = make_case(6, 9, 2, timesteps=4), Emulator()
    engine, (network,) = backend("warp", card).load(case.networks), case.networks
    changes = [
        (lambda: engine.infer(case.images[:0], None), 1),
        (lambda: None, 1),
        (lambda: engine.train(case.images, np.arange(2)[None], 0), 2),
        (lambda: engine.retune(network.parameters, network.thetas), 3),
    ]
    for change, launches in changes:
        change()
        engine.infer(case.images, None)
        assert card.launches["infer_bounds"] == launches


def test_more_groups_than_a_grid_has_rows_are_refused():
    with pytest.raises(TopSparkError, match="at most 65,535 groups"):
        backend("warp").load(make_case(1, 1, 1, groups=256).networks * 256)


def test_warp_takes_shuffles_on_a_card_with_no_reductions():
    from topspark.backends.emulated import Emulator

    case, turing = make_case(141, 40, 4, timesteps=6), Emulator((7, 5))
    assert differences(observe(REFERENCE, case), observe(backend("warp", turing), case)) == []


def test_a_formula_that_is_not_finite_is_an_error():
    case = make_case(21, 13, 4, timesteps=6, on_post="w / pre")
    for made in (REFERENCE, backend("warp")):
        with pytest.raises(TopSparkError, match="'w / pre' gave a weight that is not finite"):
            observe(made, case)
