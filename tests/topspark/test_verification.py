import pytest

from topspark.backends import availability
from topspark.names import VARIANTS

SMALL = ("verify", "--neurons", 13, "--presentations", 2, "--preset", "paper", "--rule", "stdp1")


def test_one_changed_bit_is_noticed(cli, monkeypatch):
    assert cli(*SMALL, "--backend", "torch", "--json").json["identical"]
    monkeypatch.setattr("topspark.backends.reference.decay_thetas", lambda p, thetas: thetas)
    outcome = cli(*SMALL, "--backend", "torch")
    assert (outcome.status, "thetas" in outcome.out) == (1, True)
    assert outcome.out.endswith("The CUDA kernels were NOT checked.\n")


def test_every_variant_is_checked_on_real_images_for_both_rules_and_all_presets(cli):
    pytest.importorskip("numba_cuda")
    checks = cli("verify", "--presentations", 2, "--json").json["checks"]
    where = "emulator" if availability.why_no_cuda() else "cuda"
    assert {(c["case"], c["variant"]) for c in checks if c["backend"] == where} >= {
        (f"{preset} {rule}", variant)
        for preset in ("paper", "tuned", "local")
        for rule in ("stdp1", "stdp2")
        for variant in VARIANTS
    }
    assert all(check["spikes"] and not check["differences"] for check in checks)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [("sub.f32", "add.f32", "differ"), ("bar.sync \t0;", "", "in train_persistent, thread")],
)
def test_a_broken_cuda_kernel_fails(cli, monkeypatch, right, wrong, message):
    pytest.importorskip("numba_cuda")
    from topspark.backends import emulated

    compile_ptx = emulated.compile_ptx
    monkeypatch.setattr(emulated, "compile_ptx", lambda *a: compile_ptx(*a).replace(right, wrong))
    outcome = cli(*SMALL, "--backend", "emulator", "--variant", "persistent", "--json")
    assert (outcome.status, message in outcome.out) == (1, True)


def test_the_last_line_says_when_cuda_could_not_be_checked(cli, monkeypatch):
    monkeypatch.setattr(availability, "find_spec", lambda name: None)
    outcome = cli(*SMALL)
    assert (outcome.status, "[cuda]" in outcome.err) == (0, True)
    assert outcome.out.splitlines()[-1] == "The CUDA kernels were NOT checked."
