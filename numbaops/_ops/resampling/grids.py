"""Grids of points, and sampling images at them."""

from typing import Literal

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
    inline,
    length_of,
    op,
    result,
    several,
)
from .._shared.images import MAX_SIDE, Size, check_sides, image_shape
from .formulas import Frame

__all__ = ["affine_grid", "affine_grid_backward", "grid_sample", "grid_sample_backward"]

device = backends(__name__)

Mode = Literal["bilinear", "nearest", "bicubic"]
Padding = Literal["zeros", "border", "reflection"]


@inline(memoize=True)
def _grid_shape(theta_shape: Shape, size: Size) -> Shape:
    if len(theta_shape) != 3 or theta_shape[1:] != (2, 3):
        fail(ValueError, "theta must have shape (N, 2, 3), not {}", theta_shape)
    check_sides("size", size)
    return length_of(theta_shape, 0), size[0], size[1], 2


@inline(memoize=True)
def _sampling(
    shape: Shape, grid_shape: Shape, align_corners: bool
) -> tuple[Frame, Shape, Shape, Shape, Shape]:
    """The frame, the result's shape, and the shapes of the image, grid and result with flat planes."""
    batch, channels, height, width = image_shape(shape)
    if height * width > MAX_SIDE:
        fail(ValueError, "x has shape {}, but a plane may hold at most {} pixels", shape, MAX_SIDE)
    if len(grid_shape) != 4 or length_of(grid_shape, 0) != batch or length_of(grid_shape, 3) != 2:
        fail(ValueError, "grid has shape {}, but x of shape {} needs ({}, H, W, 2)", grid_shape, shape, batch)
    rows, columns = length_of(grid_shape, 1), length_of(grid_shape, 2)
    flat = (batch, channels, height * width), (batch, 2 * rows * columns), (batch, channels, rows * columns)
    return Frame(height, width, align_corners), (batch, channels, rows, columns), flat[0], flat[1], flat[2]


@op
def affine_grid(theta: Floats, size: Pair, align_corners: bool = False, *, out: Out = None) -> Array:
    """The ``(N, H, W, 2)`` grid that applies the ``(N, 2, 3)`` transforms `theta` in `grid_sample`.

    ::

        grid[n, i, j] = theta[n] @ (u[j], v[i], 1)

    u and v are the centres of the pixels of an image of `size`, whose edges are at -1 and 1. With
    `align_corners`, the outermost centres are there instead.

    Examples
    --------
    >>> affine_grid([[[1.0, 0.0, 0.0], [0.0, 1.0, 3.0]]], (1, 2))[0, 0]
    array([[-0.5,  3. ],
           [ 0.5,  3. ]])
    """
    grid = result(out, _grid_shape(theta.shape, size), theta)
    lines = grid.reshape((len(theta) * size[0], 2 * size[1]))
    device(theta).affine_grid(Frame(size[0], size[1], align_corners), theta, lines)
    return grid


@backward_of(affine_grid, "theta")
def affine_grid_backward(
    grad: Floats, theta: Floats, size: Pair, align_corners: bool = False, *, out: Out = None
) -> Array:
    """The gradient of `affine_grid`, which is linear, so that this is its transpose.

    ::

        dtheta[n] = sum(outer(grad[n, i, j], (u[j], v[i], 1))),  over i and j
    """
    check_shape("grad", grad, _grid_shape(theta.shape, size))
    dtheta = result(out, theta.shape, theta)
    lines = grad.reshape((len(theta) * size[0], 2 * size[1]))
    device(theta).affine_grid_backward(Frame(size[0], size[1], align_corners), lines, dtheta)
    return dtheta


@op
def grid_sample(
    x: Floats,
    grid: Floats,
    align_corners: bool = False,
    mode: Mode = "bilinear",
    padding_mode: Padding = "zeros",
    *,
    out: Out = None,
) -> Array:
    """Sample each image at the points ``(u, v)`` of an ``(N, H', W', 2)`` grid.

    u runs across the width and v down the height, as in `affine_grid`. For a point at row r and
    column s, counted in pixels::

        y = sum(x[i, j] * max(0, 1 - |r - i|) * max(0, 1 - |s - j|)),  over the pixels (i, j)

    ``"nearest"`` takes one pixel, the even one at a tie, and ``"bicubic"`` 4×4 with the filter of `resize`.
    The image is surrounded by zeros, by its border, or by its reflections. A NaN coordinate gives NaN.

    Examples
    --------
    >>> grid_sample([[[[2.0, 4.0]]]], [[[[0.0, 0.0], [1.0, 0.0], [1e30, 0.0]]]])
    array([[[[3., 2., 0.]]]])
    """
    frame, shape, images, pairs, samples = _sampling(x.shape, grid.shape, align_corners)
    y = result(out, shape, x)
    device(x).sample(mode, padding_mode, frame, x.reshape(images), grid.reshape(pairs), y.reshape(samples))
    return y


@backward_of(grid_sample, "x", "grid")
def grid_sample_backward(
    grad: Floats,
    x: Floats,
    grid: Floats,
    align_corners: bool = False,
    mode: Mode = "bilinear",
    padding_mode: Padding = "zeros",
    *,
    out: Out = None,
) -> tuple[Array, Array]:
    """The gradients of `grid_sample`.

    Each point adds ``grad * weight`` to its pixels of dx; one with a NaN coordinate adds
    nothing. Between the pixels a, b above and c, d below, at fractions p across and q down::

        du = sum(grad * ((b - a) (1 - q) + (d - c) q)) * W / 2,  over the channels
        dv = sum(grad * ((c - a) (1 - p) + (d - b) p)) * H / 2

    With `align_corners`, W and H are one less. The other modes likewise weight the pixels by their filter's
    slope. A reflection turns a slope round, and there is none beyond the border.
    """
    frame, shape, images, pairs, samples = _sampling(x.shape, grid.shape, align_corners)
    check_shape("grad", grad, shape)
    out_x, out_grid = several(out, 2)
    dx, dgrid = result(out_x, x.shape, x), result(out_grid, grid.shape, grid)
    inputs = grad.reshape(samples), x.reshape(images), grid.reshape(pairs)
    device(x).sample_backward(
        mode, padding_mode, frame, inputs[0], inputs[1], inputs[2], dx.reshape(images), dgrid.reshape(pairs)
    )
    return dx, dgrid
