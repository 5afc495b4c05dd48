"""A stable sort on both devices."""

from ..._lang import Array, inline
from ..._runtime.arrays import backends

_device = backends(__name__)


@inline
def argsort(keys: Array, order: Array, descending: bool) -> None:
    """Write into the int64 `order` the positions that sort `keys` along its last axis.

    Both are C-contiguous, with one shape; `keys` holds floats or int64. Equal keys keep their
    order in either direction. NaN counts as the largest value, and the two zeros as equal.
    """
    if keys.size:
        _device(keys).argsort(keys, order, keys.shape[-1], descending)
