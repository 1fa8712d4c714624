"""Numba CUDA kernels. docs/kernels.md explains the design and why it is free of races."""

import numpy as np

# numba-cuda 0.30 still refers to this alias, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)
