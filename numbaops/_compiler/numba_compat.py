"""All of Numba's private API that the package uses. No other module imports or reaches into it.

A release of Numba that lacks a part of it is refused here, with a message that says what to install.
"""

import contextlib
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numba

NEWEST_TESTED = "0.68"


@contextlib.contextmanager
def _required() -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"numbaops does not support Numba {numba.__version__} ({error}): "
            f"upgrade numbaops, or pip install 'numba=={NEWEST_TESTED}.*'"
        ) from error


with _required():
    from numba.core import callconv, cgutils, compiler, config, errors
    from numba.core import ir as numba_ir
    from numba.core.codegen import JITCodeLibrary, JITCPUCodegen, get_host_cpu_features
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.compiler_machinery import FunctionPass, register_pass
    from numba.core.cpu import FastMathOptions
    from numba.core.dispatcher import Dispatcher, OmittedArg
    from numba.core.imputils import RefType, iternext_impl, lower_constant
    from numba.core.ir_utils import build_definitions, get_definition, guard
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys
    from numba.core.target_extension import current_target, jit_registry, target_registry
    from numba.core.targetconfig import ConfigStack
    from numba.core.typeconv import Conversion
    from numba.core.typed_passes import NopythonTypeInference
    from numba.core.typing import signature, templates
    from numba.core.untyped_passes import RewriteSemanticConstants
    from numba.misc.appdirs import AppDirs
    from numba.np.arrayobj import _empty_nd_impl, populate_array
    from numba.np.numpy_support import as_dtype, from_dtype

    # Methods that are called or overridden below. An override of one that is gone would be ignored.
    operator.attrgetter("_optimize_functions", "_optimize_final_module", "_finalize_final_module")(
        JITCodeLibrary
    )
    operator.attrgetter("_compile_for_args")(Dispatcher)
    operator.attrgetter("_pass_builder")(JITCPUCodegen)
    operator.attrgetter("_get_return_status")(callconv.CPUCallConv)


class LinkingLibrary(JITCodeLibrary):
    """A code library that collects and links LLVM modules, but neither optimises nor assembles them."""

    def _optimize_functions(self, module: Any) -> None:
        with _required():
            module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def linked_module(self) -> Any:
        with _required():
            return self._final_module


@contextlib.contextmanager
def jit_enabled() -> Iterator[None]:
    """Suspend ``NUMBA_DISABLE_JIT``, for a thread that holds the compiler lock.

    Kernels cannot run uncompiled, and the setting would also disable the parts of Numba that they use.
    """
    config.reload_config()  # or the compile itself would pick up a change to the environment
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
    try:
        yield
    finally:
        config.DISABLE_JIT = disabled


def redirect_unmatched_calls(substitute: Callable[[Any, tuple[Any, ...]], Any]) -> None:
    """Before an ``@njit`` function compiles for new arguments, ask ``substitute(function, args)``.

    If that gives a Python function, the call goes to it. Numba has no public hook for this.
    """
    compile_for_args = Dispatcher._compile_for_args

    def compile_or_redirect(function: Any, *args: Any, **kwargs: Any) -> Any:
        if (found := substitute(function, args)) is None:
            return compile_for_args(function, *args, **kwargs)
        has_rest = function.py_func.__code__.co_flags & inspect.CO_VARARGS

        def call(*given: Any) -> Any:
            values = [x.value if isinstance(x, OmittedArg) else x for x in given]
            return found(*values[:-1], *values[-1]) if has_rest else found(*values)

        return call

    Dispatcher._compile_for_args = compile_or_redirect


def load_registries(target: Any = cpu_target) -> None:
    """Have a Numba target import and register its implementations, as its first compile would."""
    target.target_context.refresh()


def load_allocator() -> None:
    """Define the functions that compiled code allocates arrays with, as Numba's first compile would."""
    with global_compiler_lock:
        rtsys.initialize(cpu_target.target_context)


def call_without_inlining(context: Any, builder: Any, compiled: Any, values: Any) -> tuple[Any, Any]:
    """Emit a call of a result of Numba's compiler. Gives the call's status and its result."""
    function, called = context.declare_function(builder.module, compiled.fndesc), compiled.signature
    return context.call_conv.call_function(
        builder, function, called.return_type, called.args, values, attrs=("noinline",)
    )


def reload_hooks(library: Any) -> set[Any]:
    """The callables that Numba pickles with a library's cached code, and calls when it loads that."""
    with _required():
        return library._reload_init


def target_machine() -> Any:
    """The llvmlite ``TargetMachine`` that Numba generates code with."""
    with _required():
        return cpu_target.target_context.codegen()._tm


def execution_engine() -> Any:
    """The llvmlite ``ExecutionEngine`` that holds this process's compiled code."""
    with _required():
        return cpu_target.target_context.codegen()._engine._ee


def run_optimizer(module: Any) -> None:
    """Run Numba's module passes, without the SLP vectoriser."""
    passes = cpu_target.target_context.codegen()._pass_builder(slp_vectorize=False)
    passes.getModulePassManager().run(module, passes)


def emit_raise(context: Any, builder: Any, info_address: Any) -> None:
    """Emit the raising of the exception whose record is at the integer `info_address`."""
    info = builder.inttoptr(info_address, callconv.excinfo_ptr_t)
    status = context.call_conv._get_return_status(builder, callconv.RETCODE_USEREXC, info)
    context.call_conv.return_status_propagate(builder, status)


def emit_empty(context: Any, builder: Any, array_type: Any, lengths: list[Any]) -> Any:
    """Emit the allocation of an array that Numba counts the references to."""
    return struct_value(_empty_nd_impl(context, builder, array_type, lengths))


def struct_value(proxy: Any) -> Any:
    """The LLVM value of a struct from ``context.make_helper`` or ``context.make_array``."""
    with _required():
        return proxy._getvalue()


def refresh_definitions(function: Any) -> None:
    """Bring the table of definitions of a function's Numba IR up to date with its blocks."""
    function._definitions = build_definitions(function.blocks)
