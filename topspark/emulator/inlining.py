"""How the parts of the emulator's kernel are compiled. Python cannot call them."""

from numba import njit

from topspark.kernels.cpu.compiler import OPTIONS

inlined = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
