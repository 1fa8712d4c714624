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


def loaded(document, reliable=True, **references):
    seconds = {k: {"samples": 9, "median": v, "spread": 0} for k, v in references.items()}
    (run,) = document["runs"]
    return document | {"runs": [run | {"load": {"reference": seconds, "reliable": reliable}}]}


def counts(instructions=18_000, in_stage=900, barriers=0):
    stage = {"warp_instructions": in_stage, "critical_path": 5, "barriers": 0, "global_bytes": 9.5}
    total = stage | {"warp_instructions": instructions, "launches": 1, "barriers": barriers}
    about = {"variant": "warp", "job": "infer", "neurons": 400}
    return {"counts": [about | total | {"stages": {"encode": stage}}], "workload": {"seed": 0}}


BEFORE = profile({"begin": 1e-6, "step": 1e-5, "end": 2e-6, "gone": 1e-6})
TEXT = json.dumps(BEFORE, indent=2)


@pytest.fixture
def compare(cli, tmp_path):
    def run(after, *options, before=BEFORE):
        (tmp_path / "a.json").write_text(json.dumps(before))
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


@pytest.mark.parametrize(
    ("load", "verdicts"),
    [
        ({"cpu": 1.0, "gpu": 1.0}, ["faster", "within noise"]),
        ({"cpu": 1.0, "gpu": 0.73}, ["unreliable", "unreliable"]),
        ({"cpu": 1.3, "gpu": 1.0}, ["faster", "unreliable"]),
        ({"cpu": 1.0, "gpu": 0.95}, ["within noise", "within noise"]),
        ({"cpu": 1.0, "gpu": 1.0, "reliable": False}, ["unreliable", "unreliable"]),
    ],
)
def test_a_change_of_load_is_no_verdict_on_the_code(compare, load, verdicts):
    before = loaded(profile({"step": 1.08e-5}), cpu=1.0, gpu=1.0)
    printed = compare(loaded(profile({"step": 1e-5}), **load), "--json", before=before).json
    assert [kernel["verdict"] for kernel in printed["kernels"]] == verdicts
    assert ("no verdict" in " ".join(printed["warnings"])) == ("unreliable" in verdicts)


@pytest.mark.parametrize(
    ("after", "options", "status", "line"),
    [
        (counts(), (), 0, "total warp_instructions 18,000 18,000 +0.0% equal"),
        (counts(18_001), (), 1, "total warp_instructions 18,000 18,001 +0.0% higher"),
        (counts(18_900), ("--tolerance", 0.06), 0, "+5.0% within tolerance"),
        (counts(9000), (), 0, "-50.0% lower"),
        (counts(in_stage=990), (), 1, "encode warp_instructions 900 990 +10.0% higher"),
        (counts(barriers=1), ("--tolerance", 1), 1, "total barriers 0 1 - higher"),
    ],
)
def test_counts_are_exact_so_any_increase_is_a_regression(compare, after, options, status, line):
    outcome = compare(after, "--fail-on-regression", *options, before=counts())
    assert (outcome.status, line in " ".join(outcome.out.split())) == (status, True)


def test_counts_of_other_settings_are_pointed_out(compare):
    printed = compare(counts() | {"workload": {"seed": 1}}, "--json", before=counts()).json
    assert printed["warnings"] == ["seed differs: 0 in A, 1 in B."]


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
        (counts(), "two of a kind"),
        (counts("many"), "damaged"),
        (counts(-1), "damaged"),
    ],
    ids=lambda value: value if type(value) is str else "",
)
def test_a_file_that_cannot_be_compared_says_why(compare, after, cause):
    status, out, err = compare(after)
    assert (status, out, cause in err, len(err.splitlines())) == (2, "", True, 1)
