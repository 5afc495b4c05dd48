"""Loops over items on the CPU."""

from collections.abc import Callable
from typing import Any

from ..._lang import Array, compiled, inline, specialized
from ..._runtime.kernels import kernel
from ..._runtime.slices import SLICE_WORK, items_per_slice


@specialized
def _loop(body: Callable[..., None]) -> Any:
    @kernel
    def each_item(lo: int, hi: int, first: int, args: tuple[Any, ...]) -> None:
        for i in range(first + lo, first + hi):
            body(i, *args)

    return each_item


@specialized
def _search(test: Callable[..., bool]) -> Any:
    @compiled
    def first_item(count: int, args: tuple[Any, ...]) -> int:
        for i in range(count):
            if test(i, *args):
                return i
        return count

    return first_item


@inline
def each(body: Callable[..., None], count: int, cost: int, args: tuple[Any, ...]) -> None:
    if count * cost <= SLICE_WORK:  # small calls are common, and would notice the loop
        _loop(body).over(count, cost, 0, args)
    else:
        step = items_per_slice(cost)
        for first in range(0, count, step):
            _loop(body).over(min(step, count - first), cost, first, args)


@inline
def first_where(test: Callable[..., bool], count: int, args: tuple[Any, ...]) -> int:
    return _search(test)(count, args)


@compiled
def compact(flags: Array, among: Array | None, found: Array) -> int:
    count = 0
    for position in range(flags.size if among is None else among.size):
        index = position if among is None else among[position]
        found[count] = index  # kept only if the count moves on, which spares a branch
        count += flags[index]
    return count
