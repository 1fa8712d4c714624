import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from topspark.data import load_dataset, load_samples
from topspark.errors import TopSparkError


@pytest.fixture
def torchvision_with(monkeypatch):
    def install(**sets):
        datasets = SimpleNamespace(__all__=list(sets), **sets)
        monkeypatch.setitem(sys.modules, "torchvision.datasets", datasets)

    return install


def test_the_bundled_sample_is_the_start_of_mnist():
    data = load_dataset()
    assert (data.train.images.shape, data.test.images.shape) == ((8000, 784), (2000, 784))
    assert data.train.labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert data.test.labels[:5].tolist() == [7, 2, 1, 0, 4]
    assert (data.train.images[0].sum(), data.test.images[0].sum()) == (27525, 18454)
    assert data.train.images.flags.writeable
    assert data.train.images.flags.c_contiguous
    assert (data.info.builtin, data.info.scale, data.info.image_shape) == (True, 255, (28, 28))
    assert data.notes == ()


def test_a_named_set_imports_no_heavy_library():
    code = (
        "import sys, topspark.data; topspark.data.load_dataset(); "
        "print({'pandas', 'PIL', 'torch', 'sklearn', 'clevercsv', 'cupy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(("layout", "suffix"), [("fashion-mnist", ".gz"), ("FashionMNIST/raw", "")])
def test_either_layout_is_found(tmp_path, monkeypatch, write_idx, pictures, layout, suffix):
    write_idx(tmp_path / layout, suffix)
    monkeypatch.setenv("TOPSPARK_DATA", str(tmp_path))
    assert np.array_equal(load_dataset("fashion-mnist").test.images, pictures[15:].reshape(5, -1))


def test_testing_reads_no_training_file(tmp_path, write_idx, digits):
    folder = write_idx(tmp_path / "mnist")
    info = load_dataset("mnist", data_dir=tmp_path).info
    (folder / "train-images-idx3-ubyte").write_bytes(b"")
    split, notes = load_samples("mnist", info, data_dir=tmp_path)
    assert (split.labels.tolist(), notes) == (digits[15:].tolist(), ())


def test_a_missing_set_is_downloaded_once(tmp_path, torchvision_with, write_idx, capsys):
    def fetch(root, download):
        print("fetching")
        write_idx(Path(root, "MNIST", "raw"))

    torchvision_with(MNIST=fetch)
    assert len(load_dataset("mnist", data_dir=tmp_path).train.images) == 15
    assert capsys.readouterr() == ("", "fetching\n")


@pytest.mark.parametrize("cause", ["no route", "pip install"])
def test_without_a_download_the_error_says_where_the_files_go(
    tmp_path, monkeypatch, torchvision_with, cause
):
    def offline(root, download):
        raise RuntimeError("no route")

    torchvision_with(MNIST=offline)
    if cause == "pip install":
        monkeypatch.setitem(sys.modules, "torchvision.datasets", None)
    with pytest.raises(TopSparkError, match=cause) as error:
        load_dataset("mnist", data_dir=tmp_path)
    assert f"t10k-labels-idx1-ubyte.gz in {tmp_path / 'mnist'}" in str(error.value)


def test_other_torchvision_sets_work_by_name(tmp_path, torchvision_with, pictures):
    def by_flag(root, train, download):
        part = pictures[:15] if train else pictures[15:]
        return [(Image.fromarray(p).convert("RGB"), i % 3) for i, p in enumerate(part)]

    def by_split(root, split, download):
        return by_flag(root, split == "train", download)

    torchvision_with(CIFAR10=by_flag, SVHN=by_split, ImageFolder=lambda root: [])
    for name in ("cifar-10", "svhn"):
        data = load_dataset(name, data_dir=tmp_path)
        assert np.array_equal(data.test.images, pictures[15:].reshape(5, -1))
        assert (data.info.classes, data.info.builtin) == ((0, 1, 2), False)
    with pytest.raises(TopSparkError, match="torchvision cannot give imagefolder"):
        load_dataset("imagefolder", data_dir=tmp_path)
    with pytest.raises(TopSparkError, match="no file, folder or data set 'mnsit'"):
        load_dataset("mnsit", data_dir=tmp_path)
