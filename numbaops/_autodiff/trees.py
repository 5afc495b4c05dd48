"""Nested lists, tuples and dicts of arrays."""

from collections.abc import Callable
from typing import Any


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to each leaf, in order."""
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))([mapped(function, part) for part in tree])
    if isinstance(tree, dict):
        return {key: mapped(function, part) for key, part in tree.items()}
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def paired(tree: Any, grad: Any) -> list[tuple[Any, Any]]:
    """Each leaf of `tree` with what `grad` holds in its place. A part of `grad` may be None."""
    if grad is None:
        return []
    if isinstance(tree, dict):
        if not isinstance(grad, dict) or grad.keys() != tree.keys():
            raise ValueError(f"pullback: grad must be a dict with the result's keys, {list(tree)}")
        return [pair for key in tree for pair in paired(tree[key], grad[key])]
    if isinstance(tree, list | tuple):
        if not isinstance(grad, list | tuple) or len(grad) != len(tree):
            raise ValueError(f"pullback: grad must have one entry for each of the {len(tree)} results")
        return [pair for parts in zip(tree, grad) for pair in paired(*parts)]
    return [(tree, grad)]
