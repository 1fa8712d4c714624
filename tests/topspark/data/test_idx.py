import gzip
import struct
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from topspark.data import load_dataset
from topspark.errors import TopSparkError


@pytest.mark.parametrize("suffixes", [[""], [".gz"], ["", ".gz"]])
def test_a_folder_is_read(tmp_path, write_idx, pictures, digits, suffixes):
    for suffix in suffixes:
        write_idx(tmp_path, suffix)
    (tmp_path / "._train-images-idx3-ubyte").write_text("left by macOS")
    data = load_dataset(tmp_path)
    assert np.array_equal(data.train.images, pictures[:15].reshape(15, -1))
    assert data.test.labels.tolist() == digits[15:].tolist()
    assert (data.info.image_shape, data.info.builtin) == ((4, 6), False)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: gzip.compress(b)[:-20], "truncated or damaged"),
        (lambda b: gzip.compress(b[:-10]), "ends after 350 of 360 bytes"),
        (lambda b: gzip.compress(b + b"\0"), "goes on after the 15 samples"),
        (lambda b: gzip.compress(b"<html>"), "not an IDX file"),
        (lambda b: b"", "truncated or damaged"),
        (lambda b: gzip.compress(struct.pack(">4I", 0x803, 2**31, 28, 28)), "limit is 16 GiB"),
        (lambda b: gzip.compress(struct.pack(">4I", 0x803, 1, 300, 300)), "limit is 65,536"),
        (lambda b: gzip.compress(b[:7] + b"\x0e" + b[8:-24]), "14 samples but 15 labels"),
    ],
)
def test_damage_names_the_file(tmp_path, write_idx, damage, message):
    path = write_idx(tmp_path, ".gz") / "train-images-idx3-ubyte.gz"
    path.write_bytes(damage(gzip.decompress(path.read_bytes())))
    with pytest.raises(TopSparkError, match=f"train-images.*{message}"):
        load_dataset(tmp_path)


def test_data_past_the_free_memory_is_refused(tmp_path, write_idx, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(TopSparkError, match=r"train-images.*of memory"):
        load_dataset(write_idx(tmp_path))


def test_labels_without_images_are_refused(tmp_path, write_idx):
    (write_idx(tmp_path) / "t10k-images-idx3-ubyte").unlink()
    with pytest.raises(TopSparkError, match=r"t10k-labels.* has no images file"):
        load_dataset(tmp_path)


def test_emnist_comes_upright_but_for_an_old_model_that_learned_it_sideways(
    tmp_path, write_idx, pictures
):
    folder = write_idx(tmp_path / "EMNIST" / "raw")
    sideways = load_dataset(folder)
    for path in list(folder.iterdir()):
        path.rename(folder / f"emnist-digits-{path.name}")
    assert np.array_equal(load_dataset(tmp_path).test.images, pictures[15:].mT.reshape(5, -1))
    old = replace(sideways.info, upright=False)
    assert load_dataset(folder, like=old).info.fingerprint == old.fingerprint
