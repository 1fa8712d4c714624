"""The choices on reading data reach every command that takes them."""

import os

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from topspark import load_model


@pytest.fixture
def table(tmp_path):
    """Sorted by class, and told apart by size alone."""
    kinds = np.repeat([0, 1, 2], 50)
    sizes = kinds[:, None] - 1 + np.random.RandomState(0).rand(150, 2) / 4
    frame = pd.DataFrame(sizes).assign(id=[f"r{i}" for i in range(150)], target=kinds)
    frame.rename(columns={0: "a", 1: "b"}).to_csv(tmp_path / "sizes.csv", index=False)
    return tmp_path / "sizes.csv"


def test_small_samples_of_a_sorted_table_reach_every_class(cli, table, tmp_path):
    model, answers = tmp_path / "m.safetensors", tmp_path / "p.csv"
    assert cli("train", "--dataset", table, "--out", model, "--label-size", 30).status == 0
    assert load_model(model).statistics.images.tolist() == [10, 10, 10]
    assert load_model(model).parameters.neurons == 120
    cli("infer", model, "--dataset", table, "--test-size", 3, "--predictions", answers)
    found = pd.read_csv(answers)
    assert found["prediction"].tolist() == (found["index"] // 50).tolist() == [0, 1, 2]
    assert found["name"].tolist() == [f"r{i}" for i in found["index"]]


def test_resuming_keeps_the_coding(cli, table, tmp_path):
    model = tmp_path / "m.safetensors"
    cli("train", "--dataset", table, "--out", model, "--coding", "ranges", "--presentations", 100)
    assert cli("train", "--dataset", table, "--resume", model, "--presentations", 200).status == 0
    assert (load_model(model).presented, load_model(model).data.inputs) == (200, 2)


def test_pictures_are_listed_under_any_name(cli, sample, model_file, tmp_path):
    (folder := tmp_path / "new").mkdir()
    picture = Image.fromarray(255 - sample.test.images[0].reshape(28, 28))
    for name in (b"[bold]7.png", b"caf\xe9.png"):
        picture.save(folder / os.fsdecode(name))
    outcome = cli("infer", model_file, "--dataset", folder, "--predictions", tmp_path / "p.csv")
    assert "[bold]7.png" in outcome.out
    assert pd.read_csv(tmp_path / "p.csv")["prediction"].tolist() == [7, 7]
