"""A card with no hardware: the kernels' compiled PTX, run and checked by the emulator."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache

from topspark.backends.devices import Device
from topspark.backends.launch import Launch, kernel_parameters
from topspark.backends.offline import compile_ptx
from topspark.emulator import COUNTS, Memory, Program
from topspark.kernels.cuda.compiler import stage_of


class Emulator(Device):
    """`counts` holds what has run, by stage, and `launches` how often each kernel has."""

    backend_name = "emulator"
    why_untimed = "the emulator counts instructions, and has no time or energy to report"

    def __init__(self, capability: tuple[int, int] = (9, 0)) -> None:
        self.capability = capability
        self.xp = Memory()
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.launches: Counter[str] = Counter()

    def program(self, launch: Launch) -> Program:
        return _decoded(compile_ptx(launch, self.capability), launch.name)

    def starter(self, launch: Launch) -> Callable[..., None]:
        program, fixed = self.program(launch), kernel_parameters(launch.arguments)

        def start(*leading: object) -> None:
            parameters = kernel_parameters(leading) + fixed
            totals = program.launch(self.xp, launch.grid, launch.threads, parameters)
            self.launches[launch.name] += 1
            for stage, counts in totals.items():
                self.counts[stage].update(dict(zip(COUNTS, counts, strict=True)))

        return start


@lru_cache(maxsize=64)
def _decoded(ptx: str, name: str) -> Program:
    return Program(ptx, name, stage_of)
