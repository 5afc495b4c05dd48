"""Functions compiled to machine code once, and called by symbol from Python and compiled code.

Each specialisation exports a *task*, ``error = task(packed, lo, hi)``, where ``packed`` points to
the arguments followed by room for the result, and ``error`` is 0 or Numba's record of an exception.
Callers link to the task, so that no caller compiles its body again. A task computes in its thread's
floating-point mode, which the outermost caller sets: see `float_mode`.
"""

import contextlib
import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from llvmlite import binding, ir
from numba import types

from . import cache, signatures
from .extend import Resolved, compiles
from .float_mode import emit_in_default_mode, in_default_mode
from .host import CPU_FEATURES, REGISTER_BYTES, has_feature
from .inline import UnoptimizedLibrary, lower
from .interrupts import uninterrupted
from .nested import leaves
from .numba_compat import (
    cgutils,
    emit_raise,
    global_compiler_lock,
    reload_hooks,
    run_optimizer,
    target_machine,
)
from .python_entry import WORD, Entry, as_builtin
from .standard_builtins import standard_builtins

TASK = ir.FunctionType(WORD, [WORD] * 3)


class Recorded:
    """An argument that records the calls that it is passed to, in place of their being made."""

    __slots__ = ()

    def record(self, function: "Compiled", args: tuple[Any, ...]) -> None:
        raise NotImplementedError


