"""The check of the offsets that cut a list of ids into bags."""

from ..._algorithms.items import first_where
from ..._dispatch.front import Array, fail, host, inline


@inline
def _is_misplaced(bag: int, offsets: Array, total: int) -> bool:
    return offsets[bag] > total or (offsets[bag] < offsets[bag - 1] if bag else offsets[0] != 0)


@inline
def check_offsets(offsets: Array, total: int) -> None:
    """Reject host `offsets` that do not put each of `total` ids in exactly one bag."""
    if offsets.size == 0 and total:
        fail(ValueError, "offsets is empty, but there are {} ids", total)
    bag = first_where(_is_misplaced, offsets.size, (offsets, total))
    if bag < offsets.size:
        found = host(offsets)
        if bag == 0:
            fail(ValueError, "offsets must start at 0, not {}", found[0])
        if found[bag] < found[bag - 1]:
            fail(ValueError, "offsets must not decrease, but {} follows {}", found[bag], found[bag - 1])
        fail(IndexError, "offsets holds {}, but there are only {} ids", found[bag], total)
