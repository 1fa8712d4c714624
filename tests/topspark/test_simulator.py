import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from topspark import (
    Compute,
    Model,
    Simulator,
    TopSparkError,
    evaluate,
    from_arrays,
    preset_parameters,
    train,
)
from topspark.backends.cpu import CpuEngine
from topspark.data import Split
from topspark.kernels.cpu.tasks import kernel_for

CPU = Compute("cpu")


def test_it_learns_mnist(sample, trained):
    result = evaluate(Simulator(trained, CPU), sample.test)
    assert result.accuracy > 0.78
    assert result.silent_fraction < 0.01


def test_a_prediction_does_not_depend_on_its_row_or_array_type(sample, trained):
    simulator, images = Simulator(trained, CPU), sample.test.images[:200]
    expected = simulator.predict(images)
    assert simulator.predict(images[::-1]) == expected[::-1]
    assert simulator.predict(torch.tensor(images).reshape(-1, 28, 28).float()) == expected
    assert simulator.predict(images[17]) == [expected[17]]
    assert simulator.predict(images[:0]) == []
    assert pickle.loads(pickle.dumps(simulator)).predict(images) == expected


def test_a_silent_image_has_no_prediction_and_counts_as_wrong(trained):
    simulator, blank = Simulator(trained, CPU), np.zeros((2, 784), np.uint8)
    assert simulator.predict(blank) == [None, None]
    result = evaluate(simulator, Split(blank, np.array([0, -1], np.int32)))
    assert (result.accuracy, result.silent_fraction) == (0, 1)


def test_recordings_and_counts_tell_the_same_story(sample, trained):
    simulator, images = Simulator(trained, CPU), sample.test.images[:5]
    trace, counts = simulator.record(images), simulator.spike_counts(images)
    assert trace.potentials.shape == (5, 30, 100)
    assert counts.sum(1).tolist() == simulator.respond(images).spikes.tolist()
    image, step = np.nonzero(trace.winners >= 0)
    assert len(image) == counts.sum() > 0
    assert (trace.potentials[image, step, trace.winners[image, step]] == -60).all()


def test_changing_t_rescales_thetas_without_drift_or_compiling(sample, trained):
    simulator = Simulator(trained, CPU)
    before, compiled = simulator.predict(sample.test), kernel_for.cache_info().currsize
    simulator.timesteps = 10
    shorter = simulator.model
    assert np.allclose(shorter.thetas, trained.thetas * (1 / 3) ** trained.parameters.theta_power)
    assert simulator.predict(sample.test) == Simulator(shorter, CPU).predict(sample.test) != before
    simulator.timesteps = 30
    assert simulator.model.state_sha256() == trained.state_sha256()
    assert (simulator.predict(sample.test), kernel_for.cache_info().currsize) == (before, compiled)


def test_online_learning_goes_on_at_the_present_t(sample, trained):
    changed, fresh = Simulator(trained, CPU), Simulator(trained.at_timesteps(12), CPU)
    changed.predict(sample.test.first(1))
    changed.timesteps = 12
    for simulator in (changed, fresh):
        simulator.learn(sample.train.first(50))
    assert changed.model.state_sha256() == fresh.model.state_sha256()
    assert changed.model.presented == trained.presented + 50


def test_early_exit_saves_steps_and_keeps_accuracy(sample, trained):
    simulator = Simulator(trained, CPU)
    full, early = (evaluate(simulator, sample.test, early_exit=flag) for flag in (False, True))
    assert early.mean_steps < 0.8 * full.mean_steps
    assert early.accuracy >= full.accuracy - 0.003
    for compute in (Compute("cpu", batch_size=7), Compute("torch", batch_size=33)):
        again = evaluate(Simulator(trained, compute), sample.test.first(200), early_exit=True)
        assert np.array_equal(again.predictions, early.predictions[:200])


def test_test_images_never_touch_the_model(sample):
    parameters = preset_parameters(sample, "tuned", neurons=20, presentations=500)
    other = replace(sample, test=Split(255 - sample.test.images, sample.test.labels))
    a, b = (train(Model.untrained(data, parameters), data, CPU)[0] for data in (sample, other))
    assert (a.state_sha256(), a.exit_lead) == (b.state_sha256(), b.exit_lead)
    assert np.array_equal(a.statistics.spikes, b.statistics.spikes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_rate": 5}, "cause no spike"),
        ({"presentations": 300, "theta_plus": 0}, "never fire"),
        ({"max_rate": 5000}, "lower max_rate"),
    ],
)
def test_training_names_what_went_wrong(sample, settings, message):
    parameters = preset_parameters(sample, **({"neurons": 50, "presentations": 2000} | settings))
    _, result = train(Model.untrained(sample, parameters), sample, CPU, label_size=500)
    assert message in " ".join(result.warnings)


def test_mistakes_are_named(sample, trained):
    with pytest.raises(TopSparkError, match="no labels"):
        Simulator(replace(trained, statistics=None), CPU).predict(sample.test)
    with pytest.raises(TopSparkError, match="784"):
        Simulator(trained, CPU).predict(Split(np.zeros((1, 10), np.uint8), None))
    with pytest.raises(TopSparkError, match="Image 1 has a label"):
        Simulator(trained, CPU).calibrate(sample.test.images[:2], [3, 11])
    with pytest.raises(TopSparkError, match="'cat' cannot join"):
        Simulator(trained, CPU).label(sample.test.images[:1], ["cat"])
    with pytest.raises(TopSparkError, match="keep is a share"):
        Simulator(trained, CPU).label(sample.test[:1], keep=-1)


