import numpy as np
import pytest

from topspark.data import Split, from_arrays
from topspark.errors import TopSparkError


def test_a_split_is_sliced_with_its_labels_and_rows(pictures, digits):
    test = from_arrays(pictures, digits).test
    for which in (slice(1, 3), np.array([3, 0])):
        part = test[which]
        assert len(part) == 2
        assert np.array_equal(part.images, pictures[part.rows].reshape(2, -1))
        assert part.labels.tolist() == test.labels[which].tolist()


def test_validation_images_leave_the_training_part(pictures, digits):
    data = from_arrays(pictures, digits, hold_out=False)
    rest, aside = data.without_validation(3)
    assert (len(rest.train), len(aside), rest.info.validation_size) == (17, 3, 3)
    both = np.vstack([rest.train.images, aside.images])
    assert sorted(both.tolist()) == sorted(data.train.images.tolist())
    with pytest.raises(TopSparkError, match="leaves none"):
        data.without_validation(20)


@pytest.mark.parametrize("count", [1, 5, 20, 100, 1000])
def test_a_fair_start_is_kept(sample, count):
    for split in (sample.train, sample.test):
        assert np.array_equal(split.sample(count).images, split.images[:count])


@pytest.mark.parametrize(
    ("labels", "count", "taken"),
    [
        (np.repeat([0, 1, 2], [60, 30, 10]), 10, [6, 3, 1]),
        (np.repeat([0, 1, 2], [98, 1, 1]), 3, [1, 1, 1]),
        (np.repeat([0, 1], 50), 4, [2, 2]),
        (np.r_[np.arange(100) % 2, np.arange(100) % 2 + 2], 40, [10, 10, 10, 10]),
    ],
)
def test_an_unfair_start_gives_way_to_every_class(labels, count, taken):
    part = Split(np.arange(len(labels), dtype=np.uint8)[:, None], labels).sample(count)
    assert np.bincount(part.labels).tolist() == taken
    assert part.rows.tolist() == sorted(part.images[:, 0])
