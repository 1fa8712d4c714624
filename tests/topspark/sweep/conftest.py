import pytest

TINY = (
    *("--neurons", 20, "--presentations", 400, "--backend", "cpu"),
    *("--label-size", 200, "--validation-size", 100, "--test-size", 100),
)


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("topspark.sweep.timing.WINDOW_SECONDS", 0)


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing takes longer than a tiny sweep does."""
    monkeypatch.setattr("topspark.sweep.report._grid_figures", lambda settings: {})


@pytest.fixture
def sweep(cli, tmp_path):
    """A tiny sweep into `tmp_path / "sweep"`. Later options win."""
    return lambda *more: cli("sweep", "--out", tmp_path / "sweep", "--json", *TINY, *more)
