"""Checking indices before a kernel follows them."""

from ..arrays import backends, host
from ..errors import fail
from ..jit.inline import inline
from ..jit.signatures import Array

_device = backends(__name__)


@inline
def check_indices(name: str, indices: Array, low: int, high: int, ignore: int | None = None) -> None:
    """Raise `IndexError` at the first of `indices` that is neither in ``[low, high)`` nor `ignore`.

    `indices` is C-contiguous int64 of any rank. On a GPU this synchronises.
    """
    position = _device(indices).first_outside(indices, low, high, ignore)
    if position < indices.size:
        value = host(indices.reshape(indices.size)[position : position + 1])[0]
        fail(IndexError, "{} holds {}, which is outside the range [{}, {})", name, value, low, high)
