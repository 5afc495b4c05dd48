"""Compile Python functions to LLVM code that is optimised once, inside its caller.

Numba optimises and assembles every function on its own, and again in each caller. Skipping that
for functions that are only ever inlined makes helpers nearly free to compile.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from llvmlite import ir

from .extend import Resolved, compiles, counts_references
from .float_mode import in_default_mode
from .numba_compat import (
    FastMathOptions,
    LinkingLibrary,
    compiler,
    cpu_target,
    current_target,
    global_compiler_lock,
    jit_enabled,
    jit_registry,
    target_registry,
)
from .pipeline import Pipeline

Function = TypeVar("Function", bound=Callable[..., Any])


class UnoptimizedLibrary(LinkingLibrary):
    """Holds the code of functions that are optimised later, inside their caller."""

    is_front = False

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            _emit_cleanups(function)
            if function.blocks and self.is_front and "alwaysinline" not in function.attributes:
                # A front is checks and bookkeeping. Unrolling and inlining it would only cost compile time.
                function.attributes.add("minsize")
                function.attributes.add("optsize")
        super().add_ir_module(module)


def _emit_cleanups(function: Any) -> None:
    """Emit the ``cleanups`` that `scratch` left on `function`, before each of its returns."""
    cleanups = getattr(function, "cleanups", ())
    for block in list(function.blocks) if cleanups else ():
        if isinstance(block.terminator, ir.Ret):
            returning, builder = block.terminator, ir.IRBuilder(block)
            builder.remove(returning)
            for cleanup in cleanups:
                cleanup(builder)
            builder.ret(returning.return_value)


@global_compiler_lock
def lower(function: Callable[..., Any], argument_types: Any, nrt: bool, return_type: Any = None) -> Any:
    """Run Numba's nopython pipeline. The result's library is an `UnoptimizedLibrary`."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = not nrt
    flags.nrt = nrt
    flags.error_model = "numpy"
    flags.fastmath = FastMathOptions({"contract"})
    context = cpu_target.target_context
    library = UnoptimizedLibrary(context.codegen(), function.__qualname__)
    library.is_front = nrt
    with jit_enabled():
        pipeline = Pipeline(
            cpu_target.typing_context, context, library, tuple(argument_types), return_type, flags, {}
        )
        return in_default_mode(pipeline.compile_extra, function)  # formulas compute their constants now


def call_inline(function: Callable[..., Any], *argument_types: Any) -> tuple[Any, Any]:
    """The return type and the code of a call to `function`, compiled for these types."""
    compiled = lower(function, argument_types, counts_references())

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, compiled.signature, values)

    return compiled.signature.return_type, emit


@functools.cache
def _device_function(function: Callable[..., Any]) -> Any:
    return jit_registry[target_registry["cuda"]](function, device=True)


def _call_on_gpu(function: Callable[..., Any], *argument_types: Any) -> Resolved:
    """`call_inline` in a CUDA kernel, where `function` is compiled as a device function."""
    dispatcher = _device_function(function)
    typ = dispatcher.typingctx.resolve_value_type(dispatcher)
    called = typ.get_call_type(dispatcher.typingctx, argument_types, {})
    return called.return_type, lambda context, builder, values: context.get_function(typ, called)(
        builder, values
    )


@overload
def inline(function: Function) -> Function: ...
@overload
def inline(*, memoize: bool) -> Callable[[Function], Function]: ...
def inline(function: Any = None, *, memoize: bool = False) -> Any:
    """Let CPU kernels, CUDA kernels and compiled fronts call `function`. In Python it stays a plain function.

    With `memoize`, for a pure function of shapes and options, Python remembers its results.
    """
    if function is None:
        return functools.partial(inline, memoize=memoize)
    public = functools.lru_cache(maxsize=512)(function) if memoize else function

    @compiles(public)
    def resolve(*argument_types: Any) -> Resolved:
        return (_call_on_gpu if current_target() == "cuda" else call_inline)(function, *argument_types)

    function.is_inline = True
    return public


def compiled_as(function: Callable[..., Any], *, literals: bool = False) -> Callable[[Function], Function]:
    """Give `function` another body in compiled code: ``choose(*argument_types)`` returns it."""

    def register(choose: Function) -> Function:
        @compiles(function, literals=literals)
        def resolve(*argument_types: Any) -> Resolved:
            body = choose(*argument_types)
            return body and call_inline(body, *argument_types)

        return choose

    return register
