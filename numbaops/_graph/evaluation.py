"""Abstract evaluation: the shapes of a routine's results, and if values do not change them, its launches."""

import functools
import inspect
from typing import Any, NamedTuple

import numpy as np

from .._compiler.errors import Rejected
from .._compiler.float_mode import in_default_mode
from .._dispatch.convert import uninterceptedly
from .._dispatch.transfer import to_device
from .._runtime.arrays import Shape
from .._runtime.device_array import DeviceArray
from .._runtime.placeholders import NeedsValues, Placeholder, Recording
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


@functools.lru_cache(maxsize=4096)
def on_placeholders(routine: Routine, arguments: Any) -> tuple[Recording, Any] | None:
    """The recording and the results of a call with a `Layout` for each array, unless it needs values."""
    if routine.in_python or any(type(x) is RunTime for x in arguments):
        return None
    recording = Recording()
    given = replaced(Layout, lambda x: recording.operand(*x), arguments)
    try:
        results = invoke(routine, given)
    except NeedsValues:
        return None
    return None if instances(np.ndarray, (results,)) else (recording, results)


@functools.lru_cache(maxsize=4096)
def result_specs(routine: Routine, arguments: Any, on_gpu: bool) -> Any:
    """The call's results, with a `Spec` for each array. Bad input raises what it would in a real call.

    An array that occurs twice has the same object as its spec.
    """
    settled = tuple([_example(routine, k, x) if type(x) is RunTime else x for k, x in enumerate(arguments)])
    recorded = None if on_gpu else on_placeholders(routine, settled)
    results = uninterceptedly(_on_constants, routine, settled, on_gpu) if recorded is None else recorded[1]
    specs: dict[int, Spec] = {}
    arrays: Any = np.ndarray | np.generic | DeviceArray | Placeholder
    return replaced(arrays, lambda y: specs.setdefault(id(y), Spec(y.shape, y.dtype)), results)


def _example(routine: Routine, position: int, option: RunTime) -> Any:
    """A valid value for an option that is known only at run time, and so changes no shape."""
    default = list(routine.op.parameters.values())[position].default
    is_real = option.array.dtype.kind == "f"
    return (0.5 if is_real else 1) if default is None or default is inspect.Parameter.empty else default


def _on_constants(routine: Routine, arguments: Any, on_gpu: bool) -> Any:
    def trial(make: Any) -> Any:
        def array(x: Layout) -> Any:
            return DeviceArray.wrap(to_device(make(*x[:2]))) if on_gpu else make(*x[:2])

        with np.errstate(all="ignore"):
            return invoke(routine, replaced(Layout, array, arguments))

    try:
        return trial(np.zeros)
    except (ValueError, ZeroDivisionError, np.linalg.LinAlgError):  # some ops reject zeros, as weights say
        return trial(np.ones)
