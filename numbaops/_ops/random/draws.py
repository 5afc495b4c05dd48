"""Arrays of random numbers."""

from typing import Any

import numpy as np

from ..._compiler.numba_compat import as_dtype
from ..._dispatch.front import (
    Array,
    DType,
    Ints,
    Like,
    Out,
    Seed,
    Shape,
    backends,
    compiled_as,
    fail,
    inline,
    length_of,
    op,
    placed,
    result,
)
from ..._lang import Formula, Stream, normals, stream, uniforms
from .formulas import as_drawn

__all__ = ["normal", "uniform"]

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
    array([0.39904642, 0.97224116, 0.01944941], dtype=float32)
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
