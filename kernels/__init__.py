"""Each rule of the model, once, and the CPU and CUDA kernels built from them."""
