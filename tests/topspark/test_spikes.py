import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from recordings import sweeping_bars, write_nmnist

from topspark import Compute, Model, Simulator, TopSparkClassifier, from_arrays, preset_parameters
from topspark.backends import binning
from topspark.backends.availability import missing_backends
from topspark.backends.protocol import Trace
from topspark.data import Split, load_dataset
from topspark.errors import TopSparkError
from topspark.verification import case_from, differences, observe


@pytest.fixture(scope="module")
def bars():
    return from_arrays(*sweeping_bars(20))


def untrained(data, preset=None, **settings):
    return Model.untrained(data, preset_parameters(data, preset, **({"neurons": 6} | settings)))


def cpu():
    return Compute("cpu", threads=1).open()


def test_spikes_reach_the_kernels_in_their_order(bars):
    engine = cpu().load([untrained(bars, timesteps=8, tau_trace=1).network()])
    trace = Trace.blank(2, 8, 6, 64, potentials=False, traces=True)
    firsts = [np.argmax(bars.train.labels == label) for label in (0, 1)]
    engine.train(bars.train.images, np.array([firsts]), 0, trace)
    columns = (trace.pre_traces == 1).reshape(2, 8, 8, 8).sum(2)
    assert np.array_equal(columns, [8 * np.eye(8), 8 * np.eye(8)[::-1]])


@pytest.mark.filterwarnings("ignore:.*never fire")
def test_classes_that_differ_only_in_order_are_learned():
    x, y = sweeping_bars(40)
    assert TopSparkClassifier(10, presentations=400).fit(x, y).score(x, y) == 1
    assert TopSparkClassifier(10, presentations=400, timesteps=1).fit(x, y).score(x, y) == 0.5


def test_the_classifier_takes_spike_trains_batch_by_batch():
    y = np.arange(40) % 2
    x = np.random.default_rng(0).random((40, 12, 20)) < 0.5 * (
        np.arange(20) % 2 == y[:, None, None]
    )
    network = TopSparkClassifier(8, coding="spikes").partial_fit(x[:20], y[:20])
    assert network.partial_fit(x[20:], y[20:]).score(x, y) == 1
    assert network.model_.parameters.timesteps == 12


@pytest.mark.parametrize("settings", [{}, {"patch": 4}])
def test_binning_in_pieces_changes_no_bit(bars, monkeypatch, settings):
    parameters = [preset_parameters(bars, neurons=6, seed=k, **settings) for k in (0, 1)]
    case = case_from(bars, parameters, 7)
    expected = observe(cpu(), case._replace(images=case.images.rows(10)))
    monkeypatch.setattr(binning, "_BYTES_AT_ONCE", 4 * 64 * 3)
    assert differences(expected, observe(cpu(), case)) == []
    assert expected["class totals"].sum() > 0


@pytest.mark.parametrize("backend", ["torch", "emulator"])
def test_every_back_end_takes_recordings(bars, backend):
    if reason := missing_backends().get(backend):
        pytest.skip(reason)
    case = case_from(bars, [preset_parameters(bars, neurons=6)], 2)
    assert differences(observe(cpu(), case), observe(Compute(backend).open(), case)) == []


def test_a_change_of_t_bins_again(bars):
    simulator = Simulator(untrained(bars), Compute("cpu"))
    simulator.record(bars.test)
    for steps in (3, 20):
        simulator.timesteps = steps
        fresh = Simulator(untrained(bars).at_timesteps(steps), Compute("cpu")).record(bars.test)
        assert np.array_equal(simulator.record(bars.test).potentials, fresh.potentials)
        assert (fresh.winners >= 0).any()


def test_what_does_not_fit_the_rows_is_refused(bars):
    pictures = from_arrays(np.asarray(bars.train.images).reshape(-1, 8, 8), bars.train.labels)
    with pytest.raises(TopSparkError, match="--coding spikes"):
        untrained(pictures, spacing="given")
    with pytest.raises(TopSparkError, match="Drop spacing=random"):
        Model.untrained(bars, preset_parameters(pictures, "paper"))
    with pytest.raises(TopSparkError, match="learned from pictures"):
        Simulator(untrained(pictures)).record(bars.test)
    with pytest.raises(TopSparkError, match="spikes are due"):
        Simulator(untrained(bars)).record(Split(pictures.test.images, None))
    networks = [untrained(bars, timesteps=steps).network() for steps in (3, 4, 9)]
    with pytest.raises(TopSparkError, match="rows of 64 bytes do not hold"):
        cpu().load(networks[:1]).infer(pictures.test.images, None)
    with pytest.raises(TopSparkError, match="different T"):
        cpu().load(networks[:2]).train(bars.train.images, np.zeros((2, 1), int), 0)
    with pytest.raises(TopSparkError, match="other lengths"):
        cpu().load(networks)


def test_the_page_s_example_runs():
    page = (Path(__file__).parents[2] / "docs/spikes.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})


def test_only_a_camera_s_events_default_to_patches(bars):
    camera = from_arrays(*sweeping_bars(10, side=16))
    frames = from_arrays(np.ones((10, 2, 16, 16)), np.arange(10) % 2, coding="spikes")
    assert [bool(preset_parameters(d).patch) for d in (camera, bars, frames)] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_first_spikes_learn(preset):
    data = load_dataset()
    model = untrained(data, preset, spacing="first", neurons=100, presentations=16_000)
    simulator = Simulator(model, Compute("cpu"))
    simulator.train(data.train)
    simulator.label(data.train)
    assert data.test.accuracy(simulator.respond(data.test).predictions) > 0.7


def test_the_commands_take_n_mnist_s_folders(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for k, (events, label) in enumerate(zip(*sweeping_bars(30), strict=True)):
        write_nmnist(tmp_path / "bars" / str(label) / f"{k}.bin", events.tolist())

    def run(line):
        status, out, error = cli(*line.split(), "--dataset", "bars")
        assert status == 0, error
        return out

    small = "--preset tuned --neurons 10 --presentations 400 --duration 80"
    small += " --set potentiation_halving=0"
    assert json.loads(run(f"train {small} --out m --json"))["accuracy"] == 1
    assert json.loads(run("infer m --timesteps 8 --json"))["accuracy"] == 1
    run("adapt m --learn --images 20")
    run(f"profile {small} --backend cpu --seconds 0.01 --early-exit --out p")
    run(f"sweep {small} --timesteps 1,4,10 --out s")
    one_step, *more = pd.read_csv("s/results.csv").sort_values("timesteps").accuracy
    assert (one_step <= 0.5, more) == (True, [1, 1])
