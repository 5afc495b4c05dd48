"""Running a function on traced arrays, while every call of an op on its thread goes into the graph."""

import contextlib
import os
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numba import TypingError

from .._autodiff.libraries import FRAMEWORKS
from .._autodiff.mutable import Mutable, as_constant, expose, read_all
from .._autodiff.recording import call_on_mutables, record_call
from .._autodiff.rows import assign_under_mask
from .._autodiff.rules import Arguments, rule_for
from .._autodiff.tape import Batched, Traced, base, is_live, newest, plain
from .._compiler.errors import Rejected
from .._compiler.halves import is_real
from .._compiler.nested import leaves, map_leaves
from .._dispatch.convert import interceptors, register_foreign, uninterceptedly
from .._dispatch.function import Function
from .._dispatch.packed import PackedWeight, call_packed_form
from .._dispatch.symbols import call_on_symbols
from .._lang.expressions import Symbol
from .._runtime.device_array import DeviceArray
from . import calls, indexing
from .closures import Substitution
from .graph import ARRAY, Graph, Variable
from .library import LIBRARY
from .optimizers import check_apart
from .program import Program
from .recomputation import Checkpoint, with_recomputation
from .recorder import Recorder
from .references import is_installed
from .simplify import without_dead_nodes
from .trees import as_leaf

_PACKAGE = str(Path(__file__).parents[1]) + os.sep


