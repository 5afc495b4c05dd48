"""The check of the offsets that cut a list of ids into bags."""

from ..._dispatch.front import Array, fail, inline
from ..._lang import compiled


@compiled
def _first_decrease(offsets: Array) -> int:
    for bag in range(1, offsets.size):
        if offsets[bag] < offsets[bag - 1]:
            return bag
    return 0


@inline
def check_offsets(offsets: Array, total: int) -> None:
    """Reject host `offsets` that do not put each of `total` ids in exactly one bag."""
    if offsets.size == 0:
        if total:
            fail(ValueError, "offsets is empty, but there are {} ids", total)
        return
    if offsets[0] != 0:
        fail(ValueError, "offsets must start at 0, not {}", offsets[0])
    bag = _first_decrease(offsets)
    if bag:
        fail(ValueError, "offsets must not decrease, but {} follows {}", offsets[bag], offsets[bag - 1])
    if offsets[-1] > total:
        fail(IndexError, "offsets holds {}, but there are only {} ids", offsets[-1], total)