class Compiled:
    """A function compiled by Numba for each signature that it meets, and cached on disk.

    It runs without the GIL, borrows its arrays, and cannot allocate them (see `scratch`). Its
    arguments are arrays, ints, floats, bools, None and tuples of these. Its return annotation,
    None, int or float, is its return type.
    """

    leading = 0
    """How many of the first parameters are the task's ``lo`` and ``hi``, not packed arguments."""

    allocates = False
    """Whether it may allocate, as a front does. It is then only a task: Python cannot call it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.entry: Callable[..., Any] = self._specialize
        self._addresses: dict[tuple[Any, ...], int] = {}
        self._entries: dict[tuple[Any, ...], Callable[..., Any]] = {}
        functools.update_wrapper(self, function, updated=())
        compiles(self)(self._resolve_call)

    def __call__(self, *args: Any) -> Any:
        return self.entry(*args)

    @functools.cached_property
    def _views(self) -> list[str]:
        return [
            signatures.view_of(p.annotation) for p in inspect.signature(self.function).parameters.values()
        ]

    @property
    def _return_type(self) -> Any:
        return {None: types.none, int: types.int64, float: types.float64}[
            self.function.__annotations__["return"]
        ]

    def signature(self, given: Any) -> tuple[Any, ...]:
        if len(given) != len(self._views):
            raise TypeError(f"{self.function.__name__} takes {len(self._views)} arguments, not {len(given)}")
        return tuple(map(signatures.canonical, given, self._views))

    def symbol(self, signature: tuple[Any, ...]) -> str:
        """The name of the task for `signature`, which is loaded or compiled if need be."""
        with standard_builtins():
            return uninterrupted(self._load_or_compile, signature)

    def address(self, signature: tuple[Any, ...]) -> int:
        """The address of that task."""
        if signature not in self._addresses:
            self._addresses[signature] = uninterrupted(
                lambda: cache.address(self._load_or_compile(signature))
            )
        return self._addresses[signature]

    def _load_or_compile(self, signature: tuple[Any, ...]) -> str:
        symbol = f"numbaops_{self.function.__name__}_{cache.digest(identity_of(self), str(signature))}"
        if not cache.load(symbol):
            with _without_collections():
                module, needs = self.build(symbol, signature)
            cache.store(symbol, target_machine().emit_object(module), needs)
        return symbol

    @global_compiler_lock
    def assembly(self, *args: Any) -> str:
        """The machine code for these arguments, as text."""
        signature = self.signature([signatures.type_of_argument(signatures.plain(arg)) for arg in args])
        return str(target_machine().emit_assembly(self.build("task", signature)[0]))

    def _specialize(self, *args: Any) -> Any:
        """Called when no entry so far takes these arguments: add the one that does, and call it."""
        for leaf in leaves(args):
            if isinstance(leaf, Recorded):
                return leaf.record(self, args)
        args = signatures.plain(args)
        signature = self.signature([signatures.type_of_argument(arg) for arg in args])
        if signature not in self._entries:
            with standard_builtins():
                uninterrupted(self._add_entry, signature)
        return self._entries[signature](*args)

    def _add_entry(self, signature: tuple[Any, ...]) -> None:
        if signature not in self._entries:  # another thread may have added it meanwhile
            symbol = self._load_or_compile(signature)
            self._entries[signature] = as_builtin(symbol, cache.address(f"{symbol}_entry"), self.entry)
            self._use(self._entries[signature])

    def _use(self, entry: Callable[..., Any]) -> None:
        self.entry = entry

    def _resolve_call(self, *given: Any) -> Resolved:
        signature = self.signature(given)

        def emit(context: Any, builder: Any, values: list[Any]) -> Any:
            values = [signatures.convert(context, builder, *item) for item in zip(values, given, signature)]
            error, result = self.emit_call(context, builder, signature, values)
            propagate(context, builder, error)
            return result

        return self._return_type, emit

    def emit_task(self, context: Any, builder: Any, signature: tuple[Any, ...]) -> Any:
        """Declare the task in the code being written, and note that this code needs it."""
        symbol = self._load_or_compile(signature)  # the compiler is running, and so holds its lock
        reload_hooks(context.active_code_library).add(cache.Dependency(symbol))
        return cgutils.get_or_insert_function(builder.module, TASK, symbol)

    def emit_call(self, context: Any, builder: Any, signature: Any, values: Any, task: Any = None) -> Any:
        """Emit a call on this thread. Gives the task's error and its result."""
        task = task or self.emit_task(context, builder, signature)
        packed = self.pack(context, builder, signature, values)
        bounds = values[: self.leading] or [WORD(0), WORD(0)]
        error = builder.call(task, [builder.ptrtoint(packed, WORD), *bounds])
        return error, builder.extract_value(builder.load(packed), len(values) - self.leading)

    def _packed_type(self, context: Any, signature: Any) -> Any:
        members = (*signature[self.leading :], self._return_type)
        return ir.LiteralStructType([context.get_value_type(member) for member in members])

    def pack(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = cgutils.alloca_once(builder, self._packed_type(context, signature))
        for index, value in enumerate(values[self.leading :]):
            builder.store(value, cgutils.gep_inbounds(builder, packed, 0, index))
        return packed

    def _emit_entry(self, entry: Entry, signature: Any, values: Any, task: Any) -> tuple[Any, Any]:
        run = functools.partial(self.emit_call, entry.context, entry.builder, signature, values, task)
        return entry.without_gil(cgutils.true_bit, run)

    def build(self, symbol: str, signature: tuple[Any, ...]) -> tuple[Any, list[str]]:
        """The optimised LLVM module of a specialisation, and the symbols that it needs."""
        body = lower(self.function, signature, nrt=self.allocates, return_type=self._return_type)
        context = body.target_context
        library = UnoptimizedLibrary(context.codegen(), symbol)
        library.add_linking_library(body.library)
        module = context.create_module(symbol)
        with context.push_code_library(library):
            task = self._write_task(context, _new_task(module, symbol), body)
            if not self.allocates:
                entry = Entry(context, module, f"{symbol}_entry")
                values = entry.arguments(signature, self._views)
                run = functools.partial(self._emit_entry, entry, signature, values, task)
                error, result = emit_in_default_mode(entry.builder, run)
                entry.finish(error, self._return_type, result)
        library.add_ir_module(module)
        library.finalize()
        return _optimize(library.linked_module, symbol), sorted(reload_hooks(library))

    def _write_task(self, context: Any, task: Any, body: Any) -> Any:
        builder = ir.IRBuilder(task.append_basic_block())
        packed = builder.inttoptr(task.args[0], self._packed_type(context, body.signature.args).as_pointer())
        *slots, result_slot = (
            cgutils.gep_inbounds(builder, packed, 0, i) for i in range(len(packed.type.pointee))
        )
        values = [*task.args[1 : 1 + self.leading], *map(builder.load, slots)]
        status, result = context.call_internal_no_propagate(builder, body.fndesc, body.signature, values)
        with cgutils.if_unlikely(builder, status.is_error):
            builder.ret(builder.ptrtoint(status.excinfoptr, WORD))
        if self._return_type != types.none:
            builder.store(result, result_slot)
        builder.ret(WORD(0))
        return task


def _new_task(module: Any, symbol: str) -> Any:
    task = ir.Function(module, TASK, symbol)
    task.attributes.add("noinline")
    # LLVM would otherwise split 512-bit vectors in two. llvmlite knows no such attribute.
    set.add(task.attributes, f'"prefer-vector-width"="{8 * REGISTER_BYTES}"')
    if has_feature("avx2"):  # or for some processors it would make a gather a branch for each lane
        set.add(task.attributes, f'"target-features"="{CPU_FEATURES},+fast-gather"')
    return task


def generated_task(name: str, identity: Any, write: Callable[[Any], None]) -> int:
    """The address of a task whose code `write` emits, which `identity` and the shared layers determine."""

    def load_or_compile() -> int:
        symbol = f"numbaops_{name}_{cache.digest(identity_of(_new_task), identity)}"
        if not cache.load(symbol):
            module = ir.Module(symbol)
            module.triple, module.data_layout = target_machine().triple, str(target_machine().target_data)
            in_default_mode(write, _new_task(module, symbol))
            optimized = _optimize(binding.parse_assembly(str(module)), symbol)
            cache.store(symbol, target_machine().emit_object(optimized), ())
        return cache.address(symbol)

    return uninterrupted(load_or_compile)


def compiled(function: Callable[..., Any]) -> Compiled:
    """Make `function` a `Compiled` function that runs on its caller's thread."""
    return Compiled(function)


def call_task(builder: Any, task: Any, packed: Any, lo: Any, hi: Any) -> Any:
    """Emit a call of the task whose address is the integer `task`."""
    return builder.call(builder.inttoptr(task, TASK.as_pointer()), [packed, lo, hi])


def propagate(context: Any, builder: Any, error: Any) -> None:
    """Emit the raising of a task's `error`, unless it is 0."""
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, error)):
        emit_raise(context, builder, error)


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Compiling makes many long-lived objects, which the collector would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def identity_of(item: Any) -> Any:
    """What determines a function's code: its name, its closure, and the sources that it can reach.

    Those are the shared layers and its own family, since no family calls another's kernels.
    """
    if isinstance(item, tuple):
        return [identity_of(part) for part in item]
    function = getattr(item, "__wrapped__", item)
    if not inspect.isfunction(function):
        return repr(item)
    family = Path(str(sys.modules[function.__module__].__file__)).parent
    folders = [*(cache.PACKAGE / layer for layer in cache.SHARED_LAYERS), family]
    closure = tuple(cell.cell_contents for cell in function.__closure__ or ())
    place = function.__module__, function.__qualname__, function.__code__.co_firstlineno
    return place, [cache.source_digest(folder) for folder in folders], identity_of(closure)


def _optimize(module: Any, symbol: str) -> Any:
    # Internal names would stay in the object. The loader would then take them for a later module's weak
    # functions of the same names, although the optimiser has changed how they are called.
    for item in (*module.functions, *module.global_variables):
        if not item.is_declaration and item.name not in (symbol, f"{symbol}_entry"):
            item.linkage = binding.Linkage.private
    run_optimizer(module)
    return module
