"""Moving the pixels under a window into channels, and back. Each op's backward is its partner."""

from typing import NamedTuple

from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Pair,
    Shape,
    backends,
    backward_of,
    check_shape,
    fail,
    fill,
    inline,
    op,
    product,
    result,
)
from .._shared.images import Size, check_sides, last_sides, volume_shape
from .geometry import Axis, Window, axes_of, slide

__all__ = [
    "fold",
    "fold_backward",
    "pixel_shuffle",
    "pixel_shuffle_backward",
    "pixel_unshuffle",
    "pixel_unshuffle_backward",
    "unfold",
    "unfold_backward",
]

device = backends(__name__)


class Patches(NamedTuple):
    window: Window
    images: Shape
    """``(N, C, H, W)``."""
    patches: Shape
    """``(N, C, kh, kw, rows, columns)``."""
    is_permutation: bool


@inline
def _patches(
    images: Shape, x: Shape, kernel_size: Size, dilation: Size, padding: Size, stride: Size
) -> Patches:
    _, rows, columns = axes_of(2, (1,) + kernel_size, stride, padding, dilation)
    down, height = slide(rows, images[2], x, "kernel_size", kernel_size)
    across, width = slide(columns, images[3], x, "kernel_size", kernel_size)
    return Patches(Window(down, across, 1), images, images[:2] + kernel_size + (height, width), False)


@inline(memoize=True)
def _unfolding(
    x: Shape, kernel_size: Size, dilation: Size, padding: Size, stride: Size
) -> tuple[Patches, Shape]:
    batch, channels, _, height, width = volume_shape(x, 2)
    plan = _patches((batch, channels, height, width), x, kernel_size, dilation, padding, stride)
    return plan, x[:-3] + (product(plan.patches, 1, 4), product(plan.patches, 4, 6))


@inline(memoize=True)
def _folding(
    x: Shape, output_size: Size, kernel_size: Size, dilation: Size, padding: Size, stride: Size
) -> tuple[Patches, Shape]:
    batch, rows, _, _, places = volume_shape(x, 1)
    check_sides("output_size", output_size)
    check_sides("kernel_size", kernel_size)
    channels, rest = divmod(rows, kernel_size[0] * kernel_size[1])
    plan = _patches((batch, channels) + output_size, output_size, kernel_size, dilation, padding, stride)
    if rest or places != product(plan.patches, 4, 6):
        message = "x has shape {}, but needs whole windows of {} in its rows, and {} columns"
        fail(ValueError, message, x, kernel_size, product(plan.patches, 4, 6))
    return plan, x[:-2] + plan.images[1:]


