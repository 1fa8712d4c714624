import numpy as np
import pytest
from PIL import Image

from topspark.data import from_arrays, load_dataset, load_samples
from topspark.errors import TopSparkError

STYLES = {
    "grey": Image.fromarray,
    "colour": lambda p: Image.fromarray(p).convert("RGB"),
    "16-bit": lambda p: Image.fromarray(p.astype(np.uint16) * 257),
    "transparent": lambda p: Image.fromarray(np.dstack([np.full_like(p, 255), p])),
}


def save(folder, pictures, names=("cat", "dog"), styles=("grey",)):
    for i, picture in enumerate(pictures):
        subfolder = folder / names[i * len(names) // len(pictures)]
        subfolder.mkdir(parents=True, exist_ok=True)
        STYLES[styles[i % len(styles)]](picture).save(subfolder / f"{i:02}.png")


@pytest.mark.parametrize("styles", [*([style] for style in STYLES), list(STYLES)], ids="+".join)
def test_every_kind_of_picture_gives_the_same_bytes(tmp_path, pictures, styles):
    save(tmp_path / "train", pictures[:14], styles=styles)
    save(tmp_path / "test", pictures[14:], styles=styles)
    data = load_dataset(tmp_path)
    assert np.array_equal(data.train.images, pictures[:14].reshape(14, -1))
    assert np.array_equal(data.test.images, pictures[14:].reshape(6, -1))
    assert (data.info.classes, data.test.labels.tolist()) == (("cat", "dog"), [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize(
    ("names", "classes"), [(("10", "2"), (2, 10)), (("car", "train"), ("car", "train"))]
)
def test_subfolders_are_classes_and_strays_are_skipped(tmp_path, pictures, names, classes):
    save(tmp_path, pictures, names)
    save(tmp_path / "__MACOSX", pictures)
    for stray in (".DS_Store", "._00.png", "notes.txt"):
        (tmp_path / names[0] / stray).write_text("stray")
    (tmp_path / names[0] / "loop").symlink_to(tmp_path)
    data = load_dataset(tmp_path)
    assert (data.info.classes, len(data.train.images), len(data.test.images)) == (classes, 16, 4)
    assert "notes.txt" in data.notes[0]


def test_one_picture_or_a_flat_folder_is_unlabelled(tmp_path, pictures, digits):
    save(tmp_path, pictures[:3], ["new"])
    info = from_arrays(pictures, digits).info
    for source, expected in (("new", pictures[:3]), ("new/01.png", pictures[1:2])):
        split, _ = load_samples(tmp_path / source, info)
        assert split.labels is None
        assert np.array_equal(split.images, expected.reshape(-1, 24))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: Image.new("L", (5, 5)).save(path), "is 5x5 pixels, but .* is 4x6"),
        (lambda path: Image.new("1", (10_000, 10_000)).save(path), "limit is 65,536"),
        (lambda path: path.write_bytes(b"P5 90000 90000 255 "), "too many pixels"),
        (lambda path: path.write_bytes(path.read_bytes()[:50]), "truncated or damaged"),
        (lambda path: path.write_text("words"), "truncated or damaged"),
    ],
)
def test_a_bad_picture_is_named(tmp_path, pictures, spoil, message):
    save(tmp_path, pictures)
    spoil(tmp_path / "dog" / "12.png")
    with pytest.raises(TopSparkError, match=f"12.png.*{message}"):
        load_dataset(tmp_path)
