import json
from pathlib import Path

import pytest
from doubles.scripted_gpu import script_card

from topspark import Compute, Parameters
from topspark.bench import rates
from topspark.bench.job import Benchmark
from topspark.bench.options import BenchOptions
from topspark.bench.peers import PeerError, require_supported, run_peer
from topspark.bench.rows import Rate, Size, add_speedups, neuron_crossovers
from topspark.profile.work import count_work
from topspark.profile.workload import Workload
from topspark.profiling import Summary

SMALL = ("--neurons", 12, "--timesteps", 5, "--presentations", 100, "--seconds", 0.01)
PEERS = Path(__file__).parents[3] / ".peers"


def row(backend, rate, threads=None, job="infer", neurons=400):
    rival = backend not in ("cpu", "cuda")
    return Rate("mnist", "paper", neurons, 30, job, backend, "v", threads, rate, 0, 4, rival)


def test_ratios_are_to_rivals_on_the_same_hardware_job_and_size():
    ours = [row("cpu", 100, 1), row("cpu", 180, 2), row("cuda", 5000)]
    rivals = [row("brian2", 4, 1), row("bindsnet", 50), row("brian2", 1, 1, "train")]
    add_speedups([*ours, *rivals, row("brian2", 9, 1, neurons=100)])
    expected = [{"brian2 v": 25}, {"1 thread": 1.8}, {"bindsnet v": 100}]
    assert [r.speedups for r in ours] == expected


@pytest.mark.parametrize(
    ("gpu", "expected"), [((1, 20, 20), 400), ((20, 1, 20), 1600), ((20, 20, 1), None)]
)
def test_the_crossover_is_where_the_gpu_stays_ahead_of_the_best_cpu(gpu, expected):
    rows = []
    for n, rate in zip((100, 400, 1600), gpu, strict=True):
        rows += [row("cpu", 10, 2, neurons=n), row("cpu", 0.5, 1, neurons=n)]
        rows.append(row("cuda", rate, neurons=n))
    assert [found["from"] for found in neuron_crossovers(rows)] == [expected]


@pytest.mark.parametrize(("mode", "networks"), [("infer", 1), ("train", 3)])
def test_a_rate_counts_the_images_that_really_ran(trained, sample, monkeypatch, mode, networks):
    backend, shown = Compute("cpu", threads=2).open(), []
    engines, load = [], backend.load
    monkeypatch.setattr(backend, "load", lambda n: engines.append(load(n)) or engines[0])

    def fifty_a_second(work, seconds, windows, most):
        work(50)
        shown.append(engines[0].counted_work()["images"])
        return Summary(windows, 50, 0)

    monkeypatch.setattr(rates, "sustained_rate", fifty_a_second)
    workload = Workload(trained, sample, mode, networks=networks)
    assert [rates.images_per_second(workload, backend, BenchOptions()).median] == shown


def test_latency_is_the_median_call_and_p99_needs_200(trained, sample, monkeypatch):
    def latency(calls):
        monkeypatch.setattr(rates, "repeat_until_steady", lambda *_, **__: [*range(calls), 1e6])
        return rates.latency(Workload(trained, sample, "infer"), Compute("cpu").open(), 1)

    assert (latency(200), latency(10)) == ((100, 198), (5, None))


def test_a_rows_ceiling_is_that_of_its_own_rate(trained, sample, monkeypatch):
    monkeypatch.setattr(rates, "images_per_second", lambda *_: Summary(3, 1000, 0))
    monkeypatch.setattr("topspark.profile.roofline._bandwidth", lambda *_: 1e9)
    options = BenchOptions(backends=["cpu"], threads=[1], peers=["none"], seconds=0.01)
    benchmark, workload = Benchmark(options, print), Workload(trained, sample, "infer")
    benchmark.measure(Size("mnist-sample", "paper", 100, 30), workload)
    work = count_work(workload)
    expected = 1000 * work.cpu_read_share * work.row_bytes / 1e9
    assert [(r.ceiling, r.ceiling_share) for r in benchmark.rows] == [
        ("L1", pytest.approx(expected))
    ]


def fake_peer(folder, name, code):
    python = folder / name / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text(f"#!/bin/sh\n{code}\n")
    python.chmod(0o755)


