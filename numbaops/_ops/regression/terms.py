"""What the losses with one term per element share."""

from ..._dispatch.front import (
    Array,
    Shape,
    broadcasts_to,
    fail,
    inline,
)


@inline
def check_broadcasts(name: str, x: Array | None, shape: Shape) -> None:
    """Reject an `x` that would add terms to the loss, as a target ``(N,)`` does to predictions ``(N, 1)``."""
    if x is not None and not broadcasts_to(x.shape, shape):
        fail(ValueError, "{} has shape {}, which does not broadcast to {}", name, x.shape, shape)