@inline(memoize=True)
def _shuffling(x: Shape, factor: int, enlarges: bool) -> tuple[Patches, Shape]:
    if len(x) < 3:
        fail(ValueError, "x must have shape (..., C, H, W), not {}", x)
    if not 1 <= factor < 2**30:
        fail(ValueError, "factor is {}, but must be from 1 to 2^30 - 1", factor)
    channels, height, width = last_sides(x, 3, 1)
    if channels % factor**2 if enlarges else height % factor or width % factor:
        message = "x has shape {}, but factor {} needs {}"
        fail(
            ValueError,
            message,
            x,
            factor,
            "channels that its square divides" if enlarges else "sides that it divides",
        )
    if enlarges:
        small, large = (channels, height, width), (channels // factor**2, height * factor, width * factor)
    else:
        small, large = (channels * factor**2, height // factor, width // factor), (channels, height, width)
    axis, batch = Axis(factor, factor, 0, 1), (product(x, 0, len(x) - 3),)
    plan = Patches(Window(axis, axis, 1), batch + large, batch + (large[0], factor, factor) + small[1:], True)
    return plan, x[:-3] + (large if enlarges else small)


@inline
def _unfolded(plan: Patches, x: Array, y: Array) -> Array:
    device(x).unfold(plan.window, x.reshape(plan.images), y.reshape(plan.patches))
    return y


@inline
def _folded(plan: Patches, x: Array, y: Array) -> Array:
    fill(y, -0.0 if plan.is_permutation else 0.0)  # adding to -0 keeps the sign of a zero
    device(x).fold(plan.window, x.reshape(plan.patches), y.reshape(plan.images))
    return y


@op
def unfold(
    x: Floats,
    kernel_size: Pair,
    dilation: Pair = 1,
    padding: Pair = 0,
    stride: Pair = 1,
    *,
    out: Out = None,
) -> Array:
    """The pixels under each place of a window, as a column: ``(N, C, H, W) -> (N, C kh kw, places)``.

    With the geometry of `conv2d`, and zeros beyond the edges::

        y[n, (c, u, v), (i, j)] = x[n, c, i s + u d - p, j s + v d - p]

    Examples
    --------
    >>> unfold([[[1.0, 2.0, 3.0]]], (1, 2))
    array([[1., 2.],
           [2., 3.]])
    """
    plan, shape = _unfolding(x.shape, kernel_size, dilation, padding, stride)
    return _unfolded(plan, x, result(out, shape, x))


@backward_of(unfold, "x")
def unfold_backward(
    grad: Floats,
    x: Floats,
    kernel_size: Pair,
    dilation: Pair = 1,
    padding: Pair = 0,
    stride: Pair = 1,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `unfold`. A pixel gets the sum over its copies: ``dx = fold(grad)``."""
    plan, shape = _unfolding(x.shape, kernel_size, dilation, padding, stride)
    check_shape("grad", grad, shape)
    return _folded(plan, grad, result(out, x.shape, x))


@op
def fold(
    x: Floats,
    output_size: Pair,
    kernel_size: Pair,
    dilation: Pair = 1,
    padding: Pair = 0,
    stride: Pair = 1,
    *,
    out: Out = None,
) -> Array:
    """The transpose of `unfold`: add each column to its place in images of `output_size`.

    ::

        y[n, c, i s + u d - p, j s + v d - p] += x[n, (c, u, v), (i, j)]

    Examples
    --------
    >>> fold([[1.0, 2.0], [2.0, 3.0]], (1, 3), (1, 2))
    array([[[1., 4., 3.]]])
    """
    plan, shape = _folding(x.shape, output_size, kernel_size, dilation, padding, stride)
    return _folded(plan, x, result(out, shape, x))


@backward_of(fold, "x")
def fold_backward(
    grad: Floats,
    x: Floats,
    output_size: Pair,
    kernel_size: Pair,
    dilation: Pair = 1,
    padding: Pair = 0,
    stride: Pair = 1,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `fold`. Each value went to one pixel, or to none: ``dx = unfold(grad)``."""
    plan, shape = _folding(x.shape, output_size, kernel_size, dilation, padding, stride)
    check_shape("grad", grad, shape)
    return _unfolded(plan, grad, result(out, x.shape, x))


@op
def pixel_shuffle(x: Floats, factor: int, *, out: Out = None) -> Array:
    """Trade channels for pixels: ``(..., C r², H, W) -> (..., C, H r, W r)``, for the `factor` r.

    ::

        y[c, i r + u, j r + v] = x[(c, u, v), i, j]

    Examples
    --------
    >>> pixel_shuffle(np.arange(4.0).reshape(4, 1, 1), 2)
    array([[[0., 1.],
            [2., 3.]]])
    """
    plan, shape = _shuffling(x.shape, factor, True)
    return _folded(plan, x, result(out, shape, x))


@backward_of(pixel_shuffle, "x")
def pixel_shuffle_backward(grad: Floats, x: Floats, factor: int, *, out: Out = None) -> Array:
    """The gradient of `pixel_shuffle`. A permutation's transpose undoes it: ``pixel_unshuffle(grad)``."""
    plan, shape = _shuffling(x.shape, factor, True)
    check_shape("grad", grad, shape)
    return _unfolded(plan, grad, result(out, x.shape, x))


@op
def pixel_unshuffle(x: Floats, factor: int, *, out: Out = None) -> Array:
    """The inverse of `pixel_shuffle`.

    ::

        y[(c, u, v), i, j] = x[c, i r + u, j r + v]

    Examples
    --------
    >>> pixel_unshuffle([[[0.0, 1.0], [2.0, 3.0]]], 2).ravel()
    array([0., 1., 2., 3.])
    """
    plan, shape = _shuffling(x.shape, factor, False)
    return _unfolded(plan, x, result(out, shape, x))


@backward_of(pixel_unshuffle, "x")
def pixel_unshuffle_backward(grad: Floats, x: Floats, factor: int, *, out: Out = None) -> Array:
    """The gradient of `pixel_unshuffle`. A permutation's transpose undoes it: ``pixel_shuffle(grad)``."""
    plan, shape = _shuffling(x.shape, factor, False)
    check_shape("grad", grad, shape)
    return _folded(plan, grad, result(out, x.shape, x))
