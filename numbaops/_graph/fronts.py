"""A front compiled as a task, for a call whose launches depend on values.

It is compiled once for each op and types, whatever the shapes, and is cached as a kernel is.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import types

from .._compiler import signatures
from .._compiler.halves import element_type
from .._compiler.inline import compiled_as
from .._compiler.native import Compiled
from .._compiler.numba_compat import load_allocator
from .._compiler.static import Static, type_of
from .._compiler.tuples import each
from .._dispatch.from_compiled import inlined
from .._lang import Array, address_of
from .._runtime.arrays import SKIP, check_shape, copy
from .._runtime.placeholders import Launch, Placeholder, Recording, pack
from .graph import RunTime, instances, replaced
from .steps import Call
from .views import View


class Unsigned(NamedTuple):
    """A seed that is too large for int64, as the int64 with its bits."""

    bits: int


def _opened(argument: Any) -> Any:
    """An argument as the front takes it."""


@compiled_as(_opened)
def _compiled_opened(argument: Any) -> Any:
    cls = getattr(argument, "instance_class", None)
    if cls is RunTime:
        return lambda argument: argument.array[()]
    return (lambda argument: np.uint64(argument.bits)) if cls is Unsigned else lambda argument: argument


def _deliver(results: Any, targets: Any) -> None:
    """Copy what the front allocated itself, such as ``saved``, to where the program expects it."""


@compiled_as(_deliver)
def _compiled_deliver(results: Any, targets: Any) -> Any:
    def one(results: Array, targets: Array) -> None:
        if address_of(results) != address_of(targets):
            check_shape("a result", results, targets.shape)
            copy(np.ascontiguousarray(results), targets)

    def several(results: Any, targets: Any) -> None:
        each(_deliver, (results, targets))

    if isinstance(targets, types.Array):
        return one
    return several if isinstance(targets, types.BaseTuple) and len(targets) else lambda results, targets: None


class _Front(Compiled):
    """A task that may allocate. Python never calls it directly."""

    allocates = True

    def address(self, signature: tuple[Any, ...]) -> int:
        load_allocator()
        return super().address(signature)


@functools.cache
def compiled_front(front: Any) -> Compiled:
    """``task(arguments, targets)``, which calls `front` and leaves its results in `targets`."""
    inlined(front)

    def call_front(arguments: Any, targets: Any) -> None:
        _deliver(front(*each(_opened, (arguments,))), targets)

    return _Front(call_front)


def launch_of(call: Call) -> tuple[Launch, list[View]]:
    """The launch, and the views that it numbers."""
    op, arguments, targets = call.routine.op, list(call.arguments), call.results
    if op.has_out:
        arguments[-1] = with_outs(arguments[-1], targets[0] if op.keeps else targets)
    if op.saves and not op.keeps:
        targets = targets, None
    for position, (name, kind) in enumerate(op.kinds.items()):
        if name == "like":
            arguments[position] = None
        elif getattr(kind, "static", False):
            arguments[position] = Static(arguments[position])
        elif type(arguments[position]) is int and arguments[position] >= 2**63:
            arguments[position] = Unsigned(arguments[position] - 2**64)
    given, recording = (tuple(arguments), targets), Recording()
    values = replaced(View, lambda x: recording.operand(x.shape, x.dtype, x.numpy_strides), given)
    signature = tuple(_type(values))
    task = functools.partial(compiled_front(op.front).address, signature)
    return Launch(task, *pack(signature, values), 1, 0), instances(View, given)


def with_outs(skipped: Any, results: Any) -> Any:
    """The ``out`` that makes a front write to `results`. `skipped` is the one that was recorded."""
    if skipped is None:
        return results
    return tuple([SKIP if given is SKIP and y is None else y for given, y in zip(skipped, results)])


def _type(x: Any) -> Any:
    if isinstance(x, tuple):
        return types.BaseTuple.from_types([_type(item) for item in x], type(x))
    if type(x) is Placeholder:
        return types.Array(element_type(x.dtype), x.ndim, "C" if x.flags.c_contiguous else "A")
    if isinstance(x, type):
        return type_of(x)
    return x if isinstance(x, Static) else Static(x) if x is SKIP else signatures.type_of_argument(x)
