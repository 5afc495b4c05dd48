"""Walking nested tuples of arguments and results."""

from collections.abc import Callable
from typing import Any


def leaves(item: Any) -> list[Any]:
    """Everything in nested tuples that is not a tuple."""
    return [leaf for part in item for leaf in leaves(part)] if isinstance(item, tuple) else [item]


def map_leaves(function: Callable[[Any], Any], item: Any) -> Any:
    """Nested tuples and named tuples, with `function` applied to their `leaves`."""
    if not isinstance(item, tuple):
        return function(item)
    return getattr(item, "_make", tuple)(map_leaves(function, part) for part in item)
