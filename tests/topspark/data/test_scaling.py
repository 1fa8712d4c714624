from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from topspark.data import from_arrays, to_images
from topspark.errors import TopSparkError


def info_for(values):
    return from_arrays(values, [0] * len(values), hold_out=False, coding="shared", classes=[0]).info


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("top", [1, 16, 255])
@pytest.mark.parametrize("steps", [2, 6, 10, 16, 100, 255, 510])
def test_every_scale_gives_the_exactly_rounded_bytes(steps, top, dtype):
    values = (np.arange(steps + 1) / steps).astype(dtype)[None] * dtype(top)
    exact = [int(Fraction(255 * k, steps) + Fraction(1, 2)) for k in range(steps + 1)]
    assert to_images(values, info_for(values)).tolist() == [exact]


def test_every_kind_of_array_goes_in(pictures):
    info, flat = info_for(pictures), pictures.reshape(20, -1)
    frozen = np.frombuffer(flat.tobytes(), np.uint8).reshape(20, -1)
    for values in (pictures.tolist(), pd.DataFrame(flat).convert_dtypes(), frozen, flat.T.copy().T):
        images = to_images(values, info)
        assert np.array_equal(images, flat)
        assert (images.dtype, images.flags.c_contiguous, images.flags.writeable) == ("u1", 1, 1)
    for bare in (pictures[3], flat[3]):
        assert np.array_equal(to_images(bare, info), flat[3:4])
    assert to_images(flat[:0], info).shape == (0, 24)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("top", [16, 255])
def test_one_image_alone_gives_its_bytes_in_a_batch(pictures, dtype, top):
    values = (pictures / 255 * top).astype(dtype)
    values[3, 1, 1] = min(255, top + 5)
    info = info_for(values[:3])
    alone = [to_images(picture, info)[0] for picture in values]
    assert np.array_equal(alone, to_images(values, info))


def test_pictures_from_minus_one_to_one_are_shifted(pictures):
    pictures[0, 1, 1] = 0
    values = pictures / 127.5 - 1
    assert np.array_equal(to_images(values, info_for(values)), pictures.reshape(20, -1))


def test_tensors_that_track_gradients_go_in(pictures, digits):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(pictures[:, None] / 255, requires_grad=True)
    data = from_arrays(tensor, torch.tensor(digits), hold_out=False)
    assert np.array_equal(data.train.images, pictures.reshape(20, -1))
    assert data.train.labels.tolist() == digits.tolist()


def test_outliers_clip_and_blank_images_pass():
    info = info_for([[0, 4, 8, 16]])
    assert to_images([[17, 8, 4, 1e308]], info).tolist() == [[255, 128, 64, 255]]
    assert to_images([0, 0, 0, 0], info).tolist() == [[0, 0, 0, 0]]


@pytest.mark.parametrize(("trained", "given"), [(1, 255), (255, 1), (16, 255), (255, 16), (1, 16)])
def test_another_scale_is_refused(pictures, trained, given):
    for values in (pictures, pictures[0]):
        with pytest.raises(TopSparkError, match=f"up to {given},.*Rescale it to 0..{trained}"):
            to_images(values / 255 * given, info_for(pictures / 255 * trained))


def test_a_faint_sample_passes_where_most_training_samples_are_faint():
    assert to_images([[5, 1]], info_for([[5, 0], [6, 1], [255, 0]])).tolist() == [[5, 1]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[1, 1, 1, 1, 1, 1], [1, 1, np.nan, 1, 1, 1]], "sample 1, value 2 .* is NaN"),
        ([1, np.inf, 1, 1, 1, 1], "value 1 .* is infinite"),
        ([1, 1, 1, 1, 1, -2], r"value 5 .* is negative"),
        ([[1, 1, 1], [1, 1]], "as many for every sample"),
        (["1"] * 6, "Give real numbers"),
        (np.ones((2, 5)), r"has 5 values per sample, but the training data has 6 values \(2x3\)"),
        (np.ones((1, 3, 2)), r"\(3x2\)"),
        (1, "has 1 values"),
    ],
)
def test_bad_values_are_named(values, message):
    with pytest.raises(TopSparkError, match=message):
        to_images(values, info_for(np.ones((1, 2, 3))))
