"""How the simulation is compiled: as one module, which LLVM optimises once.

Numba would optimise each function, and make machine code of it, and then do both again inside
each of its callers. A `stage` is only translated, and waits for the `Kernel` that calls it.
"""

import gc
import inspect
from collections.abc import Callable
from functools import cache
from types import CellType, FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from ..arithmetic import Function
from .compiler import kernel
from .forms import Form
from .memory import numba_type
from .width import LANES

# Arguments are converted to these, so that a stage is not compiled for each width of integer.
_SCALARS: dict[Any, Any] = {int: types.int64, bool: types.boolean, np.float32: types.float32}


def _node(module: Any) -> Any:
    """Metadata that is not merged with any that looks the same."""
    node = ir.MDValue(module, (), name=str(len(module.metadata)))
    describe = node.descr
    node.descr = lambda text: (text.append("distinct "), describe(text))
    return node


class _Unoptimised(codegen.JITCodeLibrary):
    """Code that is linked into its caller as it stands, and never run by itself."""

    arguments: tuple[Any, ...]
    inline: bool

    def add_ir_module(self, module: Any) -> None:
        # Known to be readable, a struct's field is loaded before a loop, even from a branch in it.
        function = next(function for function in module.functions if function.blocks)
        for argument, kind in zip(reversed(function.args), reversed(self.arguments), strict=False):
            if hasattr(kind, "fields"):
                argument.attributes.dereferenceable = 8 * len(kind.fields)
                argument.attributes.align = 8
        if not self.inline:
            function.attributes.add("noinline")
        loop = _node(module)
        hints = (
            module.add_metadata([ir.MetaDataString(module, f"llvm.loop.{name}"), *values])
            for name, values in self.loop_hints(module).items()
        )
        loop.operands = (loop, *hints)
        seen = set()
        for block in function.blocks:
            seen.add(block.name)
            jump = block.terminator
            if jump.opname == "br" and getattr(jump.operands[-1], "name", "") in seen:
                jump.set_metadata("llvm.loop", loop)
        super().add_ir_module(module)

    def loop_hints(self, module: Any) -> dict[str, tuple[Any, ...]]:
        # Most loops are short, and of a length that changes: unrolled, they mispredict twice.
        return {"unroll.disable": ()}

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Unrolled(_Unoptimised):
    def loop_hints(self, module: Any) -> dict[str, tuple[Any, ...]]:
        return {"vectorize.width": (ir.IntType(32)(1),), "unroll.count": (ir.IntType(32)(8),)}


class _Vectorised(_Unoptimised):
    """Tells LLVM how wide to make each loop, and that its turns do not depend on one another."""

    def loop_hints(self, module: Any) -> dict[str, tuple[Any, ...]]:
        accesses, word = _node(module), ir.IntType(32)
        for function in module.functions:
            for block in function.blocks:
                for instruction in block.instructions:
                    if instruction.opname in ("load", "store", "call"):  # Inlining passes it on.
                        instruction.set_metadata("llvm.access.group", accesses)
        return super().loop_hints(module) | {
            "parallel_accesses": (accesses,),
            "vectorize.width": (word(LANES),),
            "interleave.count": (word(2),),
        }


