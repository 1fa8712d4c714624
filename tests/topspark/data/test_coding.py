import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from topspark.data import DataInfo, from_arrays, load_dataset, load_samples, to_images
from topspark.errors import TopSparkError

RANDOM = np.random.RandomState(0)
X, Y = RANDOM.randint(0, 17, (200, 10)).astype(float), np.arange(200) % 2
PETS = "weight,tame,coat,remark,label\n" + "".join(
    f"{i % 7 - 3},{i % 2 == 0},{('fur', 'scales', 'down')[i % 3]},pet {i},{'ab'[i % 2]}\n"
    for i in range(30)
)


def coded(x, y=Y, **options):
    return from_arrays(x, y, hold_out=False, **options)


def test_a_value_lights_the_curves_around_it():
    data = coded([[-4, 7], [40, 7]], [0, 1])
    assert to_images([[-4, 7], [12, 0], [99, 7], [np.nan, 7]], data.info).tolist() == [
        [255, 162, 70, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        [0, 0, 70, 162, 255, 162, 70, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0, 0, 0, 0, 70, 162, 255],
        [0] * 12,
    ]
    assert "coded as curves: 12 tuning curves" in data.notes[0]
    assert np.array_equal(to_images(data.train.images, data.info), data.train.images)


def test_units_and_an_outlier_change_nothing_else():
    other = X * 2.0 ** np.arange(10) + np.r_[2000, -50, np.zeros(8)]
    other[0, 3] = 1e9
    assert np.array_equal(coded(other).train.images[1:], coded(X).train.images[1:])


def test_columns_that_vary_independently_get_few_curves():
    free = RANDOM.rand(200, 30)
    tied = free[:, :2] @ RANDOM.rand(2, 30)
    assert (coded(free).info.coding.curves, coded(tied).info.coding.curves) == (3, 12)


def test_ranges_come_from_the_training_part_alone():
    x = X.copy()
    x[from_arrays(x, Y).test.rows] += 3
    assert set(from_arrays(x, Y).info.coding.ranges) == {(0, 16)}


def test_rows_of_pixels_keep_one_scale_unless_a_column_breaks_it(sample):
    images, labels = sample.train.images, sample.train.labels
    flat = coded(images, labels).info
    assert (flat.coding, flat.fingerprint) == (None, sample.info.fingerprint)
    assert coded(np.c_[images, 2000 + labels], labels).info.coding.name == "ranges"
    assert coded(RANDOM.randn(200, 600)).info.coding.name == "curves"


@pytest.mark.parametrize(("coding", "inputs"), [("shared", 10), ("ranges", 10), ("curves", 120)])
def test_the_user_s_choice_is_stored(coding, inputs):
    info = coded(X, coding=coding).info
    again = DataInfo.from_json(json.loads(json.dumps(info.to_json())))
    assert (again, again.inputs) == (info, inputs)


@pytest.mark.parametrize("factor", [16, 1 / 16])
def test_other_units_are_refused(factor):
    with pytest.raises(TopSparkError, match="same units"):
        to_images(X * factor, coded(X).info)


def test_truths_categories_and_gaps_in_a_file(tmp_path):
    path = tmp_path / "pets.csv"
    path.write_text(PETS)
    data = load_dataset(path)
    assert data.info.columns == ("weight", "tame", "coat")
    assert data.info.coding.ranges[:2] == ((-3, 3), (0, 1))
    assert data.test.names.tolist() == [f"pet {row}" for row in data.test.rows]
    frame = pd.read_csv(path)
    assert from_arrays(frame.iloc[:, :-1], frame["label"]).info.coding == data.info.coding

    path.write_text("coat,tame,weight\nfur,TRUE,3\nhair,1,\n?,NA,3\n")
    split, notes = load_samples(path, data.info)
    weight, tame, coat = np.split(split.images, [12, 24], axis=1)
    assert (weight.max(1).tolist(), tame[:, -1].tolist()) == ([255, 0, 255], [255, 255, 0])
    assert coat.tolist() == [[0, 255, 0], [0, 0, 0], [0, 0, 0]]
    assert "4 of 9, first in" in notes[0]


def test_categories_and_names_need_no_header(tmp_path):
    (path := tmp_path / "pets.data").write_text(PETS.partition("\n")[2])
    data = load_dataset(path, label_column="5")
    assert (len(data.train) + len(data.test), data.info.inputs) == (30, 27)
    assert np.array_equal(load_samples(path, data.info)[0].images, data.test.images)


def test_an_old_model_s_table_is_read_as_it_was(tmp_path):
    (path := tmp_path / "pets.csv").write_text(PETS.replace("-", ""))
    frame = pd.read_csv(path)
    old = from_arrays(frame[["weight"]], frame["label"], coding="shared").info
    old = replace(old, label_column="label")
    assert load_dataset(path, like=old).info.fingerprint == old.fingerprint
    with pytest.raises(TopSparkError, match="keeps its --coding"):
        load_dataset(path, like=old, coding="curves")


def test_a_frame_s_own_numbers_are_names_too():
    info = coded(pd.DataFrame(X)).info
    assert np.array_equal(to_images(pd.DataFrame(X).iloc[:, ::-1], info), to_images(X, info))


def test_y_is_an_input_where_the_model_needs_every_column(tmp_path):
    (path := tmp_path / "new.csv").write_text("w,y\n3,4\n")
    info = coded(X[:, :2]).info
    assert np.array_equal(load_samples(path, info)[0].images, to_images([3, 4], info))
