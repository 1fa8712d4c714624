"""One kernel, ready to be launched on an emulated card."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from topspark.emulator import memory, warps
from topspark.emulator.arrays import Allocation, Memory
from topspark.emulator.decoding import SPECIAL, Decoder
from topspark.emulator.ptx import SourceLine, parse
from topspark.emulator.warps import WARP, Machine
from topspark.errors import KernelFault

COUNTS = ("warp_instructions", "critical_path", "barriers", "global_bytes")

_SHARED_BYTES, _MOST_ROWS = 48 * 1024, 65_535
_FAULTS = {
    memory.OUT_OF_BOUNDS: "An access out of bounds",
    memory.MISALIGNED: "A misaligned access",
    memory.UNINITIALISED: "A read of memory that nothing has written",
    memory.RACE: "A race",
    warps.UNEVEN_BARRIER: "A barrier that not all threads of the block reach",
    warps.UNEVEN_WARP: "A warp operation that not all of its lanes reach",
    warps.DIVISION_BY_ZERO: "An integer division by zero",
    warps.ENDLESS: "A loop that does not end",
}


class Program:
    """`stage_of` names the stage that a statement counts toward, given its source lines."""

    most_branches = 2**28  # By one warp between two barriers.

    def __init__(
        self,
        ptx: str,
        name: str = "the kernel",
        stage_of: Callable[[Sequence[SourceLine]], str] = lambda lines: "all",
    ) -> None:
        self.name, self.listing = name, parse(ptx)
        if sum(size for _, size in self.listing.shared.values()) > _SHARED_BYTES:
            raise KernelFault(f"{name} declares more than 48 KB of shared memory.")
        # Each begins at its stated alignment and no better.
        self._shared = {
            symbol: Allocation((k << memory.SHARED_SHIFT) + align, size, 1, initialised=False)
            for k, (symbol, (align, size)) in enumerate(self.listing.shared.items(), 1)
        }
        self._decoded = Decoder(self.listing, {s: a.start for s, a in self._shared.items()})
        self.code = self._decoded.rows
        stages = [stage_of(statement.lines) for statement in self.listing.statements]
        self._stages = list(dict.fromkeys(stages))
        self.code["stage"] = [self._stages.index(stage) for stage in stages]
        self._registers = np.zeros((0, 0, WARP), np.int64)
        self._one_at_a_time = threading.Lock()  # Cards share a program, and so its registers.
        self.parameter_bytes = [int(kind[1:]) // 8 for kind in self.listing.parameters.values()]

    def launch(
        self, card: Memory, grid: tuple[int, int], threads: int, parameters: Sequence[bytes]
    ) -> dict[str, list[int]]:
        """Return each stage's COUNTS, or raise KernelFault. Parameters are as a driver's."""
        if list(map(len, parameters)) != self.parameter_bytes:
            raise KernelFault(f"The parameters given to {self.name} are not those it declares.")
        if not (0 < threads <= self.listing.most_threads and grid[0] and 0 < grid[1] <= _MOST_ROWS):
            raise KernelFault(f"{self.name} cannot be launched as {grid} blocks of {threads}.")
        with self._one_at_a_time:
            return self._run(card, grid, threads, parameters)

    def _run(
        self, card: Memory, grid: tuple[int, int], threads: int, parameters: Sequence[bytes]
    ) -> dict[str, list[int]]:
        card.table[: memory.SHARED_ROWS] = 0
        for row, allocation in enumerate(self._shared.values(), 1):
            card.table[row] = allocation.row()
        registers, stages = self._registers_for(threads), len(self._stages)
        shapes = [threads, threads, (2, WARP), (len(registers), stages), (2, stages), (stages, 4)]
        scratch = [np.zeros(shape, np.int64) for shape in (*shapes, warps.REPORT_ENTRIES)]
        machine = Machine(self.code, card.table, card.clock, registers, *scratch)
        words = np.frombuffer(b"".join(p.ljust(8, b"\0") for p in parameters), np.int64).copy()
        if not warps.run_grid(machine, *grid, words, self.most_branches):
            raise KernelFault(self._described(machine.report.tolist(), grid))
        return dict(zip(self._stages, machine.totals.tolist(), strict=True))

    def _registers_for(self, threads: int) -> np.ndarray:
        count = -(-threads // WARP)
        if len(self._registers) != count:
            # A register that is read before it is written holds anything.
            shape = (count, len(self._decoded.registers), WARP)
            self._registers = np.random.default_rng(0).integers(-(2**63), 2**63, shape)
            for register, value in self._decoded.constants.items():
                self._registers[:, register] = value
            self._registers[:, SPECIAL.index("%tid.x")] = np.arange(count * WARP).reshape(-1, WARP)
            self._registers[:, SPECIAL.index("%laneid")] = np.arange(WARP)
        self._registers[:, SPECIAL.index("%ntid.x")] = threads
        return self._registers

    def _described(self, report: list[int], grid: tuple[int, int]) -> str:
        fault, pc, thread, block, other = report
        statements = self.listing.statements
        who = f"thread {thread} of block {divmod(block, grid[0])[::-1]}"
        text = f"{_FAULTS[fault]} in {self.name}, {who}, at {statements[pc].place()}"
        return (
            f"{text}, against {statements[other].place()}." if fault == memory.RACE else f"{text}."
        )
