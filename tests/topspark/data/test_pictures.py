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


@pytest.mark.parametrize(
    ("train", "test"),
    [("a/b/train", "a/b/val"), ("seg_train/seg_train", "seg_test/seg_test"), ("zip/pets", None)],
)
def test_classes_are_found_further_down(tmp_path, pictures, train, test):
    save(tmp_path / train, pictures)
    if test:
        save(tmp_path / test, pictures[:4])
    data = load_dataset(tmp_path)
    assert (data.info.classes, len(data.test)) == (("cat", "dog"), 4)


def test_one_class_is_a_test_set_but_no_training_set(tmp_path, pictures):
    save(tmp_path, pictures, ["dog"])
    with pytest.raises(TopSparkError, match="only one class"):
        load_dataset(tmp_path)
    split, _ = load_samples(tmp_path, from_arrays(pictures, ["cat", "dog"] * 10).info)
    assert (split.labels.tolist(), split.names[3]) == ([1] * 20, "dog/03.png")


def test_other_sizes_are_resized_and_a_second_jpeg_frame_is_passed_over(tmp_path, pictures):
    save(tmp_path, [np.kron(pictures[0], np.ones((100, 100), np.uint8)), *pictures[1:]])
    data = load_dataset(tmp_path)
    whole, notes = load_samples(tmp_path, data.info, all_rows=True)
    assert np.array_equal(whole.images, pictures.reshape(20, -1))
    assert "1 of 20 pictures" in notes[0]
    first, second = (Image.new("RGB", (60, 40), colour) for colour in ("white", "black"))
    first.save(tmp_path / "phone.jpg", "MPO", save_all=True, append_images=[second])
    assert load_samples(tmp_path / "phone.jpg", data.info)[0].images.tolist() == [[255] * 24]


def test_colour_is_kept_where_training_has_it(tmp_path, pictures, digits):
    coloured = np.stack([pictures, pictures[::-1], 255 - pictures], axis=3)
    save(tmp_path, coloured)

    def read(info):
        return load_samples(tmp_path, info, all_rows=True)[0].images.ravel()

    info = load_dataset(tmp_path).info
    assert (info.picture_shape, read(info).tolist()) == ((4, 6, 3), coloured.ravel().tolist())
    planes = coloured.transpose(0, 3, 1, 2)
    assert np.array_equal(read(from_arrays(planes, digits).info), planes.ravel())
    grey = [Image.fromarray(picture).convert("L") for picture in coloured]
    assert np.array_equal(read(from_arrays(pictures, digits).info), np.ravel(grey))
    assert load_dataset(tmp_path, picture_shape="2x3").info.picture_shape == (2, 3, 1)