def test_a_run_beside_one_peer_that_answers_and_one_that_fails(cli, tmp_path):
    answer = {"version": "1", "rates": [9, 10, 11], "spikes_per_image": 2.5, "settings": ""}
    fake_peer(tmp_path, "brian2", f"echo chatter; echo '{json.dumps(answer)}'")
    fake_peer(tmp_path, "bindsnet", "echo 'No module named cv2' >&2; exit 1")
    options = ("--backend", "cpu", "--threads", "1, 2", "--early-exit", "--peers-dir", tmp_path)
    printed = cli("bench", *SMALL, *options, "--json").json
    rows = {(r["job"], r["backend"], r["threads"]): r for r in printed["rows"]}
    assert list(rows) == [
        *(("train", "cpu", 1), ("train", "brian2", 1), ("train many", "cpu", 2)),
        *(("infer", "cpu", 1), ("infer", "cpu", 2), ("infer", "brian2", 1)),
        *(("infer early exit", "cpu", 1), ("infer early exit", "cpu", 2)),
    ]
    ours = rows["infer", "cpu", 1]
    assert ours["speedups"] == {"brian2 cpu": ours["images_per_s"] / 10}
    assert rows["infer early exit", "cpu", 1]["spikes_per_image"] < ours["spikes_per_image"]
    assert printed["notes"][-1].endswith("it failed (No module named cv2).")
    assert f"it is not in {tmp_path / 'genn'}" in printed["notes"][-2]


@pytest.mark.parametrize(
    "settings",
    [
        {"on_post": "w"},
        {"on_pre": "w"},
        {"normalisation": "off"},
        {"weight_bits": 4},
        {"prune": 0.5},
    ],
)
def test_peers_refuse_own_rules_and_coarse_synapses(settings):
    with pytest.raises(PeerError, match=next(iter(settings))):
        require_supported(Parameters(**settings))


def test_a_peer_is_not_given_a_model_that_its_script_does_not_state(cli, tmp_path):
    fake_peer(tmp_path, "brian2", "exit 1")
    options = ("--preset", "tuned", "--backend", "cpu", "--peers", "brian2", "--mode", "infer")
    status, out, err = cli("bench", *SMALL, *options, "--peers-dir", tmp_path)
    assert (status, "mnist-sample, tuned, N=12, T=5" in out) == (0, True)
    assert "only preset paper's" in err


def test_a_scripted_card_gets_every_gpu_column(cli, monkeypatch):
    pytest.importorskip("numba_cuda")
    script_card(monkeypatch)

    def seconds_by_batch(workload, backend, seconds):  # The GPU starts slowly.
        return {n: 10 + n / 10 if backend.device else n for n in (1, 4, 16, 64)}

    monkeypatch.setattr(rates, "seconds_by_batch", seconds_by_batch)
    options = ("--backend", "cpu,cuda", "--variant", "persistent,graph", "--threads", 1)
    printed = cli("bench", *SMALL, *options, "--peers", "none", "--json").json
    rows = [r for r in printed["rows"] if r["backend"] == "cuda"]
    assert [(r["job"], r["variant"], r["networks"]) for r in rows] == [
        *(("train", "persistent", 1), ("train", "graph", 1), ("train many", "persistent", 2)),
        *(("infer", "persistent", 1), ("infer", "graph", 1)),
    ]
    assert all(r["threads"] is None and r["resident_images_per_s"] for r in rows)
    assert [c["measure"] for c in printed["crossovers"]] == ["neurons", "neurons", "images a call"]
    assert printed["crossovers"][-1]["from"] == 16


@pytest.mark.parametrize(
    "options",
    [("--neurons", "4,x"), ("--neurons", "9,70000"), ("--peers", "nest"), ("--seconds", 0)],
)
def test_mistakes_are_found_before_any_work(cli, options):
    status, _, err = cli("bench", *options)
    assert (status, len(err.splitlines())) == (2, 1)


@pytest.mark.parametrize(
    ("peer", "mode"),
    [("genn", "train"), ("genn", "infer"), ("brian2", "infer"), ("bindsnet", "infer")],
)
def test_an_installed_peer_spikes_as_we_do(trained, sample, peer, mode):
    if not (PEERS / peer).exists():
        pytest.skip(f"{peer} is not in .peers")
    workload = Workload(trained, sample, mode)
    found = run_peer(peer, workload, "cpu", BenchOptions(peers_dir=PEERS, seconds=0.2, windows=2))
    assert found["spikes_per_image"] == pytest.approx(count_work(workload).output_spikes, rel=0.15)


@pytest.mark.gpu
def test_the_compiled_reference_spikes_as_we_do_on_a_real_card(trained, sample):
    pytest.importorskip("torch")
    from topspark.bench.compiled_torch import CompiledTorchBackend

    ours, compiled = (
        backend.load([trained.network()]).infer(sample.test.images[:500], None).spikes
        for backend in (Compute("cpu").open(), CompiledTorchBackend(1))
    )
    assert (ours == compiled).mean() > 0.98
