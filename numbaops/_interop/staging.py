"""What both bridges need to put a call in a graph: as a name, a flat list of arrays, and JSON."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._autodiff.rules import Arguments, rule_for
from .._compiler.errors import Rejected
from .._compiler.nested import leaves, map_leaves
from .._dispatch.convert import as_array
from .._dispatch.function import Function
from .._dispatch.records import function_named
from .._dispatch.transfer import to_numpy
from .._graph import calls
from .._graph.evaluation import SIZED_BY_VALUES
from .._graph.graph import Spec
from .._graph.recorder import Recorder
from .._runtime.arrays import SKIP
from .._runtime.device_array import DeviceArray


def obstacle(function: Function, arguments: Arguments) -> str:
    """The reason that this call cannot be part of a graph, or "" if it can."""
    if function.key in SIZED_BY_VALUES:
        return "the size of its result depends on the values"
    return "".join(f"it writes to {name}" for name in rule_for(function).writes(arguments)[:1])


def is_array(x: Any) -> bool:
    return hasattr(x, "shape")


def with_host_seeds(function: Function, arguments: Arguments) -> Arguments:
    """`arguments`, with each seed that is an array as a NumPy scalar, which may use all 64 bits."""
    for name in function.seeds:
        if isinstance(arguments[name], np.ndarray | DeviceArray):
            arguments = arguments | {name: to_numpy(arguments[name])[()]}
    return arguments


@functools.cache
def options(function: Function) -> frozenset[str]:
    """The parameters that are constants: they have no gradient, and a graph fixes their values."""
    return frozenset(function.kinds.keys() - {*function.arrays, *function.seeds, "saved", "out"})


def traced_option(function: Function, name: str) -> TypeError:
    """The error for an option whose value a graph does not know."""
    return TypeError(
        f"{function.name}: {name} is traced, but it is an option, which is a constant and has no gradient: "
        "pass a Python number, or write the formula with ops that take it as an array"
    )


def stack_sequences(
    function: Function, arguments: Arguments, cls: type, stack: Callable[[Any], Any]
) -> Arguments:
    """The array arguments that were given as nested tuples or lists with a `cls` in them, after `stack`.

    The kernels read such a sequence as one array, so the framework must see it as one too.
    """

    found = {}
    for name, kind in function.arrays.items():
        x = arguments[name]
        if kind.holds == "group" or kind.in_place or not _is_sequence_with(x, cls):
            continue
        if not kind.several:
            found[name] = _stacked(function, name, x, cls, stack)
        elif any(_is_sequence_with(item, cls) for item in x):
            found[name] = tuple(_stacked(function, name, item, cls, stack) for item in x)
    return found


def _is_sequence_with(x: Any, cls: type) -> bool:
    return isinstance(x, (tuple, list)) and any(isinstance(leaf, cls) for leaf in leaves(x))


def _stacked(function: Function, name: str, x: Any, cls: type, stack: Callable[[Any], Any]) -> Any:
    if not _is_sequence_with(x, cls):
        return x
    try:
        return stack(map_leaves(lambda leaf: leaf if isinstance(leaf, cls) else as_array(name, leaf), x))
    except Rejected as rejected:
        raise rejected.named(function.name) from None
    except (RuntimeError, TypeError, ValueError) as error:  # parts of unequal shapes
        raise ValueError(f"{function.name}: {name} cannot be read as an array: {error}") from None


def flatten_call(function: Function, arguments: Arguments) -> tuple[str, list[Any]]:
    """`flatten` for a call's arguments. Options, and seeds given as NumPy integers, go into the JSON."""

    def constant(x: Any) -> Any:
        return np.dtype(x).name if isinstance(x, type | np.dtype) else np.asarray(x).tolist()

    known = [name for name in function.seeds if isinstance(arguments[name], np.ndarray | np.generic)]
    return flatten(
        arguments | {name: map_leaves(constant, arguments[name]) for name in (*options(function), *known)}
    )


def flatten(tree: Any, merge: bool = False) -> tuple[str, list[Any]]:
    """`tree` as JSON, and its arrays. With `merge`, one that occurs twice is listed once."""
    arrays: list[Any] = []

    def encode(x: Any) -> Any:
        if not is_array(x):
            return {"@": "skip"} if x is SKIP else x
        position = next((i for i, other in enumerate(arrays) if merge and other is x), len(arrays))
        arrays[position : position + 1] = [x]
        return {"@": position}

    return json.dumps(map_leaves(encode, tree)), arrays


def unflatten(layout: str, arrays: Sequence[Any]) -> Any:
    """The inverse of `flatten`."""

    def decode(x: Any) -> Any:
        if isinstance(x, list):
            return tuple(map(decode, x))
        if isinstance(x, dict) and "@" in x:
            return SKIP if x["@"] == "skip" else arrays[x["@"]]
        return {key: decode(item) for key, item in x.items()} if isinstance(x, dict) else x

    return decode(json.loads(layout))


@functools.lru_cache(maxsize=1024)
def infer(key: str, layout: str, specs: tuple[Spec, ...], on_gpu: bool) -> tuple[str, list[Spec]]:
    """The layout and the specs of a call's results, as `jit` finds them. Bad input gets its usual error."""
    recorder = Recorder()
    arrays = [recorder.input(*spec, on_gpu and bool(spec.shape)) for spec in specs]
    results = calls.record(recorder, function_named(key), unflatten(layout, arrays))
    results_layout, arrays = flatten(results, merge=True)
    return results_layout, [Spec(tuple(x.shape), x.dtype) for x in arrays]


def arrays_in(results: Any, layout: str, specs: Sequence[Spec], name: str) -> list[Any]:
    """The arrays of a call's real `results`, in the order that `infer` gave."""
    markers = [object() for _ in specs]
    found = dict(zip(leaves(unflatten(layout, markers)), leaves(results)))
    arrays = [found[marker] for marker in markers]
    if [tuple(x.shape) for x in arrays] != [spec.shape for spec in specs]:
        raise ValueError(f"{name}: the size of its result depends on the values, so it cannot be compiled")
    return arrays


def on_stream(x: Any, stream: int) -> DeviceArray:
    """A view of the GPU array `x`, for which kernels are queued on a framework's `stream`."""
    view = DeviceArray.wrap(x)
    view.stream = stream or None
    return view