def test_a_network_too_large_for_memory_is_refused_before_allocating(monkeypatch):
    data = from_arrays(np.ones((2, 65_536)), [0, 1], hold_out=False, coding="shared")
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 2**33}))
    with pytest.raises(TopSparkError, match="fewer --neurons"):
        Model.untrained(data, preset_parameters(data, neurons=65_536))


def test_a_second_training_goes_on_when_asked_and_never_does_nothing(sample):
    def untrained(presentations):
        parameters = preset_parameters(sample, neurons=20, presentations=presentations)
        return Simulator(Model.untrained(sample, parameters), CPU)

    twice, once = untrained(200), untrained(500)
    twice.train(sample.train)
    with pytest.raises(TopSparkError, match="more=8000"):
        twice.train(sample.train)
    twice.train(sample.train, more=300)
    once.train(sample.train)
    assert twice.model.state_sha256() == once.model.state_sha256()
    assert (twice.model.parameters, twice.model.presented) == (once.model.parameters, 500)


def test_labelling_takes_a_new_class_and_keeps_the_old_ones(sample, trained):
    images, labels = sample.train.images[:2000], sample.train.labels[:2000]
    first = labels != 0
    nine = replace(trained, data=replace(trained.data, classes=(*range(1, 10),)), statistics=None)
    in_turn, at_once = Simulator(nine, CPU), Simulator(trained, CPU)
    in_turn.label(images[first], labels[first])
    assert 0 not in in_turn.predict(images)
    in_turn.label(images[~first], labels[~first], keep=1)
    at_once.label(images, labels)
    assert in_turn.data.classes == (*range(1, 10), 0)
    assert in_turn.predict(images).count(0) > 100
    turned = np.roll(in_turn.model.statistics.spikes, 1, axis=1)
    assert np.array_equal(turned, at_once.model.statistics.spikes)
    at_once.label(images[:0], labels[:0], keep=0.25)
    assert np.array_equal(at_once.model.statistics.spikes, turned / 4)
    assert np.array_equal(at_once.model.statistics.images, np.bincount(labels) / 4)


@pytest.mark.parametrize(
    "call", ["learn", "label", "calibrate", "predict", "spike_counts", "record"]
)
def test_a_long_call_is_cut_into_pieces_and_a_short_one_is_not(sample, trained, monkeypatch, call):
    def outcome(count):
        simulator = Simulator(trained, CPU)
        returned = getattr(simulator, call)(sample.train[:count])
        model = simulator.model
        return returned, model.state_sha256(), model.statistics.spikes, model.exit_lead

    def counting(method):
        def counted(engine, images, *rest):
            sizes.append(len(images))
            return method(engine, images, *rest)

        return counted

    sizes = []
    for name in ("train", "label", "infer"):
        monkeypatch.setattr(CpuEngine, name, counting(getattr(CpuEngine, name)))
    outcome(20)
    assert sizes == ([] if call == "calibrate" else [20])
    sizes.clear()
    cut = outcome(1500)
    assert sizes[0] < 1500
    monkeypatch.setattr("topspark.simulator._FIRST_INFERENCE", 2**60)
    monkeypatch.setattr("topspark.simulator._FIRST_LEARNING", 2**60)
    np.testing.assert_equal(cut, outcome(1500))


def test_threads_get_the_serial_answers_of_one_state_or_the_next(sample, trained):
    shared, serial, images = Simulator(trained, CPU), Simulator(trained, CPU), sample.test[:1500]
    before = serial.predict(images)
    serial.learn(sample.train[:2000])
    after = serial.predict(images)

    assert shared.predict(images) == before

    def work(k):
        return shared.learn(sample.train[:2000]) if k == 8 else shared.predict(images)

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(work, range(17)))
    # Threads get their turns in any order, so only a later call is sure to come after the learning.
    assert before != after == shared.predict(images)
    assert all(answer in (None, before, after) for answer in answers)
    assert shared.model.state_sha256() == serial.model.state_sha256()


@pytest.mark.parametrize("call", ["predict", "learn"])
def test_a_fork_in_the_middle_of_another_thread_s_call_works(sample, trained, monkeypatch, call):
    one_thread, images = Compute("cpu", threads=1), sample.test[:20]
    shared, serial = Simulator(trained, one_thread), Simulator(trained, one_thread)
    getattr(serial, call)(images)
    expected = (serial.model.presented, serial.model.state_sha256(), serial.predict(images))
    inside, forked = threading.Event(), threading.Event()
    method = getattr(CpuEngine, name := {"predict": "infer", "learn": "train"}[call])

    def held(*arguments):
        if not inside.is_set():
            inside.set()
            forked.wait(0.5)  # Learning makes the fork wait, so this may time out.
        return method(*arguments)

    def in_child():
        model = shared.model
        assert (model.presented, model.state_sha256(), shared.predict(images)) == expected

    monkeypatch.setattr(CpuEngine, name, held)
    child = multiprocessing.get_context("fork").Process(target=in_child)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(getattr(shared, call), images)
        inside.wait()
        child.start()
        forked.set()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_weights_that_a_formula_spoilt_are_not_used_again(trained, sample):
    failing = replace(trained, parameters=trained.parameters.changed(on_post="w / (pre - pre)"))
    simulator, images = Simulator(failing, Compute("torch", threads=1)), sample.test[:4]
    before = simulator.predict(images)
    with pytest.raises(TopSparkError, match="not finite"):
        simulator.learn(images)
    assert simulator.model.state_sha256() == trained.state_sha256()
    assert (simulator.presented, simulator.predict(images)) == (trained.presented, before)
