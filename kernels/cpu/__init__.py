"""Event-driven CPU kernels. They release the GIL, so plain threads run them side by side."""
