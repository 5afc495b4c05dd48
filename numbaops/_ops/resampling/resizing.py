"""Resizing images."""

from typing import Literal

from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Pair,
    Shape,
    backward_of,
    check_shape,
    fail,
    inline,
    op,
    result,
)
from .._shared.images import Size, check_sides, image_shape
from .._shared.separable import map_planes
from .taps import resize_taps

__all__ = ["resize", "resize_backward"]


Mode = Literal["bilinear", "nearest"]


@inline(memoize=True)
def _resized_shape(shape: Shape, size: Size, nearest: bool, align_corners: bool) -> tuple[Size, Shape]:
    """The old size, and the new shape."""
    batch, channels, height, width = image_shape(shape)
    check_sides("size", size)
    if nearest and align_corners:
        fail(ValueError, "align_corners is True, but applies only to mode 'bilinear'")
    return (height, width), (batch, channels) + size


@op
def resize(
    x: Floats, size: Pair, mode: Mode = "bilinear", align_corners: bool = False, *, out: Out = None
) -> Array:
    """Resize each image to `size`, as PyTorch's ``interpolate`` does without antialiasing.

    Along an axis of n inputs and m outputs, output i reads the position::

        (i + 1/2) n / m - 1/2    "bilinear", kept within the image
        i (n - 1) / (m - 1)      "bilinear" with align_corners
        floor(i * (n / m))       "nearest", in float32

    Examples
    --------
    >>> resize([[[[0.0, 4.0]]]], (1, 4))
    array([[[[0., 1., 3., 4.]]]])
    """
    nearest = bool(mode == "nearest")
    old_size, shape = _resized_shape(x.shape, size, nearest, align_corners)
    y = result(out, shape, x)
    if x.size:
        map_planes(resize_taps(old_size, size, nearest, align_corners, False), x, y)
    return y


@backward_of(resize, "x")
def resize_backward(
    grad: Floats,
    x: Floats,
    size: Pair,
    mode: Mode = "bilinear",
    align_corners: bool = False,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `resize`.

    With the weights of each axis as a matrix, ``y = A x Bᵀ``. So::

        dx = Aᵀ grad B
    """
    nearest = bool(mode == "nearest")
    old_size, shape = _resized_shape(x.shape, size, nearest, align_corners)
    check_shape("grad", grad, shape)
    dx = result(out, x.shape, x)
    if x.size:
        map_planes(resize_taps(old_size, size, nearest, align_corners, True), grad, dx)
    return dx
