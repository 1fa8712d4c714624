import pickle
import tracemalloc

import numpy as np
import pytest
from recordings import events_of, write_nmnist

from topspark.data import as_recordings, from_arrays, load_dataset, load_samples, to_images
from topspark.data.recordings import joined
from topspark.errors import TopSparkError


def fired(recordings, steps):
    """The (step, input) of every spike of the first recording."""
    return np.argwhere(recordings.trains(steps)[0]).tolist()


@pytest.mark.parametrize("steps", [1, 7, 8, 9, 300, 65_535])
def test_spike_trains_are_kept_as_they_are(steps):
    trains = np.random.default_rng(0).random((3, steps, 5)) < 0.6
    assert np.array_equal(as_recordings(trains).trains(steps), trains)


def test_fewer_steps_merge_neighbours():
    trains = np.random.default_rng(0).random((4, 60, 2, 3)) < 0.1
    for steps in (1, 3, 20):
        merged = trains.reshape(4, steps, -1, 6).any(2)
        assert np.array_equal(as_recordings(trains).trains(steps), merged)


def test_a_row_starts_with_the_clipped_counts():
    recordings = as_recordings([events_of([(0, 0, t, 1) for t in range(300)] + [(2, 0, 0, 1)])])
    assert recordings.rows(9).tolist() == [[255, 0, 1, 255, 0, 1, 1, 0, 0]]


@pytest.mark.parametrize("start", [0, 1_700_000_000_000_000_001])
@pytest.mark.parametrize("off", [0, -1])
def test_events_span_the_steps_from_the_first_to_the_last(start, off):
    events = events_of([(2, 1, start + 90, 1), (0, 0, start, off), (1, 0, start + 30, off)])
    recordings = as_recordings(events)
    assert recordings.sample_shape == (2, 2, 3)
    assert fired(recordings, 3) == [[0, 0], [1, 1], [2, 11]]


def test_a_duration_keeps_delays_and_cuts_the_rest():
    events = [events_of([(0, 0, 50, 1), (1, 0, 100, 1)]), events_of([(1, 0, 0, 1)])]
    data = from_arrays(events, [0, 1], hold_out=False, duration=100)
    assert fired(data.train.images, 4) == [[2, 0]]
    assert "1 of 3 events" in data.notes[0]
    assert fired(to_images(events_of([(1, 0, 75, 1), (9, 0, 0, 1)]), data.info), 4) == [[3, 1]]


def test_a_data_set_brings_its_labels_and_its_sensor():
    class Cochlea:
        sensor_size = (7, 1, 1)

        def __len__(self):
            return 4

        def __getitem__(self, k):
            return np.array([(0.5, k, 1)], [("t", float), ("x", int), ("p", int)]), "ab"[k % 2]

    data = from_arrays(Cochlea(), x_test=Cochlea())
    assert (data.info.classes, data.info.inputs) == (("a", "b"), 7)
    assert data.test.labels.tolist() == [0, 1, 0, 1]
    assert data.test.images.trains(1)[:, 0].argmax(1).tolist() == [0, 1, 2, 3]


def test_arrays_of_three_axes_stay_pictures_unless_the_user_says(tmp_path):
    x = np.random.default_rng(0).random((10, 4, 6)) < 0.5
    np.savez(tmp_path / "d.npz", x=x, y=np.arange(10) % 2)
    assert load_dataset(tmp_path / "d.npz").info.inputs == 24
    data = load_dataset(tmp_path / "d.npz", coding="spikes")
    assert np.array_equal(data.test.images.trains(4), x[data.test.rows])
    assert np.array_equal(load_samples(tmp_path / "d.npz", data.info)[0].rows, data.test.rows)
    assert np.array_equal(to_images(x[3], data.info).trains(4), x[3:4])


def test_the_fingerprint_sees_the_order_of_spikes():
    x = np.eye(4)[None].repeat(2, 0)
    found = [from_arrays(v, [0, 1], hold_out=False, coding="spikes") for v in (x, x, x[:, ::-1])]
    assert found[0].info.fingerprint == found[1].info.fingerprint != found[2].info.fingerprint


def test_recordings_are_selected_joined_and_pickled_like_arrays():
    a, b = np.random.default_rng(0).random((2, 5, 3, 4)) < 0.5
    both = pickle.loads(pickle.dumps(joined([as_recordings(a)[::-2], as_recordings(b)[[1, 1]]])))
    assert np.array_equal(both.trains(3), np.concatenate([a[::-2], b[[1, 1]]]))


