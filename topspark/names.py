"""The names that options choose from. Kept apart, so that `--help` imports nothing heavy."""

BACKENDS = ("auto", "cpu", "cuda", "emulator", "torch")
# Those that run the CUDA kernels, and so take a variant.
CUDA_BACKENDS = ("cuda", "emulator")
# The CUDA ladder, from the bottom rung to the default.
VARIANTS = ("unfused", "fused", "graph", "persistent", "warp")
PRESETS = ("paper", "tuned", "local")
CODINGS = ("auto", "shared", "ranges", "curves", "spikes")
INVERSIONS = ("auto", "never", "always")
