"""Runs a grid: block after block, and within a block each warp as far as the next barrier.

Of a warp's lanes, those at the lowest instruction run together. So lanes that part at a branch
join again where their paths meet, and a warp instruction is counted once for all its lanes.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from topspark.emulator import memory
from topspark.emulator.decoding import ALL, ANY, BUTTERFLY, DOWN, SPECIAL, UP
from topspark.emulator.inlining import inlined
from topspark.emulator.memory import BLOCK_BEGAN, BLOCK_MET, LAUNCH_BEGAN, NOW, WARP_MET
from topspark.emulator.operations import Op, evaluate
from topspark.kernels.arithmetic import Array
from topspark.kernels.cpu.compiler import kernel

WARP = 32
UNEVEN_BARRIER, UNEVEN_WARP, DIVISION_BY_ZERO, ENDLESS = range(5, 9)
INSTRUCTIONS, CRITICAL_PATH, BARRIERS, GLOBAL_BYTES = range(4)
FAULT, PC, THREAD, BLOCK, OTHER_PC, REPORT_ENTRIES = range(6)
_BLOCK_X, _PARAMETERS = SPECIAL.index("%ctaid.x"), len(SPECIAL)
_RUNNING, _WAITING_FOR_WARP, _WAITING_FOR_BLOCK, _ENDED = range(4)
_NOWHERE = 2**40
_MEMBERS, _RESULT = 4, 5  # Places among an instruction's operands.


class Machine(NamedTuple):
    code: Array  # decoding.INSTRUCTION
    table: Array  # memory.ALLOCATION
    clock: Array
    registers: Array  # int64 (warps, registers, lanes)
    places: Array  # int64 (threads,): each one's next instruction
    states: Array  # int64 (threads,)
    lanes: Array  # int64 (2, WARP): those that run now, and room for their results
    busy: Array  # int64 (warps, stages): instructions since the last barrier
    paths: Array  # int64 (2, stages): this block's critical path, and the longest block's
    totals: Array  # int64 (stages, 4)
    report: Array


@inlined
def _cut(value: int, row: np.void, slot: int) -> int:
    return ((value & row["masks"][slot]) ^ row["signs"][slot]) - row["signs"][slot]


@inlined
def _operand(own: Array, row: np.void, slot: int, lane: int) -> int:
    return _cut(own[row["inputs"][slot], lane], row, slot)


@inlined
def _is_on(own: Array, row: np.void, lane: int) -> bool:
    return row["guard"] < 0 or own[row["guard"], lane] & 1 != row["negated"]


@inlined
def _set(own: Array, row: np.void, slot: int, lane: int, value: int) -> None:
    if row["outputs"][slot] >= 0:
        own[row["outputs"][slot], lane] = _cut(value, row, _RESULT)


@inlined
def _fail(report: Array, fault: int, pc: int, thread: int) -> bool:
    report[FAULT], report[PC], report[THREAD] = fault, pc, thread
    return False


@inlined
def _combined(row: np.void, a: int, b: int) -> int:
    """What an atomic operation or a reduction makes of two values."""
    op, less = row["mode"], a < b if row["signed"] else np.uint64(a) < np.uint64(b)
    if op in (Op.MIN.value, Op.MAX.value):
        return a if less == (op == Op.MIN) else b
    return a + b if op == Op.ADD else a & b if op == Op.AND else a | b if op == Op.OR else a ^ b


@inlined
def _touch_memory(m: Machine, own: Array, pc: int, thread: int) -> bool:
    row, lane = m.code[pc], thread % WARP
    op, size = row["op"], row["bits"] // 8
    address = (_operand(own, row, 0, lane) + row["offset"]) & row["masks"][0]
    whole, reads, writes = size * row["width"], op != Op.STORE, op != Op.LOAD
    fault, at = memory.access(
        m.table, m.clock, address, whole, row["space"], reads, writes, thread, pc
    )
    if fault:
        m.report[OTHER_PC] = at
        return _fail(m.report, fault, pc, thread)
    if address >> memory.GLOBAL_SHIFT:
        m.totals[row["stage"], GLOBAL_BYTES] += whole
    for k in range(row["width"]):
        old = _cut(memory.peek(at + k * size, size), row, 1 if writes else _RESULT)
        if writes:
            value = _operand(own, row, 1 + k, lane)
            memory.poke(at + k * size, size, _combined(row, old, value) if reads else value)
        _set(own, row, k, lane, old)
    return True


@inlined
def _source_lane(row: np.void, lane: int, b: int, c: int) -> int:
    """The lane that a shuffle reads, or -1 where that is out of range."""
    segment = c >> 8 & 31
    bound = lane & segment | c & 31 & ~segment
    if row["mode"] == UP:
        return lane - b if lane - b >= bound else -1
    source = lane & segment | b & ~segment
    source = lane + b if row["mode"] == DOWN else lane ^ b if row["mode"] == BUTTERFLY else source
    return source if source <= bound else -1


@inlined
def _act_together(m: Machine, own: Array, row: np.void, present: int, count: int) -> bool:
    """A shuffle, vote or reduction. False if a lane reads from one that takes no part."""
    lanes, results, total = m.lanes[0], m.lanes[1], 0
    for k in range(count):
        lane = lanes[k]
        value = _operand(own, row, 0, lane)
        if row["op"] == Op.SHUFFLE:
            b, c = _operand(own, row, 1, lane) & 31, _operand(own, row, 2, lane)
            source = _source_lane(row, lane, b, c)
            if source >= 0 and not present >> source & 1:
                return False
            results[k] = value if source < 0 else _operand(own, row, 0, source)
            _set(own, row, 1, lane, source >= 0)
        elif row["op"] == Op.VOTE:
            total |= value << lane
        else:
            total = _combined(row, total, value) if k else value
    if row["op"] == Op.VOTE and row["mode"] in (ALL, ANY):
        total = int(total == present if row["mode"] == ALL else total != 0)
    for k in range(count):
        _set(own, row, 0, lanes[k], results[k] if row["op"] == Op.SHUFFLE else total)
    return True


@inlined
def _run_lanes(m: Machine, own: Array, pc: int, first: int, count: int) -> bool:
    """An instruction that each lane does by itself."""
    row = m.code[pc]
    op = row["op"]
    for lane in m.lanes[0, :count]:
        if op == Op.PREFETCH or not _is_on(own, row, lane):
            continue
        if op >= Op.LOAD:
            if not _touch_memory(m, own, pc, first + lane):
                return False
            continue
        a, b = _operand(own, row, 0, lane), _operand(own, row, 1, lane)
        if op == Op.UNPACK:
            for k in range(row["width"]):
                _set(own, row, k, lane, a >> k * (row["bits"] // row["width"]))
        elif op in (Op.DIV.value, Op.REM.value) and b == 0:
            return _fail(m.report, DIVISION_BY_ZERO, pc, first + lane)
        else:
            c, d = _operand(own, row, 2, lane), _operand(own, row, 3, lane)
            value = evaluate(op, row["mode"], row["bits"], row["signed"] != 0, a, b, c, d)
            _set(own, row, 0, lane, value)
    return True


@inlined
def _tick(clock: Array, since: int) -> None:
    """A launch is also a new block and a barrier, and so on down."""
    clock[NOW] += 1
    for entry in range(since, WARP_MET + 1):
        clock[entry] = clock[NOW]


@inlined
def _run_warp(m: Machine, warp: int, most_branches: int) -> bool:
    """Until each lane has ended or waits at a block barrier."""
    own, first, lanes = m.registers[warp], warp * WARP, m.lanes[0]
    places, states = m.places[first : first + WARP], m.states[first : first + WARP]
    while True:
        pc, next_pc, count, present, living = _NOWHERE, _NOWHERE, 0, 0, 0
        for lane in range(len(places)):
            pc = min(pc, places[lane] if states[lane] == _RUNNING else _NOWHERE)
        for lane in range(len(places)):
            living |= (states[lane] != _ENDED) << lane
            if pc == _NOWHERE and states[lane] == _WAITING_FOR_WARP:
                return _fail(m.report, UNEVEN_WARP, places[lane], first + lane)
            if states[lane] <= _WAITING_FOR_WARP and places[lane] == pc:
                lanes[count], count, present = lane, count + 1, present | 1 << lane
            elif states[lane] <= _WAITING_FOR_WARP and places[lane] > pc:
                next_pc = min(next_pc, places[lane])
        if pc == _NOWHERE:
            return True
        while pc != next_pc and m.code[pc]["op"] < Op.SHUFFLE:
            m.busy[warp, m.code[pc]["stage"]] += 1
            if not _run_lanes(m, own, pc, first, count):
                return False
            pc += 1
        row, state, advance = m.code[pc], _RUNNING, pc != next_pc
        if advance and row["op"] < Op.BRANCH:
            members = _operand(own, row, _MEMBERS, lanes[0])
            if members & living & ~present:
                state, advance = _WAITING_FOR_WARP, False
            elif present & ~members or row["guard"] >= 0:
                return _fail(m.report, UNEVEN_WARP, pc, first + lanes[0])
            elif row["op"] == Op.WARP_BARRIER:
                if present == living:  # One of fewer lanes is taken to order nothing.
                    _tick(m.clock, WARP_MET)
            elif not _act_together(m, own, row, present, count):
                return _fail(m.report, UNEVEN_WARP, pc, first + lanes[0])
        m.busy[warp, row["stage"]] += advance
        most_branches -= 1
        if most_branches < 0:
            return _fail(m.report, ENDLESS, pc, first + lanes[0])
        for lane in lanes[:count]:
            places[lane], states[lane] = pc + advance, state
            if advance and row["op"] >= Op.BRANCH and _is_on(own, row, lane):
                if row["op"] == Op.BRANCH:
                    places[lane] = row["target"]
                else:
                    states[lane] = _WAITING_FOR_BLOCK if row["op"] == Op.BARRIER else _ENDED


@inlined
def _count_stretch(m: Machine) -> None:
    busiest, most = 0, -1
    for warp in range(len(m.busy)):
        instructions = _total(m.busy[warp])
        if instructions > most:
            busiest, most = warp, instructions
    for part in range(len(m.totals)):
        m.paths[0, part] += m.busy[busiest, part]
        for warp in range(len(m.busy)):
            m.totals[part, INSTRUCTIONS] += m.busy[warp, part]
            m.busy[warp, part] = 0


@inlined
def _total(counts: Array) -> int:
    total = 0
    for count in counts:
        total += count
    return total


@inlined
def _run_block(m: Machine, most_branches: int) -> bool:
    threads = len(m.places)
    for thread in range(threads):
        m.places[thread], m.states[thread] = 0, _RUNNING
    while True:
        for warp in range(len(m.registers)):
            if not _run_warp(m, warp, most_branches):
                return False
        _count_stretch(m)
        waiting = -1
        for thread in range(threads):
            if m.states[thread] == _WAITING_FOR_BLOCK:
                waiting = m.places[thread]
        if waiting < 0:
            return True
        row = m.code[waiting - 1]
        verdict = int(row["mode"] == Op.AND)
        for thread in range(threads):
            if m.states[thread] != _WAITING_FOR_BLOCK or m.places[thread] != waiting:
                return _fail(m.report, UNEVEN_BARRIER, waiting - 1, thread)
            own, lane = m.registers[thread // WARP], thread % WARP
            verdict = _combined(row, verdict, _operand(own, row, 0, lane))
        for thread in range(threads):
            _set(m.registers[thread // WARP], row, 0, thread % WARP, verdict)
            m.states[thread] = _RUNNING
        m.totals[row["stage"], BARRIERS] += 1
        _tick(m.clock, BLOCK_MET)


@inlined
def _fill(registers: Array, register: int, value: int) -> None:
    for warp in range(len(registers)):
        for lane in range(WARP):
            registers[warp, register, lane] = value


def _run_grid(m: Machine, columns: int, rows: int, arguments: Array, most_branches: int) -> bool:
    """False on a fault, which `m.report` then describes."""
    for k in range(len(arguments)):
        _fill(m.registers, _PARAMETERS + k, arguments[k])
    _fill(m.registers, _BLOCK_X + 2, columns)
    _fill(m.registers, _BLOCK_X + 3, rows)
    _tick(m.clock, LAUNCH_BEGAN)
    for block in range(columns * rows):
        _fill(m.registers, _BLOCK_X, block % columns)
        _fill(m.registers, _BLOCK_X + 1, block // columns)
        _tick(m.clock, BLOCK_BEGAN)
        memory.forget_shared(m.table)
        m.report[BLOCK] = block
        if not _run_block(m, most_branches):
            return False
        longest = _total(m.paths[0]) > _total(m.paths[1])
        for part in range(len(m.totals)):
            m.paths[1, part], m.paths[0, part] = m.paths[1 - longest, part], 0
    for part in range(len(m.totals)):
        m.totals[part, CRITICAL_PATH] += m.paths[1, part]
        m.paths[1, part] = 0
    return True


run_grid = kernel(_run_grid, folders=(Path(__file__).parent,))