def test_memory_follows_the_events():
    events = [events_of([(255, 127, 0, 1), (0, 0, 9, 0)])] * 500
    tracemalloc.start()
    data = from_arrays(events, np.arange(500) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (data.info.inputs, data.train.images.events.nbytes) == (65_536, 4000)
    assert peak < 500 * 65_536 / 20


def test_n_mnist_s_folders_are_read(tmp_path):
    for part in ("Train", "Test"):
        for label in (3, 7):
            rows = [(label, 1, 5, 0), (33, 33, 2**22, 1), (0, 240, 0, 0), (0, 2, 2**23 - 1, 0)]
            write_nmnist(tmp_path / "N-MNIST" / part / str(label) / "00001.bin", rows)
    data = load_dataset(tmp_path)
    assert (data.info.classes, data.info.image_shape) == ((3, 7), (2, 34, 34))
    assert data.test.names.tolist() == ["3/00001.bin", "7/00001.bin"]
    # The clock's overflow stretches the recording, which puts its middle event in the first half.
    assert fired(data.test.images[1:], 2) == [[0, 41], [0, 2311], [1, 68]]
    one, _ = load_samples(tmp_path / "N-MNIST/Test/7/00001.bin", data.info)
    assert np.array_equal(one.images.rows(9), data.test.images[1:].rows(9))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "this has 0"),
        (bytes(14), "5 bytes an event, and this has 14"),
        (bytes([0] * 5 + [34, 0, 0, 0, 0]), "event 1 is outside"),
        (bytes([0, 0, 0, 0, 9] + [0] * 5), "backwards at event 1"),
    ],
)
def test_a_damaged_recording_is_named(tmp_path, content, message):
    for name in ("0/a.bin", "1/b.bin"):
        write_nmnist(tmp_path / name, [(0, 0, 0, 0)])
    (tmp_path / "1/b.bin").write_bytes(content)
    with pytest.raises(TopSparkError, match=rf"b\.bin is truncated or damaged.*{message}"):
        load_dataset(tmp_path)


ONE = events_of([(0, 0, 5, 1)])


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((2, 5)), {"coding": "spikes"}, r"\(samples, steps, inputs\)"),
        (np.full((2, 3, 4), 0.5), {"coding": "spikes"}, "sample 0.*holds 0.5"),
        (np.full((2, 3, 4), np.nan), {"coding": "spikes"}, "holds nan"),
        (np.zeros((2, 3, 4)), {"coding": "spikes"}, "it is blank"),
        ([np.ones((3, 4)), np.ones((2, 4))], {"coding": "spikes"}, "sample 1.*Pad them"),
        (np.ones((2, 3, 4)), {"duration": 5}, "is for events"),
        ([ONE, ONE], {"coding": "curves"}, "Drop --coding"),
        ([ONE, ONE], {"duration": 5}, "between time 0 and the duration"),
        ([ONE, ONE], {"duration": np.nan}, "above 0"),
        ([ONE, np.ones((3, 4))], {}, "sample 1.*no array of events"),
        ([ONE, events_of([(-1, 0, 0, 0)])], {}, "no pixel"),
        ([ONE, events_of([(300, 300, 0, 0)])], {}, "limit is 65,536.*Downsample"),
        ([ONE[["x", "y"]]] * 2, {}, "has the fields 'x', 'y'"),
        ([np.array([(0, np.inf)], [("x", int), ("t", float)])] * 2, {}, "t that is not a finite"),
    ],
)
def test_a_mistake_is_named(x, options, message):
    with pytest.raises(TopSparkError, match=message):
        from_arrays(x, [0, 1], hold_out=False, **options)


def test_a_model_takes_only_its_own_kind_of_samples():
    x = np.ones((2, 3, 4))
    trains = from_arrays(x, [0, 1], hold_out=False, coding="spikes").info
    for given, message in ((x[:, :2], "has 2 steps"), (x[..., :3], r"shape \(3,\)")):
        with pytest.raises(TopSparkError, match=message):
            to_images(given, trains)
    with pytest.raises(TopSparkError, match="learned from pictures"):
        to_images([ONE], from_arrays(x, [0, 1], hold_out=False).info)
