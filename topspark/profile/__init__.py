"""`topspark profile`, `kernels` and `compare`: the instruments, applied to our back ends."""
