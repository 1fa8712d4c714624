import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from matplotlib.figure import Figure
from safetensors.numpy import save_file

from topspark import TopSparkError, export_nir, load_model, save_model
from topspark.data import write_predictions
from topspark.files import Kind, replacing, require_writable
from topspark.report.page import write_page, write_png

NOTE = Kind.starting("a note", rb"note")


def write(path, text="note 2"):
    with replacing(path, NOTE) as scratch:
        scratch.write_text(text)


@pytest.mark.parametrize("earlier", ["", "note 1"])
def test_an_empty_file_or_an_earlier_output_is_replaced_through_a_link(tmp_path, earlier):
    (tmp_path / "a").write_text(earlier)
    (tmp_path / "a").chmod(0o600)
    (tmp_path / "link").symlink_to("a")
    write(tmp_path / "link")
    assert ((tmp_path / "a").read_text(), (tmp_path / "link").is_symlink()) == ("note 2", True)
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o600
    assert len(list(tmp_path.iterdir())) == 2


def test_each_writer_replaces_its_own_kind_and_no_other(tmp_path, request):
    model = load_model(request.path.parent / "model/fixtures/model-format-1.safetensors")
    writers = {
        "model": lambda path: save_model(model, path),
        "export": lambda path: export_nir(model, path),
        "predictions": lambda path: write_predictions(path, np.array([1]), model.data),
        "page": lambda path: write_page(path, "title", []),
        "plot": lambda path: write_png(path, Figure((1, 1))),
    }
    (tmp_path / "table").write_text("index,label\n0,1\n")
    save_file({"weights": np.zeros(3)}, tmp_path / "tensors")
    Figure((1, 1)).savefig(tmp_path / "picture.png")
    for name, writer in [*writers.items()] * 2:
        writer(tmp_path / name)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, writer in writers.items():
        for path in before.keys() - {tmp_path / name}:
            with pytest.raises(TopSparkError, match="will not overwrite"):
                writer(path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("alias", ["~/input", "soft", "hard", "folder/../input"])
def test_an_input_is_kept_under_any_name(tmp_path, monkeypatch, alias):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    write("~/input")
    (tmp_path / "folder").mkdir()
    (tmp_path / "soft").symlink_to("input")
    (tmp_path / "hard").hardlink_to("input")
    require_writable(alias, NOTE, ["mnist", None])
    for path, source in ((alias, "input"), ("input", alias)):
        with pytest.raises(TopSparkError, match="overwrite the input"):
            require_writable(path, NOTE, [source])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (".", "is a folder"),
        ("missing/a", "does not exist"),
        ("dangling", "does not exist"),
        ("loop", "cannot be written"),
        pytest.param("a" * 300, "cannot be written", id="long"),
    ],
)
def test_a_path_that_cannot_be_written_is_found_beforehand(tmp_path, name, message):
    (tmp_path / "dangling").symlink_to("missing/a")
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(TopSparkError, match=message):
        require_writable(tmp_path / name, NOTE)


def test_a_pipe_is_written_to_and_stays(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    require_writable(pipe, NOTE)
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read_text)
        write(pipe)
        assert (received.result(10), pipe.is_fifo()) == ("note 2", True)


def test_redirected_standard_output_keeps_all_that_is_printed(tmp_path):
    program = (
        "from topspark.files import replacing\n"
        "print(1)\n"
        "with replacing('/dev/stdout', None) as scratch: scratch.write_text('2\\n')\n"
        "print(3)"
    )
    with (tmp_path / "log").open("w") as log:
        subprocess.run([sys.executable, "-c", program], stdout=log, check=True)
    assert (tmp_path / "log").read_text().split() == ["1", "2", "3"]