class Trace(Recorder):
    """While it is active, it is its thread's entry in `interceptors`."""

    def __init__(self, name: str, freeze: bool) -> None:
        super().__init__(freeze)
        self.name = name
        self.names: list[str] = []
        self.arrays: list[Mutable] = []
        """What the function was given for each input."""
        self.closed_over: dict[Variable, Any] = {}
        """The inputs that are hidden arguments, and their present values."""
        self.watched: dict[Variable, np.ndarray] = {}
        """Those, and the arrays read by reference, whose values shaped the graph."""
        self.substitution = Substitution(self._stand_in)
        self._checkpoints: list[Checkpoint] = []

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        interceptors[threading.get_ident()] = self
        try:
            yield
        except Rejected as rejected:  # from indexing, which no public function is around
            raise rejected.named(self.name) from None
        except Exception as error:
            if isinstance(error, TypingError) and "Tracer" in str(error):
                error.add_note(
                    "an @njit function cannot take a traced array: wrap it as differentiable(f, backward), "
                    "where backward may be None if no gradient is needed"
                )
            if frame := _users_frame(error):
                error.add_note(
                    f"while jit traced {self.name}, at {frame.filename}:{frame.lineno}: {frame.line}"
                )
            raise
        finally:
            del interceptors[threading.get_ident()]
            self.close()

    # Inputs

    def argument(self, name: str, leaf: Any, is_scalar: bool) -> Mutable:
        """The traced form of an array or a Python number."""
        if type(leaf) in (int, float):
            x = self.input(
                (),
                np.float64 if type(leaf) is float else np.int64 if leaf < 2**63 else np.uint64,
                is_weak=True,
            )
        elif not is_real(leaf.dtype) or not leaf.dtype.isnative:
            raise TypeError(
                f"{self.name}: {name} has dtype {leaf.dtype}, but must hold native reals of up to 64 bits"
            )
        else:
            x = self.input(leaf.shape, leaf.dtype, type(leaf) is DeviceArray)
        self.names.append(name)
        self.arrays.append(Mutable.kind(x, is_scalar))
        return self.arrays[-1]

    def _stand_in(self, name: str, x: Any) -> Mutable:
        array = self.argument(name, leaf := as_leaf(x), False)
        self.closed_over[array.read()] = leaf
        return array.laid_out_like(leaf) if type(leaf) is np.ndarray else array

    def call_function(self, f: Any, freeze: bool, args: Any, kwargs: Any, is_local: bool = False) -> Any:
        """Trace `f`, which may be a jitted function inside the outermost one.

        One that `is_local` was made during this trace, so what it closes over is traced already.
        """
        outer, self.freeze = self.freeze, self.freeze or freeze
        try:
            return (f if self.freeze or is_local else self.substitution.of_function(f))(*args, **kwargs)
        finally:
            self.freeze = outer

    def recomputed(self, call: Callable[[], Any]) -> Any:
        """Trace the call of a `checkpoint`, which takes the place of any inside it."""
        start, before = len(self.graph.nodes), len(self._checkpoints)
        result = call()
        kept = {y for y in map(base, leaves(read_all(result))) if type(y) is Variable}
        self._checkpoints[before:] = [Checkpoint(start, len(self.graph.nodes), kept)]
        return result

    def finish(self) -> Graph:
        return with_recomputation(super().finish(), self._checkpoints)

    def stage(self, x: np.ndarray) -> Any:
        """See `staged`."""
        return Mutable.kind(self.lift(as_constant(x)))

    # Values that Python needs

    def concrete(self, x: Variable, use: str) -> np.ndarray:
        """The values of `x`, unless they depend on an argument. The program then holds while they stay."""
        self.check_open()
        graph = without_dead_nodes(Graph(self.graph.inputs, self.graph.nodes, [x]))
        needed = {x}.union(*[node.inputs for node in graph.nodes])
        inputs = [(name, y) for name, y in zip(self.names, self.graph.inputs) if y in needed]
        if arguments := [name for name, y in inputs if y not in self.closed_over]:
            raise TypeError(
                f"{use} must be known when jit traces, but it depends on {arguments[0]}, which is a run-time "
                "value. Name it in static_argnums or static_argnames, or use np.where for a condition"
            )
        if x.on_gpu:
            raise TypeError(f"{use} must be known when jit traces, but it is on a GPU")
        self.watched |= {y: self.closed_over[y] for _, y in inputs}
        held = [node for node in graph.nodes if node.op == ARRAY and not node.arguments[0].is_frozen]
        self.watched |= {node.results[0]: node.arguments[0].array for node in held}
        program = Program(Graph([y for _, y in inputs], graph.nodes, [x]), [name for name, _ in inputs])
        return uninterceptedly(program.run, [self.closed_over[y] for _, y in inputs])[0]

    def item_at(self, x: Mutable, key: tuple[Any, ...]) -> Any:
        key = indexing.settled(self, key)
        return indexing.item_at(self, x, key) if Variable in map(type, key) else x.item_at(key)

    def assign(self, x: Mutable, key: tuple[Any, ...], values: Any) -> None:
        if len(key) == 1 and getattr(key[0], "dtype", None) == np.bool_ and key[0].shape:
            if assign_under_mask(x, self.lift(key[0]), values):
                return
        key = indexing.settled(self, key)
        if Variable in map(type, key):
            indexing.assign(self, x, key, values)
        else:
            x.assign(key, values)

    # Calls of ops

    def __call__(self, function: Function, arguments: Arguments) -> Any:
        if any(type(arguments[name]) is PackedWeight for name in function.arrays):
            return call_packed_form(function, arguments)
        classes = set(map(type, leaves(list(arguments.values()))))
        if Symbol in classes:
            return call_on_symbols(function, arguments)
        if Mutable.kind in classes or classes.isdisjoint((Variable, Traced, Batched)):
            return self._call_from_user(function, arguments, Mutable.kind in classes)
        return self._call_on_values(function, arguments)

    def _with_variables(self, function: Function, arguments: Arguments) -> Arguments:
        """Plain arrays become variables before a tape can copy them, and options lose their tapes."""
        for name, x in arguments.items():
            if name in function.arrays or name == "saved":
                arguments[name] = map_leaves(
                    lambda leaf: self.lift(leaf) if type(leaf) is np.ndarray else leaf, x
                )
            elif name != "out" and x is not None:
                if any(map(is_live, leaves(x))):
                    raise TypeError(
                        f"{function.name}: {name} is an option, with no gradient: pass stop_gradient({name})"
                    )
                arguments[name] = map_leaves(plain, x)
        return arguments

    def _call_from_user(self, function: Function, arguments: Arguments, is_traced: bool) -> Any:
        check_apart(function, arguments)
        for name in rule_for(function).writes(arguments):
            if any(hasattr(x, "shape") and not isinstance(x, Mutable) for x in leaves(arguments[name])):
                raise TypeError(
                    f"{function.name}: {name} is written to, but it is a plain array, which jit "
                    "cannot change. Pass it as an argument, or make it with np.zeros(shape, like=x)"
                )
        if self.freeze and not is_traced:
            return uninterceptedly(function.public, **arguments)
        if (
            any(isinstance(x, Mutable) for x in leaves([arguments[name] for name in function.arrays]))
            or arguments.get("out") is not None
        ):
            for name in function.arrays:
                arguments[name] = map_leaves(
                    lambda x: self.stage(x) if type(x) is np.ndarray else x, arguments[name]
                )
            return call_on_mutables(function, arguments, self._call_on_values)
        return map_leaves(expose, self._call_on_values(function, read_all(arguments)))

    def _call_on_values(self, function: Function, arguments: Arguments) -> Any:
        arguments = self._with_variables(function, arguments)
        if newest(leaves(list(arguments.values()))) is not None:
            return record_call(function, arguments)
        return calls.record(self, function, arguments)


def _users_frame(error: Exception) -> traceback.FrameSummary | None:
    """The innermost frame that is not ours, and if possible not a library's either."""
    ours = _PACKAGE, "<numbaops", contextlib.__file__
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)]
    return max(reversed(frames), key=lambda frame: not is_installed(frame.filename), default=None)


def _outside_a_trace(function: Function, arguments: Arguments) -> Any:
    raise TypeError(
        f"{function.name}: a traced array was kept after its jitted function returned, or is used on another "
        "thread: return it instead"
    )


register_foreign(lambda cls: cls is Variable, _outside_a_trace)
FRAMEWORKS.append((lambda cls: cls is Variable, lambda: LIBRARY))
