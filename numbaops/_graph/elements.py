"""Tiny arrays that are built from pieces, held as one value for each element.

A loop that stacks a few numbers, scales them and takes them apart again would store and load at every turn.
As scalars they all fuse, and stay in registers.
"""

import math
from typing import Any

import numpy as np

from .graph import Variable
from .views import FUNCTIONS

MOST = 8


def can_split(*arrays: Variable) -> bool:
    return all(0 < x.size <= MOST and not x.on_gpu for x in arrays)


class Elements:
    """`grid` has the array's shape, and the number of each element's entry in `scalars`."""

    def __init__(self, scalars: list[Any], grid: Any) -> None:
        self.scalars, self.grid = scalars, grid

    @staticmethod
    def of(scalars: list[Any], shape: tuple[int, ...]) -> "Elements":
        return Elements(scalars, np.arange(math.prod(shape)).reshape(shape))

    def listed(self, shape: tuple[int, ...]) -> list[Any]:
        """The scalars in C order, broadcast to `shape`."""
        return [self.scalars[k] for k in np.broadcast_to(self.grid, shape).flat]

    def view(self, name: str, option: Any) -> "Elements":
        return Elements(self.scalars, FUNCTIONS[name](self.grid.copy(), option))

    def overwritten(self, key: Any, new: "Elements") -> "Elements":
        grid = self.grid.copy()
        FUNCTIONS["index"](grid, key)[...] = new.grid + len(self.scalars)
        return Elements(self.scalars + new.scalars, grid).compacted()

    def joined(self, other: "Elements", axis: int) -> "Elements":
        grid = np.concatenate([self.grid, other.grid + len(self.scalars)], axis)
        return Elements(self.scalars + other.scalars, grid)

    def compacted(self) -> "Elements":
        return Elements.of(self.listed(self.grid.shape), self.grid.shape)
