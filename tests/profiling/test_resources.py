import re

import numpy as np
import pytest

from topspark.profiling import cpu_ceilings, gate, gpu_ceilings
from topspark.profiling.resources import ToolError, assemble, disassemble, occupancy


@pytest.fixture
def ptx_of():
    pytest.importorskip("numba_cuda")
    from cuda.bindings import nvrtc

    def compile_source(source, *options):
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"k.cu", 0, [], [])
        options = [b"-arch=compute_75", *options]
        assert nvrtc.nvrtcCompileProgram(program, len(options), options) == (0,)
        ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
        nvrtc.nvrtcGetPTX(program, ptx)
        return ptx.decode().rstrip("\0")

    return compile_source


def kernel(body, bounds=""):
    return f'extern "C" __global__ void {bounds} k(float* x, int n) {{ {body} }}'


FAULTS = {
    "f64_instructions": kernel("x[0] = x[1] * 0.9;"),
    "inexact_instructions": kernel("x[0] = x[1] * x[2] + x[3];"),
    "local_bytes": kernel("float a[64]; for (int i = 0; i < n; ++i) a[i] = x[i]; x[0] = a[n / 2];"),
    "spill_bytes": kernel(
        """volatile float* v = x; float a[99];
        _Pragma("unroll") for (int i = 0; i < 99; ++i) a[i] = v[i];
        _Pragma("unroll") for (int i = 0; i < 99; ++i) v[i] = a[98 - i];""",
        "__launch_bounds__(1024, 1)",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_detected(ptx_of, fault):
    assert getattr(assemble(ptx_of(FAULTS[fault]), "sm_80")[0], fault) > 0


@pytest.mark.parametrize(
    ("body", "options"), [("x[0] = __expf(x[1]);", []), ("x[0] = x[1] + x[2];", [b"-ftz=true"])]
)
def test_approximate_and_flushing_instructions_are_inexact(ptx_of, body, options):
    assert assemble(ptx_of(kernel(body), *options), "sm_80")[0].inexact_instructions == 1


def test_a_clean_kernel_has_no_fault_and_its_own_shared_memory(ptx_of):
    body = "__shared__ float s[100]; s[n] = x[0]; __syncthreads(); x[1] = __fmul_rn(s[1], s[2]);"
    resources, cubin = assemble(ptx_of(kernel(body)), "sm_80")
    assert [getattr(resources, fault) for fault in FAULTS] == [0, 0, 0, 0]
    assert resources.shared_bytes == 400
    assert "FMUL" in disassemble(cubin)
    with pytest.raises(ToolError, match="ptxas failed"):
        assemble("not PTX", "sm_80")


@pytest.mark.parametrize(
    ("arch", "threads", "registers", "shared", "warps"),
    [
        ("sm_90", 256, 32, 0, 64 / 64),
        ("sm_90", 256, 33, 0, 48 / 64),  # 1,280 registers a warp: 12 warps to a bank.
        ("sm_90", 32, 16, 0, 32 / 64),  # 32 blocks at most.
        ("sm_80", 128, 32, 41 * 1024, 12 / 64),  # The driver's kilobyte keeps out a fourth block.
        ("sm_75", 128, 32, 32 * 1024, 8 / 32),
    ],
)
def test_occupancy_follows_the_tightest_limit(arch, threads, registers, shared, warps):
    assert occupancy(arch, threads, registers, shared) == warps


def test_the_instruments_own_kernels_compile_and_keep_their_work(ptx_of):
    assert "GLOBALTIMER" in disassemble(assemble(ptx_of(gate.SOURCE), "sm_90")[1]).upper()
    ptx = ptx_of(gpu_ceilings.SOURCE)
    for cache in ("ca", "cg"):
        loads = len(re.findall(rf"ld\.global\.{cache}\.v4", ptx))
        assert loads >= 16
        assert loads % 16 == 0


def test_the_cpu_reader_reads_every_word_on_every_pass():
    # The last word takes each pass's total: 10, then 10 + 6 + 10.
    assert cpu_ceilings.read_words(np.array([1, 2, 3, 4], np.uint64), 2) == 26


@pytest.mark.gpu
def test_real_ceilings_fall_with_distance():
    assert gpu_ceilings.read_bandwidth(2**14) > gpu_ceilings.read_bandwidth(2**29) > 0
    assert gpu_ceilings.integer_rate() > 0
