"""Each expected value follows from the instruction's entry in the PTX ISA manual."""

import pytest
from small_ptx import ptx_of, run_ptx

from topspark.emulator.decoding import _FORMS
from topspark.errors import KernelFault
from topspark.profiling.resources import assemble

ONE, TWO, THREE, NAN = "0f3F800000", "0f40000000", "0f40400000", "0f7FC00000"
STORES = {
    "%r0": "st.global.u32 [%out], %r0;",
    "%d0": "st.global.u64 [%out], %d0;",
    "%h0": "st.global.u16 [%out], %h0;",
    "%f0": "st.global.f32 [%out], %f0;",
    "%p0": "selp.u32 %r0, 1, 0, %p0; st.global.u32 [%out], %r0;",
}
ARITHMETIC = {
    "add.s32 %r0, 2147483647, 1": 0x80000000,
    "add.s16 %h0, -1, 3": 2,
    "sub.s64 %d0, 0, 1": 2**64 - 1,
    "mul.lo.s32 %r0, 65536, 65537": 65536,
    "mul.hi.u32 %r0, 0xFFFFFFFF, 0xFFFFFFFF": 0xFFFFFFFE,
    "mul.hi.s32 %r0, -2, 3": 0xFFFFFFFF,
    "mul.hi.u64 %d0, -1, -1": 2**64 - 2,
    "mul.hi.s64 %d0, -4611686018427387904, 8": 2**64 - 2,
    "mul.wide.u32 %d0, 0xFFFFFFFF, 2": 0x1FFFFFFFE,
    "mul.wide.s32 %d0, -1, 2": 2**64 - 2,
    "mad.lo.s32 %r0, 3, -4, 5": 2**32 - 7,
    "mad.wide.u32 %d0, 0x80000000, 4, 0x100000000": 0x300000000,
    "div.s32 %r0, -7, 2": 2**32 - 3,
    "div.u32 %r0, 0xFFFFFFF9, 2": 0x7FFFFFFC,
    "rem.u64 %d0, -1, 10": 5,
    "min.s32 %r0, -1, 1": 0xFFFFFFFF,
    "min.u32 %r0, -1, 1": 1,
    "max.u64 %d0, -1, 1": 2**64 - 1,
    "max.s64 %d0, -1, 1": 1,
    "abs.s32 %r0, -5": 5,
    "neg.s32 %r0, 5": 2**32 - 5,
    "and.b32 %r0, 12, 10": 8,
    "or.b64 %d0, 12, 10": 14,
    "xor.b16 %h0, 12, 10": 6,
    "not.b32 %r0, 1": 0xFFFFFFFE,
    "setp.eq.u32 %p1, 1, 1; not.pred %p0, %p1": 0,
    "shl.b32 %r0, 3, 31": 0x80000000,
    "shl.b64 %d0, 1, 64": 0,
    "shr.u32 %r0, 0x80000000, 31": 1,
    "shr.s32 %r0, 0x80000000, 40": 0xFFFFFFFF,
    "shr.u64 %d0, -1, 200": 0,
    "setp.lt.s32 %p0, -1, 0": 1,
    "setp.lt.u32 %p0, -1, 0": 0,
    "setp.ge.u64 %p0, -1, -1": 1,
    "setp.ne.s16 %p1, 1, 1; selp.b32 %r0, 7, 9, %p1": 9,
    "popc.b64 %r0, -1": 64,
    "clz.b32 %r0, 0": 32,
    "clz.b32 %r0, 0x00010000": 15,
    "bfind.u32 %r0, 0x00010001": 16,
    "bfind.u32 %r0, 0": 0xFFFFFFFF,
    "bfind.shiftamt.u32 %r0, 0x00010001": 15,
    "bfind.shiftamt.u32 %r0, 0": 0xFFFFFFFF,
    "brev.b32 %r0, 3": 0xC0000000,
    "bfe.u32 %r0, 0xABCD1234, 16, 8": 0xCD,
    "bfe.s32 %r0, 0xABCD1234, 28, 8": 0xFFFFFFFA,
    "bfi.b32 %r0, 0xFF5, 0x12345678, 8, 8": 0x1234F578,
    "prmt.b32 %r0, 0x33221180, 0x77665544, 0x8174": 0xFF117744,
    "shf.l.wrap.b32 %r0, 0x80000000, 1, 33": 3,
    "shf.r.wrap.b32 %r0, 2, 1, 1": 0x80000001,
    "dp2a.lo.u32.u32 %r0, 0xFFFF0003, 0x09080502, 1": 3 * 2 + 0xFFFF * 5 + 1,
    "dp2a.hi.u32.u32 %r0, 0xFFFF0003, 0x09080502, 1": 3 * 8 + 0xFFFF * 9 + 1,
    "mov.b32 %r1, 1; mov.b32 %r2, 2; mov.b64 %d0, {%r1, %r2}": 2**33 + 1,
    "mov.b64 %d1, 0x500000007; mov.b64 {%r1, %r0}, %d1": 5,
    "mov.b32 %r1, -2; cvt.s64.s32 %d0, %r1": 2**64 - 2,
    "mov.b32 %r1, -2; cvt.u64.u32 %d0, %r1": 2**32 - 2,
    "mov.b32 %r1, 0x1280; cvt.s32.s8 %r0, %r1": 0xFFFFFF80,
    "mov.b32 %r1, 0x12345; cvt.u16.u32 %r0, %r1": 0x2345,
    "mov.b32 %r1, 16777217; cvt.rn.f32.s32 %f0, %r1": 0x4B800000,  # A tie goes to even.
    "mov.b32 %r1, -1; cvt.rn.f32.u32 %f0, %r1": 0x4F800000,
    # Rounding by way of a double would lose the last 1, and then round down.
    "mov.b64 %d1, 0x4000004000000001; cvt.rn.f32.s64 %f0, %d1": 0x5E800001,
    "cvt.rni.s32.f32 %r0, 0f40200000": 2,  # 2.5
    "cvt.rni.s32.f32 %r0, 0f40600000": 4,  # 3.5
    "cvt.rzi.s32.f32 %r0, 0fC0600000": 2**32 - 3,
    "cvt.rzi.s32.f32 %r0, 0f7F000000": 0x7FFFFFFF,
    "cvt.rzi.u32.f32 %r0, 0fC0600000": 0,
    f"cvt.rzi.s32.f32 %r0, {NAN}": 0,
    f"add.f32 %f0, {ONE}, 0f33800000": 0x3F800000,  # Half of the last place.
    f"sub.rn.f32 %f0, {ONE}, {THREE}": 0xC0000000,
    "mul.rn.f32 %f0, 0f00800000, 0f3F000000": 0x00400000,  # Denormals are kept.
    f"div.rn.f32 %f0, {ONE}, {THREE}": 0x3EAAAAAB,
    f"sqrt.rn.f32 %f0, {TWO}": 0x3FB504F3,
    "sqrt.rn.f32 %f0, 0fBF800000": 0x7FFFFFFF,
    f"min.f32 %f0, {NAN}, {TWO}": 0x40000000,
    f"max.f32 %f0, {ONE}, {TWO}": 0x40000000,
    "min.f32 %f0, 0f00000000, 0f80000000": 0x80000000,
    f"neg.f32 %f0, {TWO}": 0xC0000000,
    "abs.f32 %f0, 0fC0000000": 0x40000000,
    f"setp.ne.f32 %p0, {NAN}, {ONE}": 0,
    f"setp.ltu.f32 %p0, {NAN}, {ONE}": 1,
    "setp.eq.f32 %p0, 0f00000000, 0f80000000": 1,
    "mov.u32 %r0, 1; setp.eq.u32 %p1, 0, 1; @%p1 mov.u32 %r0, 2; @!%p1 add.u32 %r0, %r0, 4": 5,
    "mov.u32 %r0, 1; { .reg .b32 %r0; mov.u32 %r0, 2; } add.u32 %r0, %r0, 0": 1,
    "st.shared.u16 [cells], 0x8001; ld.shared.s16 %r0, [cells]": 0xFFFF8001,
    "st.shared.v2.u32 [wide+8], {5, 6}; ld.shared.u64 %d0, [wide+8]": 6 * 2**32 + 5,
    "st.shared.u64 [wide], 0x4000300020001; ld.shared.v4.u16 {%h1, %h2, %h0, %h3}, [wide]": 3,
    "cvta.to.global.u64 %d1, %out; prefetch.global.L1 [%d1]; ld.global.nc.u32 %r0, [%d1]": 0,
}
ALL = "0xFFFFFFFF"
ODD = "and.b32 %r1, %t, 1; setp.ne.u32 %p1, %r1, 0"
# For 64 threads, as a function of the thread's number.
TOGETHER = {
    f"shfl.sync.bfly.b32 %r0, %t, 5, 31, {ALL}": lambda t: t ^ 5,
    f"shfl.sync.idx.b32 %r0, %t, 3, 31, {ALL}": lambda t: t // 32 * 32 + 3,
    f"shfl.sync.idx.b32 %r0, %t, 3, 0x181F, {ALL}": lambda t: t // 8 * 8 + 3,
    f"shfl.sync.up.b32 %r0, %t, 2, 0, {ALL}": lambda t: t - 2 if t % 32 > 1 else t,
    f"mov.u32 %r0, %t; shfl.sync.up.b32 %r0, %r0, 1, 0, {ALL}": lambda t: t - (t % 32 > 0),
    f"shfl.sync.down.b32 %r1|%p0, %t, 2, 31, {ALL}": lambda t: int(t % 32 < 30),
    f"{ODD}; vote.sync.ballot.b32 %r0, %p1, {ALL}": lambda t: 0xAAAAAAAA,
    f"setp.eq.u32 %p1, %t, 40; vote.sync.any.pred %p0, %p1, {ALL}": lambda t: t // 32,
    f"setp.ne.u32 %p1, %t, 40; vote.sync.all.pred %p0, %p1, {ALL}": lambda t: 1 - t // 32,
    f"redux.sync.add.u32 %r0, %t, {ALL}": lambda t: 496 + t // 32 * 1024,
    f"sub.s32 %r1, 5, %t; redux.sync.max.s32 %r0, %r1, {ALL}": lambda t: (5 - t // 32 * 32) % 2**32,
    f"sub.s32 %r1, 5, %t; redux.sync.max.u32 %r0, %r1, {ALL}": lambda t: 2**32 - 1 - t // 32 * 26,
    "setp.eq.u32 %p1, %t, 40; bar.red.or.pred %p0, 0, %p1": lambda t: 1,
    f"{ODD}; bar.red.popc.u32 %r0, 0, %p1": lambda t: 32,
    "setp.ne.u32 %p1, %t, 40; bar.red.and.pred %p0, 0, %p1": lambda t: 0,
    "st.shared.u32 [%cell], %t; bar.sync 0; ld.shared.u32 %r0, [cells+252]": lambda t: 63,
    f"st.shared.u32 [%cell], %t; bar.warp.sync {ALL}; xor.b32 %r1, %t, 1; mov.u32 %r2, cells; "
    "mad.lo.u32 %r2, %r1, 4, %r2; ld.shared.u32 %r0, [%r2]": lambda t: t ^ 1,
    "st.shared.u32 [%cell], 0; bar.sync 0; atom.shared.add.u32 %r1, [cells], %t; "
    "red.shared.max.u32 [cells+4], %t; bar.sync 0; ld.shared.u32 %r1, [cells]; "
    "ld.shared.u32 %r2, [cells+4]; add.u32 %r0, %r1, %r2": lambda t: 2016 + 63,
    "mov.u32 %r0, 0; mov.u32 %r1, %laneid; AGAIN: setp.eq.u32 %p1, %r1, 0; @%p1 bra DONE; "
    "add.u32 %r0, %r0, %r1; sub.u32 %r1, %r1, 1; bra.uni AGAIN; "
    "DONE: add.u32 %r0, %r0, 0": lambda t: sum(range(t % 32 + 1)),
}


def stored(code):
    last = code.rpartition(";")[2]
    return f"{code}; {next(store for name, store in STORES.items() if name in last)}"


@pytest.mark.parametrize(("code", "expected"), ARITHMETIC.items())
def test_one_thread(code, expected):
    assert run_ptx(stored(code))[0] == [expected]


@pytest.mark.parametrize(("code", "expected"), TOGETHER.items(), ids=range(len(TOGETHER)))
def test_threads_together(code, expected):
    assert run_ptx(stored(code), 64)[0] == [expected(thread) for thread in range(64)]


def test_these_cases_are_real_ptx_and_leave_no_operation_out():
    from topspark.emulator import Program

    ptx = ptx_of("\n".join(map(stored, [*ARITHMETIC, *TOGETHER])))
    assert set(Program(ptx).code["op"]) >= {op for _, op, _ in _FORMS}
    pytest.importorskip("numba_cuda")
    assert assemble(ptx, "sm_80")[1]


@pytest.mark.parametrize(
    "code",
    [
        f"mul.f32 %f0, {ONE}, {ONE};",
        f"fma.rn.f32 %f0, {ONE}, {ONE}, {ONE};",
        f"add.ftz.f32 %f0, {ONE}, {ONE};",
        "add.sat.s32 %r0, 1, 1;",
        "setp.lt.and.u32 %p0, 1, 2, %p1;",
        "mov.u32 %r0, %clock;",
        "bar.sync 1;",
        "bar.sync 0, 32;",
        "ld.local.u32 %r0, [%out];",
    ],
)
def test_an_unknown_instruction_is_never_guessed_at(code):
    with pytest.raises(KernelFault, match=f"does not know the instruction `{code.split()[0]}"):
        run_ptx(code)
