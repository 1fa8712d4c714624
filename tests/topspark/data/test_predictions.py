import numpy as np
import pytest

from topspark.data import DataInfo, csv_text, write_predictions


def info_with(*classes):
    return DataInfo("data", classes, 1.0, (1,), "0", builtin=False)


def test_numbers_are_plain_and_silence_is_empty(tmp_path):
    write_predictions(tmp_path / "p.csv", np.array([1, -1, 0]), info_with(-1, 7))
    assert (tmp_path / "p.csv").read_text() == "index,prediction\n0,7\n1,\n2,-1\n"


def test_words_stay_text_under_their_own_rows(tmp_path):
    info = info_with("=1+1", "a;=b")
    write_predictions(tmp_path / "p.csv", np.array([0, 1]), info, rows=np.array([4, 9]))
    assert (tmp_path / "p.csv").read_text().split()[1:] == ['4,"\'=1+1"', '9,"a;=b"']


def test_a_failure_leaves_the_old_file(tmp_path):
    (tmp_path / "p.csv").write_text("index,prediction\n")
    with pytest.raises(IndexError):
        write_predictions(tmp_path / "p.csv", np.array([0, 5]), info_with(0))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["index,prediction\n"]


@pytest.mark.parametrize("formula", ["=A1", "+1", "-x", "@SUM(A1)", "\tx", " =A1"])
def test_only_formulas_are_escaped(formula):
    assert (csv_text(formula), csv_text(f"a{formula}")) == (f"'{formula}", f"a{formula}")


def test_names_follow_the_two_columns_and_the_file_may_be_written_again(tmp_path):
    names = np.array(['=a "b".png', "007"], object)
    for _ in range(2):
        write_predictions(tmp_path / "p.csv", np.array([-1, 0]), info_with(7), names=names)
    lines = (tmp_path / "p.csv").read_text().splitlines()
    assert lines == ["index,prediction,name", '0,,"\'=a ""b"".png"', '1,7,"007"']
