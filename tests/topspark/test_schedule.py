import signal
from types import SimpleNamespace

import numpy as np
import pytest

from topspark import Compute, Model, Simulator, preset_parameters
from topspark.backends.pieces import Pace, pieces, uninterrupted
from topspark.data.shuffle import Shuffle
from topspark.sweep.work import train_together


def test_each_pass_shows_every_image_once_in_a_new_order():
    passes = Shuffle(3, 50).between(0, 150).reshape(3, 50)
    assert (np.sort(passes) == np.arange(50)).all()
    assert len({tuple(order) for order in passes}) == 3
    assert np.array_equal(Shuffle(3, 50).between(70, 120), passes.ravel()[70:120])


def test_pieces_cover_the_range():
    assert [i for start, stop in pieces(5, 3000) for i in range(start, stop)] == list(
        range(5, 3000)
    )


def test_pieces_grow_to_a_quarter_of_a_second_and_shrink_again(monkeypatch):
    now, pace = 0, Pace(40)
    monkeypatch.setattr("topspark.backends.pieces.time", SimpleNamespace(perf_counter=lambda: now))

    def sizes(count, timesteps, seconds_each):
        nonlocal now
        for start, stop in pace.pieces(0, count, timesteps):
            now += (stop - start) * seconds_each
            yield stop - start

    assert list(sizes(600, 10, 2**-10)) == [4, 64, 256, 256, 20]
    assert list(sizes(200, 20, 2**-7)) == [128, 32, 32, 8]


def test_ctrl_c_waits_for_the_end_of_the_block():
    done = []

    def work():
        with uninterrupted():
            signal.raise_signal(signal.SIGINT)
            done.append(True)

    with pytest.raises(KeyboardInterrupt):
        work()
    assert done


def test_training_together_equals_training_apart(sample):
    base = preset_parameters(sample, neurons=20, presentations=300)
    models = [Model.untrained(sample, p) for p in (base, base.changed(seed=1, timesteps=12))]
    together = train_together(models, sample.train.images, Compute("cpu").open())
    for model, joint in zip(models, together, strict=True):
        alone = Simulator(model, Compute("cpu"))
        alone.train(sample.train)
        assert joint.state_sha256() == alone.model.state_sha256() != model.state_sha256()
