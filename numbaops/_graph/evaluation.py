"""Abstract evaluation: the shapes of a routine's results, and if values do not change them, its launches."""

import contextlib
import functools
import inspect
from typing import Any, NamedTuple

import numpy as np

from .._compiler.errors import Rejected
from .._compiler.float_mode import in_default_mode
from .._dispatch.convert import uninterceptedly
from .._dispatch.transfer import to_device
from .._runtime.arrays import Shape, gpu
from .._runtime.device_array import DeviceArray
from .._runtime.placeholders import NeedsValues, Placeholder, Recording
from .._runtime.threads import get_num_threads
from .graph import Routine, RunTime, Spec, instances, replaced

SIZED_BY_VALUES = frozenset(
    [
        "batched_nms",
        "embedding_backward_sparse",
        "hardest_examples",
        "multiclass_nms",
        "nms",
        "proposal_targets",
        "proposals",
    ]
)
"""The functions whose results' shapes a graph cannot know."""

_EXAMPLES = None, 0.0, 1.0, -np.inf, np.inf
"""What run-time options are tried with, since one may have to lie beyond another. None is their default."""


class Layout(NamedTuple):
    """What stands for an array among a routine's arguments. Without `strides` it is C-contiguous."""

    shape: Shape
    dtype: np.dtype[Any]
    strides: Shape | None = None


def invoke(routine: Routine, arguments: Any) -> Any:
    """Run `routine` in the interpreter, on arrays or placeholders."""
    op = routine.op
    try:
        if op is None:
            return routine.function(*arguments)
        named = {
            name: kind.convert(name, x.array[()]) if type(x) is RunTime else x
            for (name, kind), x in zip(op.kinds.items(), arguments)
        }
        results = in_default_mode(routine.function, **named)
    except Rejected as rejected:
        raise rejected.named(routine.name) from None
    return results[0] if op.saves and not op.keeps else results


def on_placeholders(routine: Routine, arguments: Any) -> tuple[Recording, Any] | None:
    """The recording and the results of a call with a `Layout` for each array, unless it needs values."""
    return _recorded(routine, arguments, get_num_threads())


@functools.lru_cache(maxsize=4096)
def _recorded(routine: Routine, arguments: Any, threads: int) -> tuple[Recording, Any] | None:
    """Some fronts divide their work by the number of `threads`, which changes no result."""
    if routine.in_python or any(type(x) is RunTime for x in arguments):
        return None
    recording = Recording()
    given = replaced(Layout, lambda x: recording.operand(*x), arguments)
    try:
        results = uninterceptedly(invoke, routine, given)
    except NeedsValues:
        return None
    return None if instances(np.ndarray, (results,)) else (recording, results)


def _recorded_on_gpu(routine: Routine, arguments: Any) -> tuple[Any, Any] | None:
    """`on_placeholders` for arrays on a GPU."""
    if routine.is_users:
        return None
    recording = gpu().Recording(gpu().place_of(None))
    given = replaced(Layout, lambda x: recording.run(gpu().allocate, x.shape, x.dtype, None), arguments)
    try:
        return recording, uninterceptedly(recording.run, invoke, routine, given)
    except NeedsValues:
        return None


@functools.lru_cache(maxsize=4096)
def result_specs(routine: Routine, arguments: Any, on_gpu: bool) -> Any:
    """The call's results, with a `Spec` for each array. Bad input raises what it would in a real call.

    An array that occurs twice has the same object as its spec.
    """
    errors = []
    for example in _EXAMPLES if RunTime in map(type, arguments) else [None]:
        settled = tuple([_settled(routine, k, x, example) for k, x in enumerate(arguments)])
        try:
            recorded = (_recorded_on_gpu if on_gpu else on_placeholders)(routine, settled)
            results = (
                uninterceptedly(_on_constants, routine, settled, on_gpu) if recorded is None else recorded[1]
            )
            break
        except (ValueError, IndexError) as error:
            errors.append(error)
    else:
        raise errors[0]
    specs: dict[int, Spec] = {}
    arrays: Any = np.ndarray | np.generic | DeviceArray | Placeholder
    return replaced(arrays, lambda y: specs.setdefault(id(y), Spec(y.shape, y.dtype)), results)


def _settled(routine: Routine, position: int, argument: Any, example: float | None) -> Any:
    """`argument`, or a value for it if it is an option that is known only at run time."""
    if type(argument) is not RunTime:
        return argument
    is_real = argument.array.dtype.kind == "f"
    if example is not None:
        return example if is_real else int(example > 0)
    default = list(routine.op.parameters.values())[position].default
    return (0.5 if is_real else 1) if default is None or default is inspect.Parameter.empty else default


def _on_constants(routine: Routine, arguments: Any, on_gpu: bool) -> Any:
    def trial(make: Any) -> Any:
        def array(x: Layout) -> Any:
            return DeviceArray.wrap(to_device(make(*x[:2]))) if on_gpu else make(*x[:2])

        with np.errstate(all="ignore"):
            return invoke(routine, replaced(Layout, array, arguments))

    for make in np.zeros, np.ones:  # some ops reject zeros, as weights say, and solvers reject both
        with contextlib.suppress(ValueError, ZeroDivisionError):
            return trial(make)
    return trial(_identities)


def _identities(shape: Shape, dtype: Any) -> np.ndarray:
    return np.broadcast_to(np.eye(shape[-2], shape[-1]) if len(shape) > 1 else 1, shape).astype(dtype, "C")
