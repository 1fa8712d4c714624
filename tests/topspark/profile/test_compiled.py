import numpy as np
import pytest

from topspark.names import VARIANTS

pytest.importorskip("numba_cuda")

ARCHITECTURES = ("sm_75", "sm_80", "sm_90")
FAULTS = ("f64_instructions", "inexact_instructions", "local_bytes", "spill_bytes")
PERSISTENT = ("train_persistent", "infer_persistent")
EVERY_ARCH = [word for arch in ARCHITECTURES for word in ("--arch", arch)]


def faults(rows):
    return [(row["name"], row["arch"], k, row[k]) for row in rows for k in FAULTS if row[k]]


def test_every_kernel_of_every_variant_is_clean(cli):
    rows = cli("kernels", *EVERY_ARCH, "--json").json["kernels"]
    assert faults(rows) == []
    found = {(row["variant"], row["arch"], row["name"].partition("_")[0]) for row in rows}
    kinds = ("quantise", "train", "infer")
    assert found == {(v, a, k) for v in VARIANTS for a in ARCHITECTURES for k in kinds}
    assert all(row["registers"] > 0 and 0 < row["occupancy"] <= 1 for row in rows)


# The largest network's weights take 17 GB, so a smaller one with the same kernels stands in.
@pytest.mark.parametrize(
    ("size", "stand_in"), [((6400, 784), (6400, 784)), ((65_536, 65_536), (8200, 12_300))]
)
def test_the_persistent_kernels_are_clean_at_large_sizes(size, stand_in):
    from topspark.kernels.cuda.persistent import persistent_kernel, placement
    from topspark.profile.compiled import compile_kernels

    compiled = compile_kernels(["persistent"], PERSISTENT, ARCHITECTURES, *stand_in)
    wanted = {persistent_kernel(learning, placement(learning, *size)) for learning in (True, False)}
    assert {kernel.launch.kernel for kernel in compiled} == wanted
    rows = [kernel.to_json() for kernel in compiled]
    assert (len(rows), faults(rows)) == (6, [])
    assert all(row["shared_bytes"] <= 48 * 1024 for row in rows)


def test_a_careless_numba_kernel_shows_its_faults():
    from topspark.backends.launch import Launch
    from topspark.backends.offline import compile_ptx
    from topspark.kernels.cuda.compiler import cuda
    from topspark.profiling.resources import assemble

    @cuda.jit(launch_bounds=32)
    def careless(x, n):
        scratch = cuda.local.array(64, np.float32)
        for i in range(n):
            scratch[i] = x[i] * x[i + 1] + x[i + 2]
        x[0] = scratch[n // 2] * 0.9

    launch = Launch(careless, (1, 1), 32, (np.zeros(9, np.float32), np.int32(4)))
    resources, _ = assemble(compile_ptx(launch, (9, 0)), "sm_90")
    assert resources.f64_instructions > 0
    assert resources.inexact_instructions > 0
    assert resources.local_bytes == 256


def test_listings_and_the_table(cli):
    one = ("kernels", "--kernel", "quantise", "--variant", "fused", "--arch", "sm_86")
    assert ".target sm_86" in cli(*one, "--ptx").out
    assert 'learning.py", line' in cli(*one, "--sass").out
    assert "quantise fused sm_86 128" in " ".join(cli(*one).out.split())


@pytest.mark.parametrize(
    ("option", "value", "hint"), [("--arch", "90", "sm_90"), ("--kernel", "step", "train_step")]
)
def test_an_unknown_name_lists_the_known(cli, option, value, hint):
    status, _, err = cli("kernels", option, value)
    assert (status, hint in err) == (2, True)


@pytest.mark.gpu
def test_the_driver_agrees_with_the_offline_figures():
    from topspark.profile.compiled import card_architecture, compile_kernels
    from topspark.profiling.resources import occupancy

    for kernel in compile_kernels(["persistent"], PERSISTENT, [card_architecture()]):
        row = kernel.to_json()
        real = row["launched"]
        assert real["local_bytes"] == 0
        sizes = (row["threads_per_block"], real["registers"], real["shared_bytes"])
        assert real["occupancy"] == occupancy(row["arch"], *sizes)
