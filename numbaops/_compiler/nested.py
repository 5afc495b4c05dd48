"""Walking nested tuples, lists and dicts of arguments and results."""

from collections.abc import Callable
from typing import Any


def leaves(tree: Any) -> list[Any]:
    """Everything in `tree` that is not a tuple, list or dict, in order."""
    if isinstance(tree, (tuple, list)):
        return [leaf for part in tree for leaf in leaves(part)]
    return leaves(list(tree.values())) if isinstance(tree, dict) else [tree]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to its `leaves`, in order. Named tuples keep their class."""
    if isinstance(tree, (tuple, list)):
        return getattr(tree, "_make", type(tree))([map_leaves(function, part) for part in tree])
    if isinstance(tree, dict):
        return {key: map_leaves(function, part) for key, part in tree.items()}
    return function(tree)
