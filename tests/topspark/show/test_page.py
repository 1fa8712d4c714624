from dataclasses import replace

import numpy as np
import pytest
from bs4 import BeautifulSoup
from sklearn.datasets import load_iris

from topspark import Model, from_arrays, preset_parameters, save_model, show_model, train

CPU = ("--backend", "cpu")


def page(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def headings(path):
    return [heading.text for heading in page(path).find_all("h2")]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_table_s_page_has_every_part_and_keeps_text_as_text(cli, tmp_path):
    table, model, out = (tmp_path / name for name in ("iris.csv", "m.safetensors", "m.html"))
    iris = load_iris(as_frame=True).frame
    iris["target"] = iris.target.map({0: "<script>", 1: "$a_$", 2: "赤"})
    iris.to_csv(table, index=False)
    short = ("--neurons", 3, "--presentations", 40, "--evaluate-every", 20)
    trained = cli("train", "--dataset", table, "--out", model, *short, *CPU, "--json").json
    shown = cli("show", model, "--dataset", table, *CPU, "--json").json
    assert shown == {"out": str(out), "accuracy": trained["accuracy"]}
    assert headings(out) == [
        *("Learned weights", "Neurons", "Learning curve", "Confusion matrix"),
        *("Spikes, with learning off", "Mistaken samples", "Parameters"),
    ]
    assert {image["src"][:14] for image in page(out).find_all("img")} == {"data:image/png"}
    assert not page(out).find_all(["script", "link"])
    rows = [[cell.text for cell in row] for row in page(out).table.find_all("tr")[1:]]
    assert [row[0] for row in rows] == ["$a_$", "<script>", "赤"]
    right = sum(int(row[2]) * float(row[3].strip("%")) / 100 for row in rows)
    assert right / trained["test_images"] == pytest.approx(trained["accuracy"], abs=1e-3)

    assert "--dataset" in cli("show", model).err
    assert headings(out) == ["Learned weights", "Neurons", "Learning curve", "Parameters"]


def test_a_checkpoint_shows_what_it_has(trained, tmp_path):
    result, notes = show_model(replace(trained, statistics=None), tmp_path / "page")
    assert (result, "no labels yet" in notes[0]) == (None, True)
    assert headings(tmp_path / "page") == ["Learned weights", "Neurons", "Parameters"]


def test_the_page_replaces_nothing_of_the_user_s(cli, trained, tmp_path):
    save_model(trained, model := tmp_path / "model.html")
    before, outcome = model.read_bytes(), cli("show", model)
    assert (outcome.status, "will not overwrite" in outcome.err) == (2, True)
    assert model.read_bytes() == before


def test_recorded_spikes_get_a_curve_and_a_whole_page(tmp_path):
    trains = np.random.RandomState(0).rand(60, 8, 2, 6, 6) < 0.2
    data = from_arrays(trains, np.arange(60) % 3, coding="spikes")
    model = Model.untrained(data, preset_parameters(data, neurons=6, presentations=40))
    model, result = train(model, data, evaluate_every=20)
    shown = show_model(model, tmp_path / "page", data.test, history=result.history)
    assert shown.result.accuracy == result.accuracy < 1
    assert len(page(tmp_path / "page").find_all("img")) == 6
