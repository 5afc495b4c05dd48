"""From a call's nested arguments to a key and a flat list, and from a flat list to its nested results."""

import dataclasses
import enum
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from .._autodiff.mutable import Mutable, as_constant
from .._compiler.nested import children, map_leaves, paths_in, rebuilt
from .._dispatch.convert import foreign_rank
from .._runtime.device_array import DeviceArray, is_on_gpu

_STATIC = bool, np.bool_, str, bytes, type(None), type, np.dtype, enum.Enum


class Foreign(Exception):
    """An argument is an array of a tape or of a framework, which must see each op."""


class Unsupported(Exception):
    """An argument that is neither data nor static. It holds that argument, and the reason."""


class Static:
    """An argument that is part of the key."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def flatten(items: Any, key: list[Any], leaves: list[Any]) -> None:
    """Add to `key` all that a program depends on, and to `leaves` what it reads at run time."""
    for x in items:
        cls = type(x)
        if cls is ndarray:
            key += x.shape, x.dtype
            leaves.append(x)
        elif cls is float or (cls is int and -(2**63) <= x < 2**63):
            key.append(cls)
            leaves.append(x)
        elif cls is list or cls is tuple:
            key += cls, len(x)
            flatten(x, key, leaves)
        elif cls is dict:
            key += cls, *x, *map(type, x), len(x)
            flatten(x.values(), key, leaves)
        elif (parts := children(x)) is not None:
            names = map(_typed, x) if isinstance(x, dict) else ()
            key += cls, *names, len(parts), *_other_attributes(x, len(parts))
            flatten(parts, key, leaves)
        elif (leaf := as_leaf(x)) is None:
            key.append(_typed(x.value if cls is Static else x))
        else:
            key += (cls, leaf.shape, leaf.dtype) if hasattr(leaf, "shape") else (type(leaf), leaf >= 2**63)
            leaves.append(leaf)


def _other_attributes(x: Any, count: int) -> list[Any]:
    """The key of the attributes that are not among a container's `count` parts. They are static."""
    attributes = getattr(x, "__dict__", x)
    fields = getattr(x, "__dataclass_fields__", ())
    if attributes is x or (fields and len(attributes) == count):
        return []
    try:
        return [(name, _typed(value)) for name, value in attributes.items() if name not in fields]
    except Unsupported as unsupported:
        found = type(unsupported.args[0]).__name__
        raise TypeError(
            f"jit: a {type(x).__name__} among the arguments has a {found} in an attribute that is not one of "
            "its fields or items: make it one"
        ) from None


def as_leaf(x: Any) -> Any:
    """`x` as an array or a number, or None if it is static."""
    if isinstance(x, (Static, *_STATIC)):
        return None
    if isinstance(x, Mutable) or foreign_rank(x.__class__) is not None:
        raise Foreign
    if isinstance(x, np.generic | ndarray):
        return np.asarray(as_constant(x))
    if isinstance(x, int) and not -(2**63) <= x < 2**64:
        raise Unsupported(x, "does not fit in 64 bits")
    if isinstance(x, int | float):
        return float(x) if isinstance(x, float) else int(x)
    if is_on_gpu(x):
        return DeviceArray.wrap(x)
    if callable(x):
        return None
    if hasattr(x, "__array__"):
        return np.asarray(x)
    raise Unsupported(x, f"is a {type(x).__name__}, which is not an array, a number or a container of those")


def _typed(value: Any) -> Any:
    """A key in which 1, True and 1.0 differ, as do 0.0 and -0.0."""
    if isinstance(value, tuple):
        return type(value), *map(_typed, value)
    try:
        hash(value)
    except TypeError:
        raise Unsupported(
            value, f"is static, so it must be hashable, which a {type(value).__name__} is not"
        ) from None
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return type(value), value, *[type(getattr(value, field.name)) for field in dataclasses.fields(value)]
    return type(value), repr(value) if isinstance(value, float | np.floating) else value


def named_leaves(name: str, tree: Any) -> Iterator[tuple[str, Any]]:
    """Each leaf of `tree`, with the expression that reaches it from `name`."""
    parts = children(tree)
    if parts is None:
        yield name, tree
        return
    for path, part in zip(paths_in(tree), parts):
        yield from named_leaves(name + path, part)


def describe(x: Any) -> str:
    """What a program depends on in a leaf."""
    if type(x) is Static:
        return repr(x.value)
    if hasattr(x, "shape") and not isinstance(x, _STATIC):
        sort = (
            "scalar" if isinstance(x, np.generic) else "array" if isinstance(x, ndarray) else type(x).__name__
        )
        return f"a {x.dtype} {sort} of shape {tuple(x.shape)}"
    return f"a Python {type(x).__name__}" if type(x) in (int, float) else repr(x)


Getter = Callable[[list[Any], list[Any]], Any]
"""From a program's outputs and its arguments to one part of the result."""


def builder(tree: Any, getter_for: Callable[[Any], Getter]) -> Getter:
    """The `Getter` of a result that has the structure of `tree`."""
    parts = children(tree)
    if parts is None:
        return getter_for(tree)
    getters, model = [builder(part, getter_for) for part in parts], map_leaves(lambda _: None, tree)
    if type(tree) is tuple:
        return lambda outputs, arguments: tuple([get(outputs, arguments) for get in getters])
    return lambda outputs, arguments: rebuilt(model, [get(outputs, arguments) for get in getters])
