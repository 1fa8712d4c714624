import pytest

from topspark import TopSparkError
from topspark.cli.lists import split_list


def test_items_are_stripped_distinct_and_whole_within_parentheses():
    assert split_list(" 10, 30,10") == ["10", "30"]
    assert split_list("min(w, max(0, 1)), w") == ["min(w, max(0, 1))", "w"]


@pytest.mark.parametrize("text", ["", "1,", "1, ,2"])
def test_an_empty_item_is_a_mistake(text):
    with pytest.raises(TopSparkError, match="empty item"):
        split_list(text)
