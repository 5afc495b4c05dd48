"""The table through which one kernel reaches many arrays, wherever they lie.

``entries[a, role]`` describes one array of parameter `a`. The parameters' elements, in C order, are
cut into blocks of a fixed size, and the blocks of all parameters are one range of work.
"""

from typing import Any, NamedTuple

from ..._dispatch.front import Array, inline

BLOCK = 4096

PARAM, GRAD = 0, 1
"""Roles. State follows, in the order of the op's arguments."""
SCALE = 5
"""The role of state with a single element."""

ADDRESS, SIZE, FIRST_BLOCK, RANK, DETAILS = range(5)
"""The words of an entry. A positive rank is followed by each axis's length and stride in bytes."""
CONTIGUOUS, SPARSE = 0, -1
"""Ranks that stand for other layouts."""
ROWS, ORDER, ROW_COUNT, ROW_SIZE = range(DETAILS, DETAILS + 4)
"""The details of a sparse gradient: the addresses of its rows' numbers and of the order that sorts them."""


class Staged(NamedTuple):
    """An array that kernels cannot read, and the copy that they update in its place."""

    array: Array
    stand_in: Array
    role: int
    group: list[Array]
    """What the kernels read for the same parameter, by role."""


class Table(NamedTuple):
    entries: Array
    blocks: int
    like: Array
    """An array with the device and dtype of all the data."""
    arrays: Any
    """All that the entries point to, which lives as long as the table."""
    staged: Any
    """A `Staged` for each array that is updated through a copy."""


@inline
def locate(entries: Array, block: int) -> tuple[int, int, int]:
    """The parameter that a block belongs to, the block's first element, and how many it has."""
    low, high = 0, entries.shape[0]
    while high - low > 1:
        middle = (low + high) >> 1
        if entries[middle, PARAM, FIRST_BLOCK] <= block:
            low = middle
        else:
            high = middle
    start = (block - entries[low, PARAM, FIRST_BLOCK]) * BLOCK
    return low, start, min(BLOCK, entries[low, PARAM, SIZE] - start)


@inline
def blocks_of(entries: Array, a: int) -> tuple[int, int]:
    """The bounds of the blocks of parameter `a`."""
    first = entries[a, PARAM, FIRST_BLOCK]
    return first, first + (entries[a, PARAM, SIZE] + BLOCK - 1) // BLOCK


@inline
def strided_address(entry: Array, index: int) -> int:
    """The address of an array's element, by its `index` in C order."""
    address = entry[ADDRESS]
    for word in range(DETAILS + 2 * entry[RANK] - 2, DETAILS - 1, -2):
        outer = index // entry[word]
        address += (index - outer * entry[word]) * entry[word + 1]
        index = outer
    return address


@inline
def first_from(rows: Array, order: Array, row: int) -> int:
    """How many of `rows`, which `order` sorts, come before `row`."""
    low, high = 0, order.size
    while low < high:
        middle = (low + high) >> 1
        if rows[order[middle]] < row:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def scale_of(scales: Array | None, a: int) -> Any:
    """The scale of parameter `a`. A single scale serves all."""
    if scales is None:
        return None
    return scales[min(a, scales.size - 1)]
