"""Finding the k largest or smallest keys on both devices, without sorting the others."""

from ..._lang import Array, inline
from ..._runtime.arrays import backends
from .ranks import FIRST, LAST

_device = backends(__name__)


@inline
def argselect(keys: Array, order: Array, descending: bool, nan_first: bool) -> None:
    """Write into the int64 `order` the first k positions of a stable sort of the float `keys`.

    `keys` is ``(outer, length, inner)`` and `order` is ``(outer, k, inner)``, with ``k <= length``.
    Both are C-contiguous. Whatever the keys, the time is linear in `length`, plus that of sorting k.
    """
    if order.size:
        _device(keys).argselect(keys, -1 if descending else 0, FIRST if nan_first else LAST, order)
