"""Splitting a long job into several kernel calls, between which the interpreter can act on Ctrl-C."""

from .._compiler.inline import inline

SLICE_WORK = 1 << 28
"""The work of one call, in the units of `Kernel.over`: some tenths of a second at most."""
LEAST_ITEMS = 32  # so that costly items are still shared among threads


@inline
def items_per_slice(cost: int) -> int:
    """How many items of this `cost` to give one kernel call."""
    return max(SLICE_WORK // (cost + 1), LEAST_ITEMS)
