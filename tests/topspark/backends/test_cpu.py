import numpy as np
import pytest
from cases import EXTRAS, TUNED_WAYS, any_settings, make_case, spikes_in
from hypothesis import given, settings
from hypothesis import strategies as st

from topspark.backends.cpu import CpuBackend
from topspark.backends.protocol import Trace
from topspark.backends.pytorch import TorchBackend
from topspark.errors import TopSparkError
from topspark.model import Network
from topspark.model.parameters import Parameters
from topspark.model.presets import preset_parameters
from topspark.verification import case_from, differences, observe

REFERENCE = TorchBackend(1, device="cpu")


@pytest.mark.parametrize("ways", [{}, TUNED_WAYS], ids=["paper", "tuned"])
@pytest.mark.parametrize("rule", ["stdp1", "stdp2"])
@pytest.mark.parametrize(
    ("neurons", "inputs", "timesteps"),
    [(1, 1, 40), (2, 7, 5), (33, 32, 33), (64, 31, 100), (97, 65, 205)],
)
def test_equals_the_reference_at_awkward_shapes(neurons, inputs, timesteps, rule, ways):
    case = make_case(neurons, inputs, 4, timesteps=timesteps, rule=rule, **ways)
    expected = observe(REFERENCE, case)
    assert spikes_in(expected) > 0
    assert neurons * inputs == 1 or (expected["weights"][0] != case.networks[0].weights).any()
    assert differences(expected, observe(CpuBackend(1), case)) == []


@pytest.mark.parametrize("preset", ["paper", "tuned"])
@pytest.mark.parametrize("rule", ["stdp1", "stdp2"])
def test_equals_the_reference_on_mnist(sample, preset, rule):
    case = case_from(sample, [preset_parameters(sample, preset, rule=rule)], 8)
    expected = observe(REFERENCE, case)
    assert spikes_in(expected) >= 8
    assert differences(expected, observe(CpuBackend(2), case)) == []


@settings(max_examples=120)
@given(st.integers(1, 70), st.integers(1, 40), any_settings(40))
def test_equals_the_reference_for_any_parameters(neurons, inputs, chosen):
    case = make_case(neurons, inputs, 3, **chosen)
    assert differences(observe(REFERENCE, case), observe(CpuBackend(1), case)) == []


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize(("neurons", "inputs", "timesteps"), [(3, 7, 9), (70, 33, 41)])
def test_equals_the_reference_with_each_extra(neurons, inputs, timesteps, extra):
    case = make_case(neurons, inputs, 4, [{}, {"seed": 4}], timesteps=timesteps, **EXTRAS[extra])
    expected = observe(REFERENCE, case)
    assert spikes_in(expected) > 0
    for backend in (CpuBackend(1), CpuBackend(3, 3)):
        assert differences(expected, observe(backend, case)) == []


def test_a_weight_that_is_not_finite_is_an_error():
    case = make_case(40, 20, 9, timesteps=30, on_post="w + sqrt(pre - 0.5)", prune=0.3)
    with pytest.raises(TopSparkError, match="not finite"):
        CpuBackend(1).load(case.networks).train(case.images, np.arange(9)[None], 0)


def test_retuning_to_few_bits_and_back_gives_the_synapses_of_a_new_load():
    fine, coarse = (make_case(20, 30, 9, timesteps=20, weight_bits=bits) for bits in (15, 2))
    engine, spikes = CpuBackend(1).load(fine.networks), []
    for case in (coarse, fine):
        engine.retune(case.networks[0].parameters, case.networks[0].thetas)
        spikes.append(engine.label(case.images, case.labels, 3).tolist())
        assert (
            spikes[-1] == REFERENCE.load(case.networks).label(case.images, case.labels, 3).tolist()
        )
    assert spikes[0] != spikes[1]


def test_the_cases_hold_a_tie_and_the_lower_index_wins_it():
    case = make_case(5, 9, 1, timesteps=8)
    seen = observe(CpuBackend(1), case)
    first = np.flatnonzero(seen["training winners"][0] >= 0)[0]
    assert seen["training winners"][0, first] == 0
    assert seen["training potentials"][0, first, [0, -1]].tolist() == [-64.5, -64.5]


@pytest.mark.parametrize(("threads", "batch_size"), [(2, 1), (3, 4), (7, 100)])
def test_results_do_not_depend_on_threads_or_batch_size(threads, batch_size):
    networks = [{}, {"rule": "stdp2", "timesteps": 7}, {"seed": 5}]
    case = make_case(20, 30, 23, networks, timesteps=12)
    expected = observe(TorchBackend(1, batch_size), case)
    assert differences(expected, observe(CpuBackend(threads, batch_size), case)) == []


def test_sums_do_not_overflow_at_the_largest_input_size():
    inputs = 65_536
    p = Parameters(neurons=2, timesteps=2, max_rate=1000, v_threshold=1e6, scaling="direct")
    network = Network(p, np.ones((2, inputs), np.float32), np.zeros(2, np.float32))
    trace = Trace.blank(1, 2, 2, inputs, potentials=True, traces=False)
    CpuBackend(1).load([network]).infer(np.full((1, inputs), 255, np.uint8), None, trace)
    assert trace.potentials[0, 0].tolist() == [-65 + 2 * 32767] * 2


@pytest.mark.parametrize("backend", [CpuBackend(2), REFERENCE], ids=["cpu", "torch"])
def test_inference_leaves_the_network_unchanged(backend):
    case = make_case(9, 12, 6, timesteps=15)
    engine = backend.load(case.networks)
    assert engine.label(case.images, case.labels, 3).sum() > 0
    engine.infer(case.images, None)
    assert np.array_equal(engine.networks()[0].weights, case.networks[0].weights)
    assert not engine.networks()[0].thetas.any()


def test_counts_the_events_that_the_trace_shows():
    case = make_case(9, 12, 6, timesteps=40)
    engine, trace = (
        CpuBackend(1).load(case.networks),
        Trace.blank(6, 40, 9, 12, potentials=False, traces=True),
    )
    engine.train(case.images, np.arange(6)[None], 0, trace)
    counts = engine.counted_work()
    assert counts["input_spikes"] == (trace.pre_traces == 1).sum()
    assert counts["output_spikes"] == (trace.winners >= 0).sum()
    assert (counts["steps"], counts["lit_inputs"]) == (240, np.count_nonzero(case.images))