class _Translator(compiler.CompilerBase):
    """Numba's passes, less those for closures, literals, `with` and exceptions."""

    def define_pipelines(self) -> list[Any]:
        passes = PassManager("stage")
        for step in (
            *(untyped_passes.TranslateByteCode, untyped_passes.FixupArgs),
            *(untyped_passes.IRProcessing, untyped_passes.ReconstructSSA),
            *(typed_passes.NopythonTypeInference, typed_passes.PreLowerStripPhis),
            *(typed_passes.IRLegalization, typed_passes.NativeLowering),
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(step)
        passes.finalize()
        return [passes]


_NAMES: set[Callable[..., Any]] = set()  # What a stage can call.
_STYLES: dict[Callable[..., Any], tuple[type, bool]] = {}  # Its library, and whether it is inlined.


@cache
def _other_name(rule: Callable[..., Any]) -> Callable[..., Any]:
    """A rule's own name is taken by the form that other kernels call."""

    def name() -> None: ...

    _register(name, lambda _: rule)
    return name


def _calling_stages(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy in which the rules that it calls are stages too."""

    def staged(value: Any) -> Any:
        is_rule = isinstance(value, FunctionType) and value not in _NAMES
        return _other_name(value) if is_rule else value

    code, scope = function.__code__, function.__globals__
    used = {name: staged(scope[name]) for name in code.co_names if name in scope}
    cells = tuple(CellType(staged(cell.cell_contents)) for cell in function.__closure__ or ())
    return FunctionType(code, scope | used, closure=cells)


@cache
def _translated(function: Callable[..., Any], *arguments: Any) -> Any:
    library, inline = _STYLES.get(function, (_Unoptimised, True))
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.no_rewrites, flags.nrt, flags.error_model = True, False, "numpy"
    flags.forceinline = inline
    typing, target = cpu_target.typing_context, cpu_target.target_context
    code = library(target.codegen(), function.__name__)
    code.arguments, code.inline = arguments, inline
    result = _SCALARS.get(function.__annotations__.get("return"))
    translator = _Translator(typing, target, code, arguments, result, flags, {})
    return translator.compile_extra(_calling_stages(function))


def _register(name: Callable[..., Any], choose: Callable[[Any], Any]) -> None:
    """Make a call to `name` run the function that `choose` gives for its first argument's type."""

    class Typing(AbstractTemplate):
        key = staticmethod(name)

        def generic(self, given: Any, _: Any) -> Any:
            if (function := choose(given[0])) is None:
                return types.none(*given)
            declared = (p.annotation for p in inspect.signature(function).parameters.values())
            arguments = map(_SCALARS.get, declared, map(types.unliteral, given))
            return _translated(function, *arguments).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if (function := choose(signature.args[0])) is None:
            return context.get_dummy_value()
        result = _translated(function, *signature.args)
        context.add_linking_libs([result.library])
        # No stage raises, so there is no status to pass on.
        return context.call_internal_no_propagate(builder, result.fndesc, signature, arguments)[1]

    _NAMES.add(name)
    infer_global(name, types.Function(Typing))
    lower_builtin(name, types.VarArg(types.Any))(call)


def _stage(function: Function, library: type = _Unoptimised, inline: bool = True) -> Function:
    _STYLES[function] = library, inline
    _register(function, lambda _: function)
    return function


def stage(function: Function) -> Function:
    """A part of a kernel, inlined where it is called. No argument may be a tuple."""
    return _stage(function)


def shared_stage(function: Function) -> Function:
    """A stage that is called: too large to copy, or too rare to hold a hot loop's registers."""
    return _stage(function, inline=False)


def vector_stage(function: Function) -> Function:
    """A stage of one loop, over whole blocks, in which no turn reads what another writes."""
    return _stage(function, _Vectorised)


def unrolled_stage(function: Function) -> Function:
    """A stage of one long loop that moves single values, and would spend as long on counting."""
    return _stage(function, _Unrolled)


def by_form(choose: Callable[[Form], Callable[..., Any] | None]) -> Callable[..., Any]:
    """A call to the stage that `choose` gives, if any, for the form of the first argument.

    Unlike a branch of an `if`, what is not chosen takes no time to compile.
    """
    _register(choose, lambda settings: choose(settings.form))
    return choose


class Kernel:
    """An entry point: compiled at first use, cached on disk, and run without the GIL.

    Its types come from its annotations, so a call spends no time on dispatch, and checks
    nothing: each array must be contiguous and of the declared type. The first argument carries
    the `form`.
    """

    def __init__(self, function: Callable[..., int], form: Form) -> None:
        self.dispatcher = kernel(function, (form, LANES))
        first, *others = (p.annotation for p in inspect.signature(function).parameters.values())
        self._types = (numba_type(first, form), *map(numba_type, others))
        self.call: Callable[..., int] = self._compile_and_call

    def _compile_and_call(self, *arguments: Any) -> int:
        collecting = gc.isenabled()
        gc.disable()  # Compiling makes millions of objects, which it would search again and again.
        try:
            self.call = self.dispatcher.compile(self._types)
        finally:
            if collecting:
                gc.enable()
        return self.call(*arguments)
