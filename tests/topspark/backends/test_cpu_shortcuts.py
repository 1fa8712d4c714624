"""The work that the CPU skips or hands to other threads, none of which may change a bit."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from cases import EXTRAS, any_settings, make_case
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core.itanium_mangler import mangle_type

from topspark.backends import cpu, cpu_helpers
from topspark.backends.cpu import CpuBackend
from topspark.backends.protocol import Trace
from topspark.backends.pytorch import TorchBackend
from topspark.kernels.cpu.memory import numba_type
from topspark.kernels.cpu.settings import Settings
from topspark.kernels.cpu.simd import BLOCK
from topspark.kernels.cpu.tasks import kernel_for
from topspark.model import Network
from topspark.model.parameters import Parameters
from topspark.model.presets import preset_parameters
from topspark.model.readout import ClassStatistics
from topspark.verification import Case, case_from, differences, observe

REFERENCE = TorchBackend(1, device="cpu")


def unwatched(engine, case, *, potentials=False):
    """What comes of a case when no potentials are recorded, so that neurons may sleep."""
    count, (p, weights, *_) = len(case.images), case.networks[0]
    shape = (count * len(weights) // p.neurons, p.timesteps, p.neurons, weights.shape[1])
    trace = Trace.blank(*shape, potentials=potentials, traces=True)
    engine.train(case.images, np.arange(count)[None], 1000, trace)
    seen = {name: getattr(trace, name) for name in ("winners", "pre_traces", "post_traces")}
    _, seen["weights"], seen["thetas"], _ = engine.networks()[0]
    seen["totals"] = totals = engine.label(case.images, case.labels, case.classes)
    statistics = ClassStatistics(totals * 1.0, np.bincount(case.labels, None, case.classes) * 1.0)
    readout = statistics.readout(p.readout)
    for lead in (np.inf, 0.4):
        responses = engine.infer(case.images, readout._replace(exit_lead=lead))
        seen[f"responses {lead}"] = np.stack(responses)
    return seen


def share_read(engine, case):
    spikes = engine.counted_work()["input_spikes"]
    return engine.effort()["synapses_read"] / spikes / len(case.networks[0].thetas)


def uneven_case(neurons, inputs, images, **chosen):
    """Neurons of many strengths and thetas, so that few cross together."""
    case = make_case(neurons, inputs, images, **chosen)
    (p, weights, _, fields), random = case.networks[0], np.random.RandomState(neurons)
    weights = weights * random.rand(len(weights), 1).astype(np.float32) ** 3
    thetas = random.rand(len(weights)).astype(np.float32)
    return case._replace(networks=[Network(p, weights, thetas, fields)])


@pytest.fixture
def regrouping_at_once(monkeypatch):
    monkeypatch.setattr(cpu, "_REGROUP_IMAGES", 0)
    monkeypatch.setattr(cpu, "_REGROUP_CALL_IMAGES", 0)


@settings(max_examples=60)
@given(st.integers(33, 200), st.integers(4, 40), any_settings(30), st.floats(0, 12))
def test_sleep_changes_nothing_for_any_parameters(neurons, inputs, chosen, inhibition):
    case = uneven_case(neurons, inputs, 4, **chosen | {"inhibition": inhibition})
    expected = unwatched(REFERENCE.load(case.networks), case)
    assert differences(expected, unwatched(CpuBackend(1).load(case.networks), case)) == []


@pytest.mark.parametrize("rule", ["stdp1", "stdp2"])
@pytest.mark.parametrize(("inhibition", "replays"), [(120, False), (2, True)])
def test_sleep_and_replays_change_no_bit_and_no_count(rule, inhibition, replays):
    case = uneven_case(200, 30, 12, timesteps=40, rule=rule, inhibition=inhibition)
    fast, awake = (CpuBackend(1).load(case.networks) for _ in range(2))
    seen = unwatched(fast, case)
    assert differences(unwatched(REFERENCE.load(case.networks), case), seen) == []
    assert (fast.effort()["replays"] > 0) == replays
    assert replays or share_read(fast, case) < 0.8
    unwatched(awake, case, potentials=True)
    assert fast.counted_work() == awake.counted_work()


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize(("rule", "inhibition"), [("stdp1", 120), ("stdp1", 3), ("stdp2", 9)])
def test_sleep_changes_nothing_with_each_extra(extra, rule, inhibition, regrouping_at_once):
    chosen = {"rule": rule, "inhibition": inhibition, **EXTRAS[extra]}
    if "on_pre" in chosen:
        chosen["rule"] = "stdp1"
    case = uneven_case(130, 21, 5, timesteps=35 if rule == "stdp1" else 103, **chosen)
    expected = unwatched(REFERENCE.load(case.networks), case)
    assert (expected["winners"] >= 0).any()
    assert differences(expected, unwatched(CpuBackend(2).load(case.networks), case)) == []


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_sleep_changes_nothing_on_mnist(sample, preset, regrouping_at_once):
    case = case_from(sample, [preset_parameters(sample, preset, neurons=200)], 8)
    engine = CpuBackend(1).load(case.networks)
    engine.train(sample.train.images, np.arange(3000)[None], 0)
    case = case._replace(networks=engine.networks())
    engine = CpuBackend(2).load(case.networks)
    expected = unwatched(REFERENCE.load(case.networks), case)
    assert differences(expected, unwatched(engine, case)) == []
    assert share_read(engine, case) < 0.8


@pytest.fixture(scope="module")
def long_images(sample):
    """A network in which inhibited neurons recover, and several win in each image."""
    case = case_from(sample, [preset_parameters(sample, "paper", timesteps=350)], 150)
    engine = CpuBackend(1).load(case.networks)
    engine.train(sample.train.images, np.arange(6000)[None], 0)
    return case._replace(networks=engine.networks())


@pytest.mark.parametrize(
    "chosen", [{}, {"inhibition": 70}, {"tau_membrane": 50}, {"rule": "stdp2"}, {"prune": 0.4}]
)
def test_sleep_in_stretches_changes_nothing(long_images, chosen, regrouping_at_once):
    network = long_images.networks[0]
    network = network._replace(parameters=network.parameters.changed(**chosen))
    fast, awake = (CpuBackend(1).load([network]) for _ in range(2))
    for image in np.split(long_images.images, 30):
        seen = []
        for engine in (fast, awake):
            shape = 5, 350, 400, 784
            traces = [Trace.blank(*shape, potentials=engine is awake, traces=False) for _ in "ab"]
            engine.infer(image, None, traces[0])
            engine.train(image, np.arange(5)[None], 0, traces[1])
            seen.append([trace.winners for trace in traces])
        assert np.array_equal(*seen)
    assert differences(state_of(awake), state_of(fast)) == []
    assert chosen or share_read(fast, long_images) < 0.8


@pytest.mark.parametrize("tau", [50, 1e9])
@pytest.mark.parametrize("inhibition", [0, 0.3, 7])
def test_a_sleeper_that_only_just_reaches_its_threshold_fires(tau, inhibition):
    """The first neuron fires once, at the start. The last does at the end, with no margin."""
    neurons, random = 5 * BLOCK, np.random.RandomState(0)
    settings = {"max_rate": 300, "refractory": 999, "tau_membrane": tau, "inhibition": inhibition}
    settings |= {"v_threshold": 0, "v_reset": -65}
    p = Parameters(neurons=neurons, timesteps=90, scaling="direct", **settings)
    weights, thetas = np.zeros((neurons, 60), np.float32), np.full(neurons, 1e4, np.float32)
    weights[0], weights[-1], thetas[0] = 1, random.rand(60) / 9, -60
    for image in random.randint(0, 256, (20, 1, 60)).astype(np.uint8):
        thetas[-1] = 1e4
        trace = Trace.blank(1, 90, neurons, 60, potentials=True, traces=False)
        CpuBackend(1).load([Network(p, weights, thetas)]).infer(image, None, trace)
        thetas[-1] = trace.potentials[0, :, -1].max()
        assert CpuBackend(1).load([Network(p, weights, thetas)]).infer(image, None).spikes == 2


@pytest.mark.parametrize("theta", [0, -30])
def test_a_neuron_that_recovers_from_inhibition_still_fires(theta):
    """The first crosses in step 0. The last is slower, but its threshold is much lower."""
    settings = {"max_rate": 1000, "v_threshold": -61.5 - theta, "v_reset": -70, "refractory": 30}
    p = Parameters(neurons=BLOCK + 1, timesteps=20, inhibition=3, scaling="direct", **settings)
    weights, thetas = np.zeros((BLOCK + 1, 4), np.float32), np.full(BLOCK + 1, 9, np.float32)
    weights[0], weights[-1], thetas[[0, -1]] = 1, 0.25, theta
    trace = Trace.blank(1, 20, BLOCK + 1, 4, potentials=False, traces=False)
    engine = CpuBackend(1).load([Network(p, weights, thetas)])
    engine.infer(np.full((1, 4), 255, np.uint8), None, trace)
    assert trace.winners[trace.winners >= 0].tolist() == [0, BLOCK]


@pytest.mark.parametrize("rule", ["stdp1", "stdp2"])
def test_regrouping_changes_nothing_not_even_ties(rule, regrouping_at_once):
    case = make_case(97, 20, 5, [{}, {"seed": 3}], timesteps=25, rule=rule)
    case.networks[0].weights[50:] = case.networks[0].weights[:47]
    assert differences(observe(REFERENCE, case), observe(CpuBackend(2), case)) == []
    engine = CpuBackend(1).load(case.networks)
    engine.infer(case.images, None)
    assert (np.diff(engine._nets[0].items[0].names) < 0).any()
    thetas = np.arange(97, dtype=np.float32)
    engine.retune(case.networks[0].parameters, thetas)
    assert np.array_equal(engine.networks()[0].thetas, thetas)


def state_of(engine):
    _, weights, thetas, _ = engine.networks()[0]
    return {
        "weights": weights,
        "thetas": thetas,
        "counts": np.array([*engine.counted_work().values()]),
    }


def learned_with_guesses(case, helpers, stride):
    """With no threads: helpers work as far ahead as they may, then `stride` images are learned."""
    engine, order = CpuBackend(helpers + 1).load(case.networks), np.arange(len(case.images))
    (c,), (net,) = engine._settings[0].items, engine._nets[0].items
    request, seen = engine._helpers.request(c, net, len(order)), [0] * helpers
    for start in order[::stride]:
        for k in range(helpers):
            seen[k] = cpu_helpers.guess_ahead(
                c, net, request, case.images, order, 0, k, -1, seen[k]
            )
        engine._learn(0, 0, 0, request, case.images, order[: start + stride], 0, start)
    return engine


@pytest.mark.parametrize(
    "chosen",
    [
        {},
        {"rule": "stdp2"},
        {"inhibition": 0.5, "theta_plus": 0.1},
        {"inhibition": 0, "refractory": 0, "timesteps": 70},
        *(EXTRAS[name] for name in ("pruned", "given spikes", "a formula for every input")),
        {"groups": 1},
    ],
)
@pytest.mark.parametrize(("helpers", "stride"), [(1, 9), (3, 2)])
def test_guesses_from_an_older_network_are_used_only_where_exact(
    chosen, helpers, stride, monkeypatch
):
    monkeypatch.setattr(cpu_helpers, "usable_cores", lambda: 4)
    chosen = {"timesteps": 12, "theta_plus": 0.3, "inhibition": 9, "tau_theta": 3000} | chosen
    case = uneven_case(700, 40, 300, **chosen)
    alone, helped = CpuBackend(1).load(case.networks), learned_with_guesses(case, helpers, stride)
    alone.train(case.images, np.arange(300)[None], 0)
    assert differences(state_of(alone), state_of(helped)) == []
    assert 0 < helped.effort()["guesses_used"] < 297


@pytest.mark.parametrize(("gap", "guesses", "weight"), [(3.4, 1, 1), (3.6, 2, 0.5)])
def test_a_guess_is_dropped_just_if_a_changed_neuron_recovers(gap, guesses, weight, monkeypatch):
    """Two neurons win images 0 and 1. On image 3 the third fires, and the first climbs to 3.5."""
    monkeypatch.setattr(cpu_helpers, "usable_cores", lambda: 2)
    settings = {"timesteps": 3, "max_rate": 1000, "potentiation": 1, "normalisation": "off"}
    settings |= {"v_threshold": -64.6, "v_reset": -65, "theta_plus": 0, "scaling": "direct"}
    settings |= {"inhibition": 1, "tau_membrane": 1e9, "depression": 0}
    weights = np.float32([[1, 1, 0, 0, 0, 0.5], [0, 0, 1, 1, 0, 0], [0, 0, 0, 0, 0, 0.5]])
    network = Network(Parameters(neurons=3, **settings), weights, np.float32([gap - 0.4, 5, 0]))
    images = np.zeros((5, 6), np.uint8)
    images[0, [0, 1, 4]] = images[1, [2, 3, 4]] = images[3, [4, 5]] = 255
    helped = learned_with_guesses(Case([network], images, None, 0), 1, 5)
    assert helped.networks()[0].weights[0, 5] == weight
    assert helped.effort()["guesses_used"] == guesses


def test_a_guess_is_dropped_if_a_neuron_that_has_learned_since_would_win(monkeypatch):
    """The first wins image 0, which makes it beat the second on image 3."""
    monkeypatch.setattr(cpu_helpers, "usable_cores", lambda: 4)
    settings = {"timesteps": 1, "max_rate": 1000, "potentiation": 1, "normalisation": "off"}
    settings |= {"v_threshold": -64.8, "v_reset": -65, "theta_plus": 0, "scaling": "direct"}
    weights = np.float32([[0.9, 0.1], [0, 0.5]])
    network = Network(Parameters(neurons=2, **settings), weights, np.zeros(2, np.float32))
    images = np.uint8([[255, 255], [0, 0], [0, 0], [0, 255], [0, 0]])
    helped = learned_with_guesses(Case([network], images, None, 0), 1, 5)
    assert helped.networks()[0].weights.tolist() == [[1, 1], [0, 0.5]]
    assert helped.effort()["guesses_used"] == 1


@pytest.mark.parametrize(
    ("threads", "extra"), [(2, None), (9, None), (2, "pruned"), (2, "a formula for every input")]
)
def test_helpers_change_no_bit(sample, threads, extra, monkeypatch):
    monkeypatch.setattr(cpu_helpers, "STEPS_AT_ONCE", 30 * 700)
    monkeypatch.setattr(cpu_helpers, "usable_cores", lambda: threads)
    p = preset_parameters(sample, "paper", neurons=1600, tau_theta=1e4)
    case = case_from(sample, [p.changed(**EXTRAS.get(extra, {}))], 1)
    alone, helped = (CpuBackend(count).load(case.networks) for count in (1, threads))
    for engine in (alone, helped):
        engine.train(sample.train.images, np.arange(2500)[None], 7)
    assert differences(state_of(alone), state_of(helped)) == []


def test_no_work_waits_for_a_thread_that_never_comes(sample):
    case = case_from(sample, [preset_parameters(sample, "paper", neurons=1600)], 300)
    backend, release = CpuBackend(2, 50), threading.Event()
    blocked = [backend.submit(release.wait, 60) for _ in range(2)]
    engine = backend.load(case.networks)
    engine.train(case.images, np.arange(300)[None], 0)
    assert engine.infer(case.images, None).spikes.sum() > 0
    assert not any(future.done() for future in blocked)
    release.set()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_threads_work_after_a_fork():
    case, backend = make_case(9, 12, 40, timesteps=15), CpuBackend(2, 1)
    engine = backend.load(case.networks)
    expected = engine.infer(case.images, None).spikes
    backend.submit(int).result()
    if (child := os.fork()) == 0:
        try:
            backend.submit(int).result(timeout=20)
            os._exit(not np.array_equal(engine.infer(case.images, None).spikes, expected))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_read_only_and_strided_arrays_need_no_second_compile():
    case = make_case(9, 12, 6, timesteps=15)
    expected = observe(CpuBackend(1), case)
    forms = kernel_for.cache_info().currsize
    case = case._replace(images=np.asfortranarray(case.images))
    for array in (case.images, case.labels, *case.networks[0][1:3]):
        array.flags.writeable = False
    assert differences(expected, observe(CpuBackend(1), case)) == []
    assert kernel_for.cache_info().currsize == forms


def test_forms_that_were_cached_apart_share_no_symbol():
    extras = {}, EXTRAS["pruned"], EXTRAS["given spikes"], EXTRAS["a formula for every input"]
    forms = [cpu._settings(Parameters().changed(**own), 1).items[0].form for own in extras]
    assert len({mangle_type(numba_type(Settings, form)) for form in forms}) == len(forms)


def test_images_of_another_size_are_refused_and_not_read():
    engine = CpuBackend(1).load(make_case(9, 12, 1).networks)
    with pytest.raises(ValueError, match="12 inputs"):
        engine.infer(np.zeros((3, 11), np.uint8), None)
    with pytest.raises(IndexError):
        engine.train(np.zeros((3, 12), np.uint8), np.array([[0, 3]]), 0)


def test_the_other_vector_width_gives_the_same_bits():
    """LLVM splits vectors that are too wide for this CPU, so either form runs anywhere."""
    program = (
        "import sys, pytest, topspark.kernels.cpu.width as width;"
        "width.LANES, width.AVX512 = 24 - width.LANES, False;"
        "sys.exit(pytest.main(sys.argv[1:]))"
    )
    chosen = "sleep_and_replays or recovers or regrouping_changes or guesses_from"
    command = [
        sys.executable,
        "-c",
        program,
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        chosen,
        __file__,
    ]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    assert done.returncode == 0, done.stdout + done.stderr
