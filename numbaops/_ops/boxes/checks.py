"""What the box ops share in reading their arguments."""

from ..._dispatch.front import (
    Array,
    fail,
    inline,
)


@inline
def box_rows(boxes: Array) -> Array:
    return boxes.reshape((boxes.size // 4, 4))


@inline
def check_per_class(name: str, boxes: Array) -> None:
    if not 2 <= boxes.ndim <= 3 or boxes.shape[-1] != 4:
        fail(ValueError, "{} must have shape (R, 4) or (R, C, 4), not {}", name, boxes.shape)
