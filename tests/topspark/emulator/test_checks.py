import numpy as np
import pytest
from small_ptx import FRAME_INSTRUCTIONS, ptx_of, run_ptx

from topspark.emulator import Memory, Program
from topspark.errors import KernelFault

WRITE = "st.shared.u32 [%cell], %t;"
READ_FIRST = "ld.shared.u32 %r0, [cells];"
WARP_BARRIER = "bar.warp.sync 0xFFFFFFFF;"


def only(thread, code):
    return f"setp.eq.u32 %p0, %t, {thread}; @%p0 {code}"


@pytest.mark.parametrize(
    ("fault", "body"),
    [
        ("out of bounds", "ld.global.u32 %r0, [%out+8];"),
        ("out of bounds", "ld.global.u32 %r0, [%base+-4];"),
        ("out of bounds", "st.shared.u32 [%cell+4], 0;"),
        ("out of bounds", "ld.shared.u32 %r0, [%out];"),
        ("out of bounds", "mov.u64 %d0, 0; ld.global.u32 %r0, [%d0];"),
        ("misaligned", "ld.global.u32 %r0, [%out+2];"),
        ("misaligned", only(0, "st.shared.u64 [cells], 0;")),
        ("misaligned", only(0, "st.shared.v4.u32 [wide+8], {0, 0, 0, 0};")),
        ("nothing has written", READ_FIRST),
        ("nothing has written", "st.shared.u16 [%cell], 0; ld.shared.u32 %r0, [%cell];"),
        ("nothing has written", "atom.shared.add.u32 %r0, [cells], 1;"),
        ("race", "st.shared.u32 [cells], 0;"),
        ("race", WRITE + READ_FIRST),
        ("race", WRITE + only(1, READ_FIRST)),  # Lanes of one warp need not move together.
        ("race", WRITE + WARP_BARRIER + only(32, READ_FIRST)),
        ("race", WRITE + "bar.sync 0;" + only(63, READ_FIRST) + WRITE),
        ("race", WRITE + "bar.sync 0;" + only(1, READ_FIRST) + only(0, READ_FIRST) + WRITE),
        ("race", WRITE + "bar.sync 0; red.shared.add.u32 [cells], 1;" + only(63, READ_FIRST)),
        ("race", WRITE + WARP_BARRIER + "red.shared.add.u32 [cells], 1;"),
        ("barrier that not all", only(5, "ret;") + "bar.sync 0;"),
        ("barrier that not all", only(5, "bra B;") + "bar.sync 0; ret; B: bar.sync 0;"),
        ("warp operation", only(5, "bra B;") + WARP_BARRIER + "B: bar.sync 0;"),
        ("warp operation", only(5, "ret;") + "shfl.sync.idx.b32 %r0, %t, 5, 31, -1;"),
        ("warp operation", "vote.sync.ballot.b32 %r0, %p0, 0xFFFF;"),
        ("division by zero", "div.u32 %r0, 1, %t;"),
        ("does not end", "AGAIN: bra AGAIN;"),
    ],
)
def test_a_fault_is_found(fault, body):
    with pytest.raises(KernelFault, match=fault):
        run_ptx(body, 64)


def test_blocks_race_whatever_their_barriers_and_share_no_shared_memory():
    with pytest.raises(KernelFault, match=r"race in the kernel, thread 0 of block \(1, 0\)"):
        run_ptx("bar.sync 0; st.global.u32 [%out], 1; bar.sync 0;", blocks=2)
    first_writes = "mov.u32 %r1, %ctaid.x; setp.eq.u32 %p0, %r1, 0; @%p0 " + WRITE
    with pytest.raises(KernelFault, match="nothing has written"):
        run_ptx(first_writes + READ_FIRST, blocks=2)
    assert run_ptx("red.global.add.u32 [%base], 1;", 33, blocks=3)[0][0] == 99


def test_the_host_s_mistakes_are_found_too():
    card, program = Memory(), Program(ptx_of("st.global.u32 [%out], 1;"))
    with pytest.raises(KernelFault, match="not all written"):
        card.empty(2, np.uint32).get()
    freed = card.zeros(2, np.uint32).data.ptr.to_bytes(8, "little")
    with pytest.raises(KernelFault, match="out of bounds"):
        program.launch(card, (1, 1), 1, [freed])
    with pytest.raises(KernelFault, match="not those it declares"):
        program.launch(card, (1, 1), 1, [freed[:4]])
    with pytest.raises(KernelFault, match="cannot be launched"):
        program.launch(card, (1, 65_536), 1, [freed])


def test_counts_are_those_worked_out_by_hand():
    def in_warp(warp, label, additions):  # Three instructions, and the additions in one warp.
        skip = f"shr.u32 %r1, %t, 5; setp.ne.u32 %p0, %r1, {warp}; @%p0 bra {label};"
        return f"{skip} {'add.u32 %r0, %t, 1;' * additions} {label}:"

    body = in_warp(0, "A", 10) + "bar.sync 0;" + in_warp(1, "B", 7) + "st.global.u32 [%out], %t;"
    in_every_warp = FRAME_INSTRUCTIONS + 2 * 3 + 2
    _, counts = run_ptx(body, 96)
    assert counts == [3 * in_every_warp + 17, in_every_warp + 17, 1, 4 * 96]
    # Both sides of a branch count, what follows it only once, and blocks run side by side.
    parted = only(3, "bra A;") + "add.u32 %r0, %t, 1; bra B; A: add.u32 %r0, %t, 2; B:"
    assert run_ptx(parted, 32, blocks=5)[1][:2] == [5 * (FRAME_INSTRUCTIONS + 5), 11]


def test_a_fault_names_the_python_lines():
    pytest.importorskip("numba_cuda")
    from topspark.backends.emulated import Emulator
    from topspark.backends.launch import Launch
    from topspark.kernels.cuda.compiler import cuda, stage

    @stage
    def neighbour_of(values):
        return values[1 - cuda.threadIdx.x]

    @cuda.jit(launch_bounds=32)
    def swap(values):
        values[cuda.threadIdx.x] = neighbour_of(values)

    card = Emulator()
    with pytest.raises(KernelFault) as fault:
        card.bind(Launch(swap, (1, 1), 2, (card.xp.zeros(2, np.int32),)))()
    assert "test_checks.py, line" in str(fault.value)
    assert "= neighbour_of(values)`, against" in str(fault.value)
    assert "`return values[1 - cuda.threadIdx.x]`" in str(fault.value)
