"""Every barrier in the kernels' source is needed: without it, the emulator finds a fault."""

import re
from pathlib import Path

import numpy as np
import pytest
from cases import make_case

from topspark.errors import KernelFault
from topspark.names import VARIANTS
from topspark.verification import observe

pytest.importorskip("numba_cuda")
from topspark.backends.cuda import CudaBackend
from topspark.backends.emulated import Emulator
from topspark.emulator.operations import Op
from topspark.kernels import cuda

BARRIERS = [
    (str(file), number)
    for file in sorted(Path(cuda.__file__).parent.rglob("*.py"))
    for number, line in enumerate(file.read_text().splitlines(), 1)
    if re.search(r"cuda\.sync(threads|warp)\(", line)
]
CASES = [
    make_case(141, 40, 4, timesteps=6, theta_plus=2, v_threshold=-62, inhibition=0.5),
    make_case(141, 40, 3, timesteps=34, theta_plus=2, inhibition=0.1),
]


class Without(Emulator):
    def __init__(self, line):
        super().__init__()
        self.line = line

    def starter(self, launch):
        start, program = super().starter(launch), self.program(launch)
        ops = program.code["op"]
        barriers = [
            k for k in np.isin(ops, (Op.BARRIER, Op.WARP_BARRIER)).nonzero()[0]
            if program.listing.statements[k].lines[0] == self.line
        ]  # fmt: skip
        original = ops[barriers]

        def start_without(*leading):
            program.code["op"][barriers] = Op.PREFETCH  # Which does nothing.
            try:
                start(*leading)
            finally:
                program.code["op"][barriers] = original

        return start_without


def run(device, variants):
    for variant in variants:
        for case in CASES:
            backend = CudaBackend(variant, 1, device)
            backend.tuning = backend.tuning._replace(threads=64)
            # Recording brings barriers of its own, which could cover for a missing one.
            backend.load(case.networks).train(case.images, np.arange(len(case.images))[None], 0)
            observe(backend, case)


def test_the_kernels_have_no_fault_with_all_their_barriers():
    run(device := Without(None), VARIANTS)
    assert device.launches.total() > len(BARRIERS) > 10


@pytest.mark.parametrize("line", BARRIERS, ids=lambda line: f"{Path(line[0]).name}:{line[1]}")
def test_a_missing_barrier_is_found(line):
    variants = ["warp"] if Path(line[0]).parent.name == "warp" else ["persistent", "unfused"]
    with pytest.raises(KernelFault):
        run(Without(line), variants)
