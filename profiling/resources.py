"""What a kernel's PTX costs once assembled: registers, memory, spills and occupancy. No GPU."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_WARP = 32
_REGISTERS_PER_QUARTER = 16_384  # A multiprocessor's register file is four separate banks.
_REGISTER_UNIT = 256
_OPCODE = re.compile(r"^\s*(?:@!?%\w+\s+)?([a-z]\w*(?:\.[\w:]+)+)\s", re.MULTILINE)


class Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int
    shared_unit: int = 128
    reserved_shared: int = 1024  # Per block, for the driver.


ARCHITECTURES = {
    "sm_70": Multiprocessor(64, 32, 96, 256, 0),
    "sm_75": Multiprocessor(32, 16, 64, 256, 0),
    "sm_80": Multiprocessor(64, 32, 164),
    "sm_86": Multiprocessor(48, 16, 100),
    "sm_89": Multiprocessor(48, 24, 100),
    "sm_90": Multiprocessor(64, 32, 228),
    "sm_100": Multiprocessor(64, 32, 228),
    "sm_120": Multiprocessor(48, 24, 100),
}


class ToolError(RuntimeError):
    """ptxas or nvdisasm is missing, or refused its input."""


@dataclass(frozen=True)
class Resources:
    registers: int  # Per thread.
    shared_bytes: int  # Per block.
    local_bytes: int  # Per thread, spills included.
    spill_bytes: int  # Stored plus loaded.
    f64_instructions: int
    # Fused, approximate or flushing float32 instructions, whose bits a CPU does not give.
    inexact_instructions: int


def assemble(ptx: str, arch: str) -> tuple[Resources, bytes]:
    """Return the resources of the one kernel in `ptx`, and its cubin."""
    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx, encoding="utf-8")
        log = _run("ptxas", "-v", "-lineinfo", f"-arch={arch}", "-o", cubin, source).stderr
        binary = cubin.read_bytes()

    def reported(pattern: str) -> list[int]:
        return [int(number) for number in re.findall(pattern, log)]

    if len(registers := reported(r"Used (\d+) registers")) != 1:
        raise ToolError(f"ptxas reported {len(registers)} kernels, not one: {log}")
    opcodes = [set(opcode.split(".")) for opcode in _OPCODE.findall(ptx)]
    resources = Resources(
        registers=registers[0],
        shared_bytes=sum(reported(r"(\d+) bytes smem")),
        local_bytes=sum(reported(r"(\d+) bytes stack frame")),
        spill_bytes=sum(reported(r"(\d+) bytes spill (?:stores|loads)")),
        f64_instructions=sum("f64" in parts for parts in opcodes),
        inexact_instructions=sum(
            "f32" in parts and not parts.isdisjoint({"fma", "mad", "approx", "full", "ftz"})
            for parts in opcodes
        ),
    )
    return resources, binary


def disassemble(cubin: bytes) -> str:
    """SASS, with the source line that each stretch came from."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(cubin)
        return _run("nvdisasm", "--print-code", "--print-line-info", path).stdout


def occupancy(arch: str, threads: int, registers: int, shared_bytes: int) -> float:
    """The share of a multiprocessor's warps that can be resident, by cuda_occupancy.h's rules."""
    sm, warps = ARCHITECTURES[arch], -(-threads // _WARP)
    warp_registers = _round_up(registers * _WARP, _REGISTER_UNIT)
    block_shared = _round_up(shared_bytes + sm.reserved_shared, sm.shared_unit)
    blocks = min(
        sm.blocks,
        sm.warps // warps,
        4 * (_REGISTERS_PER_QUARTER // warp_registers) // warps,
        sm.shared_kib * 1024 // max(block_shared, 1),
    )
    return blocks * warps / sm.warps


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def _run(tool: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    # The wheel's copy first: it matches the compiler that wrote the PTX, and a system's may not.
    wheels = find_spec("nvidia")
    roots = (wheels and wheels.submodule_search_locations) or []
    folders = (Path(root, wheel, "bin") for root in roots for wheel in ("cu13", "cuda_nvcc"))
    found = (shutil.which(tool, path=folder) for folder in folders)
    if not (program := next(filter(None, found), None) or shutil.which(tool)):
        raise ToolError(f"{tool} is not installed. It comes with: pip install '.[cuda]'")
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise ToolError(f"{tool} failed: {done.stderr.strip()}")
    return done
