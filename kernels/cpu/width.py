"""How wide vectors are, for the CPU that Numba compiles for."""

from numba import config
from numba.core.codegen import get_host_cpu_features

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
AVX512 = "+avx512bw" in _FEATURES.split(",")
# 32-bit values in a vector. Where registers are narrower, LLVM splits each vector.
LANES = 16 if AVX512 else 8
