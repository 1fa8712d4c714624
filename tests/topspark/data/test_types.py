import numpy as np
import pytest

from topspark.data import from_arrays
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
