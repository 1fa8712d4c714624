import inspect
import re
from pathlib import Path

import matplotlib
import pytest

import topspark

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    ("page", "written"),
    [("python.md", {"model.safetensors", "model.nir"}), ("experiments.md", {"learned.png"})],
)
def test_a_page_s_python_runs(tmp_path, monkeypatch, page, written):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    for block in blocks:
        exec(block, {})
    assert {path.name for path in tmp_path.iterdir()} == written


@pytest.mark.parametrize("name", topspark.__all__)
def test_the_reference_has_every_public_name_with_its_arguments(name):
    first_cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    entry = re.search(rf"`{name}(\((.*?)\))?`", " ".join(first_cells))
    assert entry, f"docs/api.md lacks {name}"
    if entry[1] or inspect.isfunction(getattr(topspark, name)):
        own = inspect.signature(getattr(topspark, name)).parameters.values()
        names = [p.name for p in own if p.kind != p.VAR_KEYWORD and p.name != "progress"]
        assert [word for word in (entry[2] or "").split(", ") if word[:1] != "*"] == names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
