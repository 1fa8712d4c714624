import json
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest

from topspark import data as topspark_data
from topspark.data import DataInfo, class_indices
from topspark.errors import TopSparkError

from_arrays = partial(topspark_data.from_arrays, coding="shared")


def test_the_hold_out_is_a_seeded_stratified_fifth():
    labels = np.repeat([0, 1, 2, 3], [50, 29, 1, 20])
    values = np.column_stack([np.arange(100), np.full(100, 255)])
    data = from_arrays(values, labels)
    assert np.bincount(data.test.labels).tolist() == [10, 5, 0, 4]
    assert data.test.images[:, 0].tolist() == data.test.rows.tolist()
    assert sorted([*data.train.images[:, 0], *data.test.rows]) == list(range(100))
    assert "19 of 100 samples, seed 0" in data.notes[-1]
    assert from_arrays(values, labels).info == data.info
    assert from_arrays(values, labels, seed=1).info.fingerprint != data.info.fingerprint
    assert data.test.first(2).rows.tolist() == data.test.rows[:2].tolist()
    assert len(data.test.first(None).images) == 19


def test_the_scale_comes_from_the_training_part_alone():
    values = np.full((5, 2), 4.0)
    values[from_arrays(values, [0, 1, 1, 1, 1]).test.rows] = [2, 5]
    data = from_arrays(values, [0, 1, 1, 1, 1])
    assert (data.info.scale, data.test.images.tolist()) == (4, [[128, 255]])


def test_without_a_hold_out_all_is_trained_on(pictures, digits):
    data = from_arrays(pictures, digits, hold_out=False)
    assert (len(data.train.images), data.test.images.shape, data.notes) == (20, (0, 24), ())
    swapped = from_arrays(pictures, 1 - digits, hold_out=False)
    assert swapped.info.fingerprint != data.info.fingerprint


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([10.0, 2.0], (2, 10)),
        (np.array([[10], [2]]), (2, 10)),
        (np.array([[0.0, 1], [1, 0]]), (0, 1)),
        (["2", "10"], ("10", "2")),
        (np.array([b"y", b"x"]), ("x", "y")),
        (pd.Series(["y", "x"], dtype="category"), ("x", "y")),
    ],
)
def test_labels_keep_their_kind(labels, classes):
    data = from_arrays(np.ones((2, 3)), labels, hold_out=False)
    assert (data.info.classes, data.train.labels.tolist()) == (classes, [1, 0])


def test_labels_are_matched_across_spellings():
    info = from_arrays(np.ones((3, 3)), ["007", "7", "x"], hold_out=False).info
    assert class_indices([7, "7.0", "007", "y"], info).tolist() == [1, 1, 0, -1]


@pytest.mark.parametrize(
    ("labels", "note"),
    [(["cat", "Cat", "dog"], "look alike.*'Cat', 'cat'"), (["1", "2", "n/a"], "numbers.*'n/a'")],
)
def test_doubtful_labels_are_reported(labels, note):
    assert re.search(note, from_arrays(np.ones((3, 3)), labels, hold_out=False).notes[0])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((2, 3)), [0], "2 samples but 1 labels"),
        (np.ones((2, 3)), ["a", np.nan], "label of sample 1 .* is nan"),
        (np.ones((2, 3)), [0.5, 1], "label of sample 0 .* is 0.5"),
        (np.ones((2, 3)), np.ones((2, 2)), "a single 1 in each"),
        (np.ones((5, 3)), ["cat"] * 5, r"only one class \('cat'\)"),
        (np.ones((3, 3)), [0, 1, 2], "too few samples"),
        (np.ones((0, 3)), [], "at least one sample"),
        (np.zeros((5, 3)), [0, 1, 1, 1, 1], "Every training value in x is 0"),
        (np.ones((2, 65_537)), [0, 1], "limit is 65,536"),
        (np.ones((65_537, 1)), np.arange(65_537), "65,537 different labels"),
    ],
)
def test_unusable_arrays_are_refused(x, y, message):
    with pytest.raises(TopSparkError, match=message):
        from_arrays(x, y)


def test_info_survives_json_and_refuses_rubbish(pictures, digits):
    info = from_arrays(pictures, digits).info
    stored = json.loads(json.dumps(info.to_json()))
    assert DataInfo.from_json(stored) == info
    rubbish = [{**stored, field: [None]} for field in stored]
    rubbish += [{**stored, "scale": 0}, {**stored, "classes": [1, 1]}, {}, None]
    for each in rubbish:
        with pytest.raises((ValueError, KeyError, TypeError)):
            DataInfo.from_json(each)
