"""Calling a function under test, with its arguments held by position or keyword."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compiler.halves import is_float
from .comparison import assert_close, on_host

Key = int | str  # where an argument is in a call: its position or its keyword


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", repr(function))


def items_of(result: Any) -> Sequence[Any]:
    return result if isinstance(result, tuple | list) else (result,)


def is_floating(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and is_float(value.dtype)


def by_key(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[Key, Any]:
    return dict([*enumerate(args), *kwargs.items()])


def _copied(value: Any, widen: bool) -> Any:
    value = on_host(value)
    if type(value) in (list, tuple):
        return type(value)(_copied(item, widen) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        copy = np.array(value, np.float64 if widen and is_floating(value) else None, order="C")
        return copy if isinstance(value, np.ndarray) else copy[()]
    return value


def widened(arguments: dict[Key, Any]) -> dict[Key, Any]:
    return {key: _copied(value, widen=True) for key, value in arguments.items()}


def call(function: Callable[..., Any], arguments: dict[Key, Any], *first: Any) -> Any:
    args = [value for key, value in arguments.items() if isinstance(key, int)]
    return function(*first, *args, **{key: value for key, value in arguments.items() if isinstance(key, str)})


def call_guarded(function: Callable[..., Any], arguments: dict[Key, Any], *grad: Any) -> Any:
    """Call the function, and assert that it modifies no array other than `out`."""
    watched = [(f"argument {key!r}", value) for key, value in arguments.items() if key != "out"]
    watched += [("grad", value) for value in grad]
    arrays = [
        (label, item, _copied(item, widen=False)) for label, value in watched for item in items_of(value)
    ]
    result = call(function, arguments, *grad)
    for label, array, before in arrays:
        if isinstance(before, np.ndarray) and on_host(array).tobytes() != before.tobytes():
            assert_close(array, before, 0.0, 0.0, f"{name_of(function)} modified its {label}")
    return result


def parameter_keys(function: Callable[..., Any], arguments: dict[Key, Any]) -> dict[str, Key]:
    """Map the name of each parameter, in order, to its key in the call, whether or not it was passed."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    keys: dict[str, Key] = {name: i if i in arguments else name for i, name in enumerate(named)}
    for key in arguments:
        if key not in keys.values():
            keys[key if isinstance(key, str) else f"argument {key}"] = key
    return keys
