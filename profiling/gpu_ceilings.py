"""How fast CuPy's current GPU can read and add, found by kernels that do nothing else."""

from collections.abc import Callable

import numpy as np

from .noise import best_rate

_THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 8
# A buffer up to this size is read through L1, and a larger one past it.
_L1_BYTES = 32 * 1024

SOURCE = r"""
// Every thread makes 16 loads of 16 bytes a pass. The grid walks round the buffer.
#define READER(name, cache)                                                                   \
extern "C" __global__ void name(const uint4* words, unsigned mask, unsigned passes,           \
                                unsigned* out) {                                              \
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x, total = 0;                           \
    const unsigned stride = (gridDim.x | 1) * blockDim.x;                                     \
    for (unsigned pass = 0; pass < passes; ++pass) {                                          \
        _Pragma("unroll") for (int k = 0; k < 16; ++k, at += stride) {                        \
            unsigned a, b, c, d;                                                              \
            asm volatile("ld.global." cache ".v4.u32 {%0, %1, %2, %3}, [%4];"                 \
                         : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "l"(words + (at & mask)));    \
            total += a ^ b ^ c ^ d;                                                           \
        }                                                                                     \
    }                                                                                         \
    if (total == 1) *out = total;                                                             \
}
READER(read_through_l1, "ca")
READER(read_past_l1, "cg")

// 64 operations a pass, in two chains. Adds alone would fold into a multiplication.
extern "C" __global__ void mix(unsigned passes, unsigned* out) {
    unsigned a = threadIdx.x, b = passes, c = blockIdx.x, d = a + 1;
    for (unsigned pass = 0; pass < passes; ++pass) {
        _Pragma("unroll") for (int k = 0; k < 16; ++k) { a += b; b ^= a; c += d; d ^= c; }
    }
    if (b + d == 1) *out = a + c;
}
"""


def read_bandwidth(working_set_bytes: int) -> float:
    """Bytes a second from a buffer of this size, rounded down to a power of two."""
    import cupy

    words = 1 << (max(working_set_bytes // 16, _THREADS).bit_length() - 1)
    name = "read_through_l1" if working_set_bytes <= _L1_BYTES else "read_past_l1"
    buffer = cupy.zeros(4 * words, np.uint32)
    return 16 * 16 * _threads() * best_rate(_loop(name, buffer, np.uint32(words - 1)))


def integer_rate() -> float:
    """16-bit operations a second, at two to each 32-bit instruction."""
    return 2 * 64 * _threads() * best_rate(integer_loop())


def integer_loop() -> Callable[[int], None]:
    return _loop("mix")


def _threads() -> int:
    import cupy

    multiprocessors = cupy.cuda.Device().attributes["MultiProcessorCount"]
    return multiprocessors * _BLOCKS_PER_MULTIPROCESSOR * _THREADS


def _loop(name: str, *arguments: object) -> Callable[[int], None]:
    import cupy

    kernel, out = cupy.RawKernel(SOURCE, name), cupy.zeros(1, np.uint32)
    blocks = _threads() // _THREADS

    def run(passes: int) -> None:
        kernel((blocks,), (_THREADS,), (*arguments, np.uint32(passes), out))
        cupy.cuda.get_current_stream().synchronize()

    return run
