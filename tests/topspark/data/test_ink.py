from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from topspark.data import from_arrays, load_samples, to_images


@pytest.fixture
def light(sample):
    return sample.train.images[:40].reshape(-1, 28, 28)


def trained(pictures, **options):
    return from_arrays(pictures, np.arange(len(pictures)) % 2, hold_out=False, **options)


def test_dark_ink_trains_as_light_ink_unless_overruled(light):
    mixed = np.concatenate([255 - light[:30], light[30:]])
    data = trained(mixed)
    assert data.info.fingerprint == trained(light).info.fingerprint
    assert "30 of 40 pictures" in data.notes[0]
    assert mixed[0, 0, 0] == 255
    assert np.array_equal(trained(mixed, invert="never").train.images.ravel(), mixed.ravel())
    assert np.array_equal(trained(mixed, invert="always").train.images.ravel(), ~mixed.ravel())


def test_grey_paper_becomes_black_in_one_picture_too(sample, light):
    for picture in light[:3]:
        image = to_images((255 - picture) * 0.8, sample.info)
        assert np.abs(image - picture.ravel().astype(int)).max() <= 1


@pytest.mark.parametrize("style", ["on white", "on transparent"])
def test_files_of_dark_ink_give_the_light_bytes(tmp_path, sample, light, style):
    layers = 255 - light[0] if style == "on white" else np.dstack([0 * light[0], light[0]])
    Image.fromarray(layers).save(path := tmp_path / "five.png")
    split, notes = load_samples(path, sample.info)
    assert np.array_equal(split.images.ravel(), light[0].ravel())
    assert "inverted" in notes[0]
    assert load_samples(path, sample.info, invert="never")[0].images[0, 0] == 255


def test_photos_are_left_alone(sample, light):
    photos = np.random.RandomState(0).randint(0, 230, (20, 28, 28), np.uint8)
    photos[:, :15] = photos[:, -1, 0] = 255  # Sky, and a third light corner.
    assert np.array_equal(to_images(photos, sample.info).ravel(), photos.ravel())
    photos[0] = 255 - light[0]
    assert np.array_equal(trained(photos).train.images.ravel(), photos.ravel())


def test_an_old_model_inverts_only_if_it_learned_from_light_ink(sample):
    old, weights = replace(sample.info, builtin=False, invert="never"), sample.train.images / 255
    assert (old.upgraded(weights).invert, old.upgraded(1 - weights).invert) == ("auto", "never")
