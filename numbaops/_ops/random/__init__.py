"""Random arrays, and the ops that mix noise into their input."""

import math
from typing import Any

import numpy as np
from numba.np.numpy_support import as_dtype

from ..._core.front import (
    Array,
    DType,
    Floats,
    Ints,
    Like,
    Out,
    Seed,
    Shape,
    backends,
    backward_of,
    check_shape,
    compiled_as,
    fail,
    inline,
    length_of,
    op,
    placed,
    result,
)
from ..._core.jit.formula import Formula
from ..._core.philox import Stream, normals, stream, uniforms
from .formulas import as_drawn, dropped, raw_words

__all__ = ["dropout", "dropout_backward", "normal", "uniform"]

device = backends(__name__)


def _check_dtype(dtype: Any) -> None:
    if dtype is not np.float32 and dtype is not np.float64:
        fail(TypeError, "dtype must be float32 or float64, not {}", np.dtype(dtype))


@compiled_as(_check_dtype)
def _compiled_check_dtype(dtype: Any) -> Any:
    _check_dtype(as_dtype(dtype.dtype).type)
    return lambda dtype: None


@inline
def _drawn(draws: Formula, shape: Shape, source: Stream, dtype: Any, like: Array, out: Array) -> Array:
    _check_dtype(dtype)
    for axis in range(len(shape)):
        if length_of(shape, axis) < 0:
            fail(ValueError, "shape is {}, but no length may be negative", shape)
    y = result(out, shape, placed(like), dtype)
    device(y).map_noise(draws, as_drawn, source, None, None, None, y)
    return y


@op
def uniform(
    shape: Ints,
    seed: Seed,
    offset: Seed = 0,
    dtype: DType = np.float32,
    like: Like = None,
    *,
    out: Out = None,
) -> Array:
    """Random values in ``[0, 1)``, on the device of `like`.

    ::

        y[i] = word[i] / 2³²,  rounded down to `dtype`

    The 32-bit words come from Philox4x32-10. Element ``i`` in C order depends only on
    ``(seed, offset, i)``, so any device and any number of threads draw the same bits. Each
    ``(seed, offset)`` is an independent stream: give every call of a training run its own `offset`.

    Examples
    --------
    >>> uniform(3, seed=0)
    array([0.39904642, 0.9722412 , 0.01944941], dtype=float32)
    """
    return _drawn(uniforms, shape, stream(seed, offset), dtype, like, out)


@op
def normal(
    shape: Ints,
    seed: Seed,
    offset: Seed = 0,
    dtype: DType = np.float32,
    like: Like = None,
    *,
    out: Out = None,
) -> Array:
    """Standard normal values, on the device of `like`.

    Each pair of words ``a, b`` of a stream (see `uniform`) gives two::

        r cos(θ), r sin(θ),  r = √(-2 log((a + 1/2) / 2³²)),  θ = 2π b / 2³²

    So no value lies beyond ±6.77, and float32 values are the float64 ones to their precision.

    Examples
    --------
    >>> round(float(normal(10_000, seed=0).std()), 1)
    1.0
    """
    return _drawn(normals, shape, stream(seed, offset), dtype, like, out)


@inline
def _dropout(x: Array, p: float, source: Stream, out: Array) -> Array:
    if not 0 <= p <= 1:
        fail(ValueError, "p is {}, but must lie between 0 and 1", p)
    options = math.ceil(p * 2.0**32), 1 / (1 - p) if p < 1 else 0.0
    y = result(out, x.shape, x)
    device(x).map_noise(raw_words, dropped, source, x, None, options, y)
    return y


@op(elementwise=True)
def dropout(x: Floats, p: float, seed: Seed, offset: Seed = 0, *, out: Out = None) -> Array:
    """Set each element to zero with probability `p`, and scale the rest to keep the mean.

    ::

        y = where(keep, x / (1 - p), 0),  keep = uniform(x.shape, seed, offset, float64) >= p

    Examples
    --------
    >>> dropout(np.ones(4), 0.5, seed=0)
    array([0., 2., 0., 2.])
    """
    return _dropout(x, p, stream(seed, offset), out)


@backward_of(dropout, "x")
def dropout_backward(
    grad: Floats, x: Floats, p: float, seed: Seed, offset: Seed = 0, *, out: Out = None
) -> Array:
    """The gradient of `dropout`, which draws the mask again.

    The op scales each element by a constant, so it is its own transpose::

        dx = where(keep, grad / (1 - p), 0)
    """
    check_shape("grad", grad, x.shape)
    return _dropout(grad, p, stream(seed, offset), out)
