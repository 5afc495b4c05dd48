"""Light work on independent items, such as boxes, written once for both devices.

A *body* is an `inline` function of an item's number and further arguments, of which the
first is an array. A Python float among them is float64 on the CPU and has the arrays' dtype on a
GPU, so a body should hand it to a formula, which narrows it on both.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._lang import Array, inline
from ..._runtime.arrays import backends, empty
from ..selection import argselect
from ..sorting import argsort

_device = backends(__name__)


@inline
def each(body: Callable[..., None], count: int, cost: int, args: tuple[Any, ...]) -> None:
    """Run ``body(i, *args)`` for each `i` in ``range(count)``. `cost` is as in `Kernel.over`."""
    _device(args[0]).each(body, count, cost, args)


@inline
def first_where(test: Callable[..., bool], count: int, args: tuple[Any, ...]) -> int:
    """The least `i` with ``test(i, *args)``, or `count`. On a GPU this synchronises."""
    return _device(args[0]).first_where(test, count, args)


@inline
def flagged(flags: Array, among: Array | None = None) -> Array:
    """The indices in `among` (by default, all) whose boolean is set. On a GPU this synchronises."""
    found = empty((flags.size,), flags, np.int64)
    return found[: _device(flags).compact(flags, among, found)]


@inline
def _take(i: int, source: Array, indices: Array, target: Array) -> None:
    for k in range(source.shape[1]):
        target[i, k] = source[indices[i], k]


@inline
def take(source: Array, indices: Array, target: Array) -> Array:
    """Set ``target[...] = source[indices]`` for valid `indices`, and return `target`."""
    width = source.size // max(source.shape[0], 1)
    rows = source.reshape((source.shape[0], width)), indices, target.reshape((indices.size, width))
    each(_take, indices.size, 16, rows)
    return target


@inline
def first_in_order(keys: Array, k: int, descending: bool) -> Array:
    """The first `k` positions, or all if there are fewer, of a stable sort of `keys`. NaN comes last."""
    order = empty((min(k, keys.size),), keys, np.int64)
    argselect(keys.reshape((1, keys.size, 1)), order.reshape((1, order.size, 1)), descending, False)
    return order


@inline
def first_by(keys: Array, indices: Array, k: int, descending: bool) -> Array:
    """``sorted_by(keys, indices, descending)[:k]`` for floats that are not NaN, without the full sort."""
    order = first_in_order(take(keys, indices, empty(indices.shape, keys)), k, descending)
    return take(indices, order, empty(order.shape, indices))


@inline
def sorted_by(keys: Array, indices: Array, descending: bool) -> Array:
    """`indices`, stably sorted by ``keys[indices]``."""
    order = empty(indices.shape, indices)
    argsort(take(keys, indices, empty(indices.shape, keys)), order, descending)
    return take(indices, order, empty(indices.shape, indices))
