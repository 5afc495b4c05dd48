"""Matching up the nested containers that an optimizer takes: its parameters, their gradients, their state."""

import dataclasses
from typing import Any, NoReturn

from numpy import ndarray

from .._compiler.errors import fail


def flattened(arguments: dict[str, Any]) -> tuple[list[str], dict[str, list[Any]]]:
    """The path to each array in the first argument, and what every argument holds there.

    Lists and tuples are matched by position, dicts by key and dataclasses by field. A None in the first
    argument is left out, as `grad` gives it no gradient. A None in ``rows`` stands for all below it.
    """
    names = list(arguments)
    found: list[tuple[str, Any]] = []
    _walk(names, "", tuple(arguments.values()), found)
    columns = {name: [parts[k] for _, parts in found] for k, name in enumerate(names)}
    return [path for path, _ in found], columns


def _walk(names: list[str], path: str, parts: Any, found: list[tuple[str, Any]]) -> None:
    first = parts[0]
    if (model := _members(first)) is not None:
        columns = [_matched(name, x, names[0], first, model, path) for name, x in zip(names, parts)]
        is_named = _sort(first) == "dataclass"
        for key, members in zip(model, zip(*columns)):
            _walk(names, f"{path}.{key}" if is_named else f"{path}[{key!r}]", members, found)
    elif first is not None or not path:
        for name, x in zip(names, parts):
            if type(x) is not ndarray and _sort(x) in ("dict", "dataclass"):
                _refuse(name + path, x, names[0] + path, "an array")
        found.append((path, parts))


def _sort(x: Any) -> str | None:
    """The sort of container that `x` is, if any."""
    if isinstance(x, (list, tuple)):
        return "list"
    if isinstance(x, dict):
        return "dict"
    return "dataclass" if hasattr(type(x), "__dataclass_fields__") else None


def _members(x: Any) -> dict[Any, Any] | None:
    """What a container holds, by position, key or field."""
    if type(x) is ndarray or (sort := _sort(x)) is None:
        return None
    if sort == "dataclass":
        return {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
    return x if sort == "dict" else dict(enumerate(x))


def _matched(name: str, x: Any, leader: str, first: Any, model: dict[Any, Any], path: str) -> list[Any]:
    """The members of `x`, in the order of those of `first`, which are the `model`."""
    if x is None and name == "rows":
        return [None] * len(model)
    members, sort = _members(x), _sort(first)
    if members is None or _sort(x) != sort:
        _refuse(name + path, x, leader + path, f"a {sort} or a tuple" if sort == "list" else f"a {sort}")
    if members.keys() != model.keys():
        if sort == "list":
            counts = name + path, len(members), leader + path, len(model)
            fail(ValueError, "{} has {} arrays, but {} has {}", *counts)
        key = next(key for key in (*model, *members) if (key in model) != (key in members))
        has, lacks = (leader, name) if key in model else (name, leader)
        place = f"{path}.{key}" if sort == "dataclass" else f"{path}[{key!r}]"
        fail(ValueError, "{} is given, but {} is not", has + place, lacks + place)
    return [members[key] for key in model]


def _refuse(name: str, x: Any, leader: str, expected: str) -> NoReturn:
    found = "None" if x is None else "an array" if hasattr(x, "ndim") else f"a {type(x).__name__}"
    fail(TypeError, "{} must be {}, as {} is, not {}", name, expected, leader, found)
