import json

import pytest


def profile(times, run="cuda fused", **workload):
    def summary(median):
        return {"samples": 20, "median": median, "spread": 0.01}

    kernels = [{"name": name, "per_image": summary(median)} for name, median in times.items()]
    measured = {"kernels": kernels, "wall_per_image": summary(1e-3), "images": 9, "threads": None}
    return {
        "format": "topspark-profile",
        "schema_version": 1,
        "hardware": {"cpu": "a", "gpu": "b"},
        "workload": {"mode": "infer", "neurons": 400} | workload,
        "runs": [{"name": run, **measured}],
    }


BEFORE = profile({"begin": 1e-6, "step": 1e-5, "end": 2e-6, "gone": 1e-6})
TEXT = json.dumps(BEFORE, indent=2)


@pytest.fixture
def compare(cli, tmp_path):
    def run(after, *options):
        (tmp_path / "a.json").write_text(TEXT)
        (tmp_path / "b").write_bytes(after if type(after) is bytes else json.dumps(after).encode())
        return cli("compare", tmp_path / "a.json", tmp_path / "b", *options)

    return run


def test_each_kernel_gets_a_verdict_and_a_regression_can_fail_a_job(compare):
    after = profile({"begin": 0.5e-6, "step": 1.2e-5, "end": 2.02e-6, "[new]": 1e-6})
    kernels = compare(after, "--json").json["kernels"]
    assert {k["kernel"]: k["verdict"] for k in kernels} == {
        "begin": "faster",
        "step": "slower",
        "end": "within noise",
        "gone": "only in A",
        "(wall time)": "within noise",
        "[new]": "only in B",
    }
    status, out, _ = compare(after, "--fail-on-regression")
    assert status == 1
    assert "step 10 us 12 us +20.0% 1.4% slower" in " ".join(out.split())
    assert compare(after, "--fail-on-regression", "--tolerance", 0.25).status == 0


def test_two_single_runs_pair_up_and_other_settings_are_pointed_out(compare):
    printed = compare(profile({"step": 1e-6}, "cuda graph", neurons=100), "--json").json
    assert printed["kernels"][1]["run"] == "cuda fused to cuda graph"
    assert printed["kernels"][1]["change"] == pytest.approx(-0.9)
    assert printed["warnings"] == ["neurons differs: 400 in A, 100 in B."]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_on_windows_reads_the_same(compare, encoding):
    kernels = compare(TEXT.replace("\n", "\r\n").encode(encoding), "--json").json["kernels"]
    assert [k["change"] for k in kernels] == [0] * 5


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        (b"", "not a profile"),
        (TEXT[:200].encode(), "cut short"),
        (b"\x89PNG\r\n", "not a profile"),
        (b"[" * 100_000, "not a profile"),
        ([1], "not a TopSpark profile"),
        ({"traceEvents": []}, "not a TopSpark profile"),
        (BEFORE | {"schema_version": 2}, "schema version 2"),
        (BEFORE | {"runs": [{}]}, "lacks 'wall_per_image'"),
        (BEFORE | {"runs": 3}, "damaged"),
        (profile({"step": float("nan")}), "damaged"),
        (profile({"step": 0}), "damaged"),
        (profile({"step": 1e-5}, mode="train"), "same --mode"),
    ],
    ids=lambda value: value if type(value) is str else "",
)
def test_a_file_that_cannot_be_compared_says_why(compare, after, cause):
    status, out, err = compare(after)
    assert (status, out, cause in err, len(err.splitlines())) == (2, "", True, 1)
