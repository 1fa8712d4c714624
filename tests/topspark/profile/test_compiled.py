from functools import cache

import numpy as np
import pytest

from topspark import Compute, Model, preset_parameters, train
from topspark.names import VARIANTS

pytest.importorskip("numba_cuda")

# Each form takes seconds to compile for each card. So every one is checked for the card that the
# other tests emulate, and those with the fewest registers to spare for the other cards too.
EMULATED, OTHERS = "sm_90", ("sm_75", "sm_80", "sm_100", "sm_120")
FAULTS = ("f64_instructions", "inexact_instructions", "local_bytes", "spill_bytes")
PERSISTENT = ("train_persistent", "infer_persistent")
WARP = ("train_ahead", "train_warp", "infer_warp")


def faults(rows):
    return [(row["name"], row["arch"], k, row[k]) for row in rows for k in FAULTS if row[k]]


def clean(variant, names, architectures, *size):
    from topspark.profile.compiled import compile_kernels

    compiled = compile_kernels([variant], names, architectures, *size)
    rows = [kernel.to_json() for kernel in compiled]
    assert faults(rows) == []
    assert all(row["shared_bytes"] <= 48 * 1024 and row["occupancy"] > 0 for row in rows)
    assert {row["name"] for row in rows} >= set(names)
    return {kernel.launch.kernel for kernel in compiled}


def test_every_kernel_of_every_variant_is_clean(cli):
    rows = cli("kernels", "--arch", EMULATED, "--json").json["kernels"]
    assert faults(rows) == []
    found = {(row["variant"], row["name"].partition("_")[0]) for row in rows}
    assert found >= {(v, kind) for v in VARIANTS for kind in ("quantise", "train", "infer")}
    assert all(row["registers"] > 0 and 0 < row["occupancy"] <= 1 for row in rows)


@pytest.mark.parametrize("variant", ["unfused", "fused", "persistent"])
def test_the_lower_rungs_are_clean_on_the_oldest_card(variant):
    assert len(clean(variant, (), OTHERS[:1])) >= 3


# The largest network's weights take 17 GB, so a smaller one with the same kernels stands in.
@pytest.mark.parametrize(
    ("size", "stand_in"), [((6400, 784), (6400, 784)), ((65_536, 65_536), (8200, 12_300))]
)
def test_the_persistent_kernels_are_clean_at_large_sizes(size, stand_in):
    from topspark.kernels.cuda.persistent import persistent_kernel, placement
    from topspark.kernels.formulas import learning_rule

    assert clean("persistent", PERSISTENT, [EMULATED], *stand_in) == {
        persistent_kernel(learning, placement(learning, *size), learning_rule())
        for learning in (True, False)
    }


def test_every_form_of_the_warp_kernels_is_clean():
    sizes = [(100, 13), (400, 784), (6400, 784), (8192, 13)]
    forms = set.union(*(clean("warp", WARP, [EMULATED], *size) for size in sizes))
    assert {(kernel.__name__, kernel.form[0]) for kernel in forms} == {
        ("train_warp", 4),
        *((name, owned) for name in WARP for owned in (8, 16)),
    }


@pytest.mark.parametrize("arch", OTHERS)
def test_the_tightest_warp_kernels_are_clean_on_every_card(arch):
    assert len(clean("warp", WARP, [arch], 6400)) == 3


@pytest.mark.parametrize(
    ("neurons", "job", "count", "target"),
    [
        (400, "infer", "warp_instructions", 18_000),
        (400, "train", "critical_path", 5_000),
        (400, "train many", "warp_instructions", 40_000),
        (6400, "infer", "warp_instructions", 180_000),
        (6400, "train", "critical_path", 8_000),
    ],
)
def test_the_warp_kernels_keep_to_their_targets(
    sample, briefly_trained, neurons, job, count, target
):
    from topspark.profile.counts import count_kernels

    images = sample.test.spread(16).images
    (counted,) = count_kernels(briefly_trained(neurons), images, ["warp"], [job])
    assert target / 3 < getattr(counted, count) <= target
    assert counted.launches <= 1


@pytest.fixture(scope="module")
def briefly_trained(sample):
    @cache
    def model(neurons):
        parameters = preset_parameters(sample, "paper", neurons=neurons, presentations=20_000)
        untrained = Model.untrained(sample, parameters)
        return train(untrained, sample, Compute("cpu"), label_size=500, test_size=10)[0]

    return model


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
    one = ("kernels", "--kernel", "quantise", "--variant", "fused", "--arch", "sm_75")
    assert ".target sm_75" in cli(*one, "--ptx").out
    assert 'synapses.py", line' in cli(*one, "--sass").out
    assert "quantise fused sm_75 128" in " ".join(cli(*one).out.split())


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
