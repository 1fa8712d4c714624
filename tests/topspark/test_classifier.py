import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from topspark import TopSparkClassifier, TopSparkError

X, X_TEST, Y, Y_TEST = train_test_split(*load_digits(return_X_y=True), random_state=0)


@pytest.fixture(scope="module")
def fitted():
    return TopSparkClassifier(100).fit(X, Y)


def test_learns_digits_with_no_settings(fitted):
    assert fitted.score(X_TEST, Y_TEST) >= 0.88


def test_learns_from_four_inputs():
    x, x_test, y, y_test = train_test_split(*load_iris(return_X_y=True), random_state=0)
    assert TopSparkClassifier(20).fit(x, y).score(x_test, y_test) >= 0.75


def test_data_that_differs_only_in_total_gets_advice_that_works():
    x = np.random.RandomState(0).uniform(0.1, 1, (300, 1)) * np.ones(8)
    y = x[:, 0] > np.quantile(x, 0.4)
    with pytest.warns(UserWarning, match="1 - x"):
        TopSparkClassifier(10).fit(x, y)
    both = np.hstack([x, 1 - x])
    assert TopSparkClassifier(10).fit(both, y).score(both, y) > 0.85


def test_the_scale_of_the_values_does_not_matter(fitted):
    unit = clone(fitted).fit(X / 16, Y)
    assert np.array_equal(unit.predict(X_TEST / 16), fitted.predict(X_TEST))


def test_predictions_are_the_user_s_own_labels(fitted):
    words = np.array(list("abcdefghij"))
    named = clone(fitted).fit(pd.DataFrame(X), pd.Series(words[Y]))
    assert np.array_equal(named.predict(pd.DataFrame(X_TEST)), words[fitted.predict(X_TEST)])
    assert named.model_.data.classes == tuple(words)


def test_transform_gives_spike_counts(fitted):
    counts = fitted.transform(X_TEST)
    assert counts.shape == (len(X_TEST), 100)
    assert np.array_equal(counts.sum(1), fitted.simulator_.respond(X_TEST).spikes)


def test_a_silent_sample_gets_the_most_frequent_class(fitted):
    assert fitted.predict(np.zeros((1, 64))) == np.bincount(Y).argmax()


def test_survives_pickling(fitted):
    again = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(again.predict(X_TEST), fitted.predict(X_TEST))


def test_works_in_a_pipeline_under_grid_search():
    pipeline = make_pipeline(MinMaxScaler(clip=True), TopSparkClassifier(presentations=4000))
    search = GridSearchCV(pipeline, {"topsparkclassifier__neurons": [3, 50]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"topsparkclassifier__neurons": 50}


def test_partial_fit_learns_from_small_batches():
    online = TopSparkClassifier(50)
    for _ in range(5):
        for start in range(0, len(X), 8):
            online.partial_fit(X[start : start + 8], Y[start : start + 8], classes=range(10))
    assert online.model_.presented == 5 * len(X)
    assert online.score(X_TEST, Y_TEST) >= 0.85
    with pytest.raises(TopSparkError, match="classes"):
        online.partial_fit(X[:1], [12])
    assert online.model_.presented == 5 * len(X)


def test_mistakes_are_named(fitted):
    with pytest.raises(NotFittedError):
        clone(fitted).predict(X)
    with pytest.raises(ValueError, match="negative"):
        clone(fitted).fit(X - 1, Y)
    with pytest.warns(UserWarning, match="--set") as warned:
        TopSparkClassifier(5, presentations=10, settings={"v_threshold": 1000}).fit(X, Y)
    assert "cause no spike" in str(warned[0].message)
