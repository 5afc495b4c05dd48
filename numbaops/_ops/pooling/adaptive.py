"""Pooling to a given size."""

import numpy as np

from ..._algorithms.reduce import MEAN, reduce
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Saved,
    Shape,
    backends,
    backward_of,
    check_saved,
    check_shape,
    empty,
    forward_of,
    inline,
    op,
    product,
    result,
)
from .._shared.separable import even_means, map_volumes
from .windows import OutputSize, Stages, adaptive_pooling, volume_shapes

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool1d_backward",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool2d_backward",
    "adaptive_avg_pool3d",
    "adaptive_avg_pool3d_backward",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_backward",
    "adaptive_max_pool2d_forward",
]

device = backends(__name__)


@inline
def _map(stages: Stages, transposed: bool, x: Array, y: Array) -> None:
    given, pooled = volume_shapes(stages, False)
    taps = (
        even_means(given[1], pooled[1], transposed),
        even_means(given[2], pooled[2], transposed),
        even_means(given[3], pooled[3], transposed),
    )
    map_volumes(taps, given[1] != pooled[1], volume_shapes(stages, transposed), x, y)


@inline
def _means(stages: Stages, x: Array, y: Array) -> Array:
    planes, size = stages.x[0], product(stages.x, 1, 4)
    if stages.y[2:] == (1, 1):
        reduce(MEAN, x.reshape((planes, size, 1)), (planes, 1, 1), y.reshape((planes, 1)), float(size))
    elif planes:
        _map(stages, False, x, y)
    return y


@inline
def _spread(stages: Stages, grad: Array, dx: Array) -> Array:
    """The transpose of `_means`."""
    if stages.y[2:] == (1, 1):
        device(dx).share_out(grad, dx, product(stages.x, 1, 4))
    elif dx.size:
        _map(stages, True, grad, dx)
    return dx


@op
def adaptive_avg_pool2d(x: Floats, output_size: OutputSize, *, out: Out = None) -> Array:
    """The means of windows that cut each image into `output_size`. Size 1 is global average pooling.

    None keeps a side. Along an axis of n inputs and m outputs::

        y[i] = mean(x[floor(i n / m) : ceil((i + 1) n / m)])

    Examples
    --------
    >>> adaptive_avg_pool2d(np.arange(3.0).reshape(1, 1, 1, 3), (1, 2))
    array([[[[0.5, 1.5]]]])
    """
    stages, shape = adaptive_pooling(2, x.shape, output_size)
    return _means(stages, x, result(out, shape, x))


@backward_of(adaptive_avg_pool2d, "x")
def adaptive_avg_pool2d_backward(
    grad: Floats, x: Floats, output_size: OutputSize, *, out: Out = None
) -> Array:
    """The gradient of `adaptive_avg_pool2d`, which is linear, so that this is its transpose.

    ::

        dx[p] = sum(grad[w] / size(w)),  over the windows w that hold p
    """
    stages, shape = adaptive_pooling(2, x.shape, output_size)
    check_shape("grad", grad, shape)
    return _spread(stages, grad, result(out, x.shape, x))


@op
def adaptive_avg_pool1d(x: Floats, output_size: OutputSize, *, out: Out = None) -> Array:
    """`adaptive_avg_pool2d` of ``(N, C, L)`` signals.

    ::

        y[i] = mean(x[floor(i n / m) : ceil((i + 1) n / m)])

    Examples
    --------
    >>> adaptive_avg_pool1d([[1.0, 3.0, 2.0, 6.0]], 2).ravel()
    array([2., 4.])
    """
    stages, shape = adaptive_pooling(1, x.shape, output_size)
    return _means(stages, x, result(out, shape, x))


@backward_of(adaptive_avg_pool1d, "x")
def adaptive_avg_pool1d_backward(
    grad: Floats, x: Floats, output_size: OutputSize, *, out: Out = None
) -> Array:
    """The gradient of `adaptive_avg_pool1d`, which is linear, so that this is its transpose.

    ::

        dx[p] = sum(grad[w] / size(w)),  over the windows w that hold p
    """
    stages, shape = adaptive_pooling(1, x.shape, output_size)
    check_shape("grad", grad, shape)
    return _spread(stages, grad, result(out, x.shape, x))


@op
def adaptive_avg_pool3d(x: Floats, output_size: OutputSize, *, out: Out = None) -> Array:
    """`adaptive_avg_pool2d` of ``(N, C, D, H, W)`` volumes.

    ::

        y[i] = mean(x[floor(i n / m) : ceil((i + 1) n / m)])

    Examples
    --------
    >>> adaptive_avg_pool3d(np.arange(16.0).reshape(1, 4, 2, 2), (2, 1, 1)).ravel()
    array([ 3.5, 11.5])
    """
    stages, shape = adaptive_pooling(3, x.shape, output_size)
    return _means(stages, x, result(out, shape, x))


@backward_of(adaptive_avg_pool3d, "x")
def adaptive_avg_pool3d_backward(
    grad: Floats, x: Floats, output_size: OutputSize, *, out: Out = None
) -> Array:
    """The gradient of `adaptive_avg_pool3d`, which is linear, so that this is its transpose.

    ::

        dx[p] = sum(grad[w] / size(w)),  over the windows w that hold p
    """
    stages, shape = adaptive_pooling(3, x.shape, output_size)
    check_shape("grad", grad, shape)
    return _spread(stages, grad, result(out, x.shape, x))


@inline
def _planes(images: Shape) -> Shape:
    return images[0], images[2], images[3]


@inline
def _find_maxima(stages: Stages, x: Array, y: Array) -> Array:
    """Fill `y`, and give the place of each maximum in its image."""
    places = empty(_planes(stages.pooled_slices), x, np.int64)
    device(x).adaptive_max_pool(x.reshape(_planes(stages.x)), y.reshape(places.shape), places)
    return places


@op(saves=True)
def adaptive_max_pool2d(x: Floats, output_size: OutputSize, *, out: Out = None) -> tuple[Array, Saved]:
    """The largest value in each window of `adaptive_avg_pool2d`, or NaN if it holds one.

    ::

        y[i] = max(x[floor(i n / m) : ceil((i + 1) n / m)])

    Examples
    --------
    >>> adaptive_max_pool2d([[[1.0, 3.0, 2.0]]], (1, 2))
    array([[[3., 3.]]])
    """
    stages, shape = adaptive_pooling(2, x.shape, output_size)
    y = result(out, shape, x)
    return y, _find_maxima(stages, x, y)


@backward_of(adaptive_max_pool2d, "x")
def adaptive_max_pool2d_backward(
    grad: Floats, x: Floats, output_size: OutputSize, *, saved: Saved = None, out: Out = None
) -> Array:
    """The gradient of `adaptive_max_pool2d`.

    A window's result is one of its inputs: the first maximum in row-major order, or the first NaN::

        dx[p] = sum(grad[w]),  over the windows w that chose p
    """
    stages, shape = adaptive_pooling(2, x.shape, output_size)
    check_shape("grad", grad, shape)
    dx, places = result(out, x.shape, x), _find_maxima(stages, x, empty(shape, x)) if saved is None else saved
    check_saved(places, _planes(stages.pooled_slices), x, np.int64)
    device(x).adaptive_max_pool_backward(grad.reshape(places.shape), places, dx.reshape(_planes(stages.x)))
    return dx


adaptive_max_pool2d_forward = forward_of(adaptive_max_pool2d)
