"""Hand-written PTX kernels, which owe nothing to ours or to Numba."""

import struct

import numpy as np

from topspark.emulator import Memory, Program

# `%out` points at this thread's 64-bit result, and `%base` at the first thread's.
_FRAME = """
.version 8.0
.target sm_80
.address_size 64
.shared .align 4 .b8 cells[256];
.shared .align 16 .b8 wide[32];
.visible .entry small(.param .u64 results) {{
    .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<8>, %t, %cell; .reg .b64 %d<4>, %out, %base;
    .reg .f32 %f<4>;
    ld.param.u64 %base, [results];
    mov.u32 %t, %tid.x;
    mad.wide.u32 %out, %t, 8, %base;
    mov.u32 %cell, cells;
    mad.lo.u32 %cell, %t, 4, %cell;
    {body}
    ret;
}}
"""
FRAME_INSTRUCTIONS = 6


def ptx_of(body):
    return _FRAME.format(body=body)


def run_ptx(body, threads=1, blocks=1, results=None):
    """Return the results and the counts."""
    card = Memory()
    out = card.zeros(results or 2 * threads, np.uint32)
    program = Program(ptx_of(body))
    program.most_branches = 10_000
    counts = program.launch(card, (blocks, 1), threads, [struct.pack("q", out.data.ptr)])
    return out.get().view(np.uint64).tolist(), counts["all"]
