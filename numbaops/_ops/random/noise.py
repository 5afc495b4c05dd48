"""Ops that mix noise into their input."""

import math

from ..._algorithms.elementwise import map_elements
from ..._dispatch.front import (
    Array,
    Floats,
    Ints,
    Out,
    Seed,
    Shape,
    backends,
    backward_of,
    broadcast_shape,
    check_fraction,
    check_shape,
    copy,
    empty,
    inline,
    op,
    result,
    several,
    with_ones,
)
from ..._lang import Stream, normals, stream
from .formulas import as_drawn, dropped, log_var_gradient, masked, raw_words, sample_gradients, shifted_noise

__all__ = ["dropout", "dropout_backward", "gaussian_sample", "gaussian_sample_backward"]

device = backends(__name__)


@inline
def _dropout(x: Array, p: float, source: Stream, shared_axes: Shape, out: Array) -> Array:
    check_fraction("p", p)
    mask_shape = with_ones(x.shape, shared_axes, "shared_axes")
    threshold, scale = math.ceil(p * 2.0**32), 1 / (1 - p) if p < 1 else 0.0
    y = result(out, x.shape, x)
    if p == 0:
        copy(x, y)
    elif mask_shape == x.shape:
        device(x).map_noise(raw_words, dropped, source, x, None, (threshold, scale), y)
    else:
        mask = empty(mask_shape, x)
        device(x).map_noise(raw_words, dropped, source, None, None, (threshold, scale), mask)
        map_elements(masked, x.shape, (x, mask), (scale,), (y,))
    return y


@op(elementwise=True)
def dropout(
    x: Floats, p: float, seed: Seed, offset: Seed = 0, shared_axes: Ints = (), *, out: Out = None
) -> Array:
    """Set each element to zero with probability `p`, and scale the rest to keep the mean.

    ::

        y = where(keep, x / (1 - p), 0),  keep = uniform(mask_shape, seed, offset, float64) >= p

    The mask has the shape of `x`, with length 1 along `shared_axes`. Sharing axis 0 of a sequence is
    locked dropout, and axis 1 of a table is embedding dropout. A dropped NaN or infinity becomes 0.

    Examples
    --------
    >>> dropout(np.ones((2, 4)), 0.5, seed=0, shared_axes=0)
    array([[0., 2., 0., 2.],
           [0., 2., 0., 2.]])
    """
    return _dropout(x, p, stream(seed, offset), shared_axes, out)


@backward_of(dropout, "x")
def dropout_backward(
    grad: Floats,
    x: Floats,
    p: float,
    seed: Seed,
    offset: Seed = 0,
    shared_axes: Ints = (),
    *,
    out: Out = None,
) -> Array:
    """The gradient of `dropout`, which draws the mask again.

    The op scales each element by a constant, so it is its own transpose::

        dx = where(keep, grad / (1 - p), 0)
    """
    check_shape("grad", grad, x.shape)
    return _dropout(grad, p, stream(seed, offset), shared_axes, out)


@op
def gaussian_sample(mean: Floats, log_var: Floats, seed: Seed, offset: Seed = 0, *, out: Out = None) -> Array:
    """A reparameterised sample of a diagonal Gaussian. The inputs broadcast.

    ::

        y = mean + exp(log_var / 2) * normal(shape, seed, offset)

    Examples
    --------
    >>> gaussian_sample([1.0, 2.0], -np.inf, seed=0)
    array([1., 2.])
    """
    shape, source = broadcast_shape(mean.shape, log_var.shape, "mean and log_var"), stream(seed, offset)
    y = result(out, shape, mean)
    if mean.size == y.size == log_var.size:
        device(y).map_noise(normals, shifted_noise, source, mean, log_var, None, y)
    else:
        device(y).map_noise(normals, as_drawn, source, None, None, None, y)
        map_elements(shifted_noise, shape, (y, mean, log_var), (), (y,))
    return y


@backward_of(gaussian_sample, "mean", "log_var")
def gaussian_sample_backward(
    grad: Floats, mean: Floats, log_var: Floats, seed: Seed, offset: Seed = 0, *, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `gaussian_sample`, which draws the noise again.

    The noise does not depend on the inputs, so::

        dmean = grad,  dlog_var = grad * exp(log_var / 2) * noise / 2
    """
    shape, source = broadcast_shape(mean.shape, log_var.shape, "mean and log_var"), stream(seed, offset)
    check_shape("grad", grad, shape)
    out_mean, out_log_var = several(out, 2)
    dmean, dlog_var = result(out_mean, mean.shape, mean), result(out_log_var, log_var.shape, mean)
    if mean.size == grad.size == log_var.size:
        copy(grad.reshape(mean.shape), dmean)
        device(grad).map_noise(normals, log_var_gradient, source, grad, log_var, None, dlog_var)
    else:
        noise = empty(shape, grad)
        device(grad).map_noise(normals, as_drawn, source, None, None, None, noise)
        map_elements(sample_gradients, shape, (noise, grad, log_var), (), (dmean, dlog_var))
    return dmean, dlog_var
