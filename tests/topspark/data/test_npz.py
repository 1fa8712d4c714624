import zipfile

import numpy as np
import pytest
from scipy.io import savemat

from topspark.data import from_arrays, load_dataset, load_samples
from topspark.errors import TopSparkError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.npz"


def test_both_parts_are_read(path, pictures):
    words = np.array(["b", "a"] * 10)
    parts = {"x_train": pictures[:15] / 255, "y_train": words[:15], "x_test": pictures[15:] / 255}
    np.savez_compressed(path, **parts, y_test=["a", "b", "c", "a", "a"])
    data = load_dataset(path)
    assert np.array_equal(data.train.images, pictures[:15].reshape(15, -1))
    assert (data.info.classes, data.test.labels.tolist()) == (("a", "b"), [0, 1, -1, 0, 0])
    assert "1 of 5 samples" in data.notes[0]


def test_infer_finds_the_held_out_fifth_of_the_training_file_only(path, pictures, digits):
    np.savez(path, X=pictures, y=digits)
    data = load_dataset(path, seed=3)
    split, notes = load_samples(path, data.info)
    assert split.rows.tolist() == data.test.rows.tolist()
    assert np.array_equal(split.images, pictures[split.rows].reshape(4, -1))
    assert "--all-rows" in notes[0]
    assert len(load_samples(path, data.info, all_rows=True)[0].images) == 20

    np.savez(path, x=pictures[::-1], y=digits)
    split, notes = load_samples(path, data.info)
    assert (len(split.images), split.rows, notes) == (20, None, ())


def test_unlabelled_arrays_serve_for_inference_only(path, pictures, digits):
    np.savez(path, x=pictures)
    np.save(path.with_suffix(".npy"), pictures)
    for source in (path, path.with_suffix(".npy")):
        split, _ = load_samples(source, from_arrays(pictures, digits).info)
        assert split.labels is None
        assert np.array_equal(split.images, pictures.reshape(20, -1))
        with pytest.raises(TopSparkError, match="has no labels"):
            load_dataset(source)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": [[1]], "y": np.array([{}])}, "y in .* pickled objects"),
        ({"stuff": [[1]]}, r"\['stuff'\]. Name them x and y"),
        ({"x_test": [[1]], "y_test": [1]}, "test part only"),
        ({"x": [[1]], "y": [1], "y_test": [1]}, "no x_test"),
    ],
)
def test_wrong_arrays_are_named(path, arrays, message):
    np.savez(path, **arrays)
    with pytest.raises(TopSparkError, match=message):
        load_dataset(path)


def test_a_truncated_archive_is_named(path, pictures, digits):
    np.savez(path, x=pictures, y=digits)
    path.write_bytes(path.read_bytes()[:400])
    with pytest.raises(TopSparkError, match=r"data\.npz is truncated"):
        load_dataset(path)


def test_a_huge_array_is_refused_by_its_header(path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 784)}
    with zipfile.ZipFile(path, "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(TopSparkError, match="limit is 16 GiB"):
        load_dataset(path)


@pytest.mark.parametrize("form", ["medmnist", "four npz", "four npy", "matlab"])
def test_other_names_and_files_give_the_same_data(tmp_path, pictures, digits, form):
    parts = (pictures[:15], digits[:15], pictures[15:], digits[15:])
    path = tmp_path
    if form == "medmnist":
        keys = ("train_images", "train_labels", "test_images", "test_labels", "val_images")
        np.savez(path := tmp_path / "d.npz", **dict(zip(keys, (*parts, pictures), strict=True)))
    elif form == "matlab":  # A sample on each page, and labels as rows.
        arrays = [np.moveaxis(part, 0, -1) for part in parts]
        keys = ("XTrain", "YTrain", "Xtest", "testY")
        savemat(path := tmp_path / "d.mat", dict(zip(keys, arrays, strict=True)))
    else:
        stems = ("d-train-imgs", "d-train-labels", "X_test", "y_test")
        for stem, part in zip(stems, parts, strict=True):
            (np.savez if form == "four npz" else np.save)(tmp_path / stem, part)
    data, clean = load_dataset(path), from_arrays(*parts)
    assert data.info.fingerprint == clean.info.fingerprint
    assert np.array_equal(data.test.images, clean.test.images)
