import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_estimator

from topspark import TopSparkClassifier, TopSparkError

X, X_TEST, Y, Y_TEST = train_test_split(*load_digits(return_X_y=True), random_state=0)


@pytest.fixture(scope="module")
def fitted():
    return TopSparkClassifier(100).fit(X, Y)


def test_learns_digits_with_no_settings(fitted):
    assert fitted.score(X_TEST, Y_TEST) >= 0.88


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_tables_learn_about_as_well_as_nearest_neighbour(load):
    x, y = load(return_X_y=True)
    nearest = make_pipeline(MinMaxScaler(), KNeighborsClassifier(1))
    ours, theirs = (cross_val_score(c, x, y).mean() for c in (TopSparkClassifier(), nearest))
    assert ours >= theirs - 0.03


def test_data_that_differs_only_in_total_is_learned():
    x = np.random.RandomState(0).uniform(0.1, 1, (300, 1)) * np.ones(8)
    y = x[:, 0] > np.quantile(x, 0.4)
    assert TopSparkClassifier(10).fit(x, y).score(x, y) > 0.85
    with pytest.warns(UserWarning, match="no better than guessing"):
        TopSparkClassifier(10, coding="shared").fit(x, y)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_s_own_checks_pass():
    results = check_estimator(TopSparkClassifier(presentations=2000), on_fail=None)
    assert len(results) > 50
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_a_data_frame_is_taken_by_column_name():
    frame = pd.DataFrame({"size": [-1.0, np.nan, 5, 6] * 10, "coat": ["fur", "scales"] * 20})
    y = np.array(["a", "b", "c", "d"] * 10)
    classifier = TopSparkClassifier(20).fit(frame, y)
    for x in (frame, frame[["coat", "size"]], frame.to_numpy()):
        assert np.array_equal(classifier.predict(x), y)
    with pytest.raises(TopSparkError, match="lacks 'size'"):
        classifier.predict(frame[["coat"]])


def test_the_default_size_grows_with_the_classes():
    x = np.random.RandomState(0).rand(500, 4)
    classifier = TopSparkClassifier().partial_fit(x, np.arange(500))
    assert classifier.model_.parameters.neurons == 2000


def test_threads_get_the_serial_answers_and_lose_no_batch(fitted):
    online = TopSparkClassifier(20)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(fitted.predict, [X_TEST] * 8))
        list(pool.map(lambda _: online.partial_fit(X, Y).predict(X_TEST), range(8)))
    assert np.array_equal(answers, [fitted.predict(X_TEST)] * 8)
    assert online.model_.presented == 8 * len(X)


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


def test_a_silent_sample_gets_the_most_frequent_class():
    assert (
        TopSparkClassifier(20, coding="shared").fit(X, Y).predict(np.zeros((1, 64)))
        == np.bincount(Y).argmax()
    )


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
    with pytest.raises(ValueError, match="only one class"):
        clone(fitted).fit(X, 0 * Y)
    with pytest.warns(UserWarning, match="--set") as warned:
        TopSparkClassifier(5, presentations=10, settings={"v_threshold": 1000}).fit(X, Y)
    assert "cause no spike" in str(warned[0].message)
