"""Holds a CUDA stream still while the host queues work behind it."""

import numpy as np

# The kernel gives up by itself, so a host that waits for the stream cannot hang on the gate.
TIMEOUT_SECONDS = 0.1
_TIMEOUTS_TO_GIVE_UP = 3
_OPEN, _TIMED_OUT = 0, 1

SOURCE = r"""
__device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

extern "C" __global__ void gate(volatile int* flags, unsigned long long timeout) {
    const unsigned long long start = nanoseconds();
    while (!flags[0]) {
        if (nanoseconds() - start > timeout) {
            flags[1] = 1;
            return;
        }
    }
}
"""


class StreamGate:
    """Call `close`, queue work, call `open`, wait for the stream, and then ask `held`."""

    def __init__(self) -> None:
        import cupy

        self._kernel = cupy.RawKernel(SOURCE, "gate")
        self._kernel.compile()
        # Pinned memory has the same address on the device, which sees the host's writes at once.
        self._memory = cupy.cuda.alloc_pinned_memory(8)
        self._flags = np.frombuffer(self._memory, np.int32, 2)
        self._timeouts_in_a_row = 0

    def close(self) -> None:
        # Where launches block (CUDA_LAUNCH_BLOCKING, Nsight Compute), every one would time out.
        if self._timeouts_in_a_row < _TIMEOUTS_TO_GIVE_UP:
            self._flags[:] = 0
            arguments = (np.uint64(self._memory.ptr), np.uint64(TIMEOUT_SECONDS * 1e9))
            self._kernel((1,), (1,), arguments)

    def open(self) -> None:
        self._flags[_OPEN] = 1

    def held(self) -> bool:
        """Whether the stream stood still until `open`."""
        held = not self._flags[_TIMED_OUT]
        self._timeouts_in_a_row = 0 if held else self._timeouts_in_a_row + 1
        return held
