"""Spiking networks that learn by STDP, on Numba CPU and CUDA kernels."""

from pathlib import Path

__version__ = "0.1.0"

# In a checkout, `kernels/` and `profiling/` lie beside this folder and not inside it.
if not (Path(__file__).parent / "kernels").is_dir():
    __path__.append(str(Path(__file__).parent.parent))
