"""Walking nested tuples, lists, dicts and dataclasses of arguments and results."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

LEAF_CLASSES = {np.ndarray, np.float32, np.float64, type(None), bool, int, float, str}
"""Common ones, which are told from containers at once. Other layers add theirs."""


def children(tree: Any) -> Sequence[Any] | None:
    """What a container holds, in order, or None for a leaf."""
    if isinstance(tree, (tuple, list)):
        return tree
    if isinstance(tree, dict):
        return list(tree.values())
    if hasattr(type(tree), "__dataclass_fields__"):
        return [getattr(tree, field.name) for field in dataclasses.fields(tree)]
    return None


def paths_in(tree: Any) -> list[str]:
    """The source that reaches each of a container's `children`, such as ``[0]`` or ``.weight``."""
    if isinstance(tree, tuple | list | dict):
        return [f"[{key!r}]" for key in (tree if isinstance(tree, dict) else range(len(tree)))]
    return [f".{field.name}" for field in dataclasses.fields(tree)]


def rebuilt(tree: Any, parts: list[Any]) -> Any:
    """A container of the same class as `tree`, with other `children`."""
    if isinstance(tree, (tuple, list)):
        return getattr(tree, "_make", type(tree))(parts)
    if type(tree) is dict:
        return dict(zip(tree, parts))
    new = copy.copy(tree)  # a constructor's parameters could mean anything
    if not isinstance(tree, dict):
        for field, part in zip(dataclasses.fields(tree), parts):
            object.__setattr__(new, field.name, part)
        return new
    if getattr(tree, "__dict__", None) is tree:  # its keys are its attributes
        new.__dict__ = new
    try:
        for key, part in zip(tree, parts):
            new[key] = part
    except TypeError:  # it is frozen
        return type(tree)(dict(zip(tree, parts)))
    return new


def leaves(tree: Any) -> list[Any]:
    """Everything in `tree` that is not a container, in order."""
    if type(tree) in LEAF_CLASSES or (parts := children(tree)) is None:
        return [tree]
    found = []
    for part in parts:
        found += [part] if type(part) in LEAF_CLASSES else leaves(part)
    return found


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to its `leaves`, in order. Containers keep their class."""
    cls = type(tree)
    if cls in LEAF_CLASSES or (parts := tree if cls is list or cls is tuple else children(tree)) is None:
        return function(tree)
    mapped = []
    for part in parts:
        mapped.append(function(part) if type(part) in LEAF_CLASSES else map_leaves(function, part))
    return mapped if cls is list else rebuilt(tree, mapped)
