"""Ops on tokens at given positions: rotary embedding, and writing to a cache of keys or values."""

import math

import numpy as np

from ..._algorithms.indices import check_indices
from ..._dispatch.front import (
    Array,
    Doubles,
    Indices,
    Out,
    StridedFloats,
    StridedInPlace,
    backends,
    backward_of,
    check_rank,
    check_shape,
    empty,
    fail,
    inline,
    op,
    result,
)
from .formulas import Rotation

__all__ = ["rotary_embedding", "rotary_embedding_backward", "update_cache"]

device = backends(__name__)

FARTHEST = 2**31  # up to here, a float64 angle is as accurate as a float32 result


@inline
def _by_sample(positions: Array, x: Array, name: str) -> Array:
    """`positions` as ``(N or 1, T)``."""
    samples, _, tokens, _ = x.shape
    if (
        positions.shape != (tokens,)
        and positions.shape != (samples, tokens)
        and positions.shape != (1, tokens)
    ):
        fail(
            ValueError,
            "positions has shape {}, but {} of shape {} needs (T,) or (N, T)",
            positions.shape,
            name,
            x.shape,
        )
    return positions.reshape((samples if positions.shape == (samples, tokens) else 1, tokens))


@inline
def _pairs(features: int, rotary_dim: int | None, frequencies: Array | None) -> int:
    if rotary_dim is None:
        turned = features if frequencies is None else 2 * frequencies.size
    else:
        turned = rotary_dim
    if turned % 2 or not 0 <= turned <= features:
        message = "rotary_dim is {}, but must be even and at most x's {} features. By default it is {}"
        default = "all of them" if frequencies is None else "twice the frequencies"
        fail(ValueError, message, turned, features, default)
    check_shape("frequencies", frequencies, (turned // 2,))
    return turned // 2


@inline
def _flat(frequencies: Array | None, like: Array) -> Array:
    return empty((0,), like, np.float64) if frequencies is None else frequencies.reshape(frequencies.size)


@inline
def _rotate(
    x: Array,
    positions: Array,
    theta: float,
    interleaved: bool,
    rotary_dim: int | None,
    frequencies: Array | None,
    sign: int,
    out: Array | None,
) -> Array:
    check_rank("x", x, 4, "(N, H, T, D)")
    if not 0 < theta < math.inf:
        fail(ValueError, "theta is {}, but must be positive and finite", theta)
    rotation = Rotation(_pairs(x.shape[3], rotary_dim, frequencies), interleaved, sign)
    by_sample, y = _by_sample(positions, x, "x"), result(out, x.shape, x)
    check_indices("positions", positions, -FARTHEST, FARTHEST)
    device(x).rotate(x, by_sample, theta, _flat(frequencies, x), rotation, y)
    return y


@op(halves=True)
def rotary_embedding(
    x: StridedFloats,
    positions: Indices,
    theta: float = 10000.0,
    interleaved: bool = False,
    rotary_dim: int | None = None,
    frequencies: Doubles | None = None,
    *,
    out: Out = None,
) -> Array:
    """Rotate pairs of features by angles that grow with the token's position.

    ::

        a', b' = a cos φ - b sin φ, a sin φ + b cos φ
        φ = position * frequencies[i],  by default frequencies[i] = theta ** (-2 i / rotary_dim)

    `x` is ``(N, H, T, D)``, and `positions` is ``(T,)`` or ``(N, T)``. Pair ``i`` is the features ``i`` and
    ``i + rotary_dim / 2``, as in Llama, or if `interleaved` ``2 i`` and ``2 i + 1``. Features from
    `rotary_dim` on stay as they are; by default it is D, or twice the number of `frequencies`.

    Angles are computed in float64, whatever the dtype of `x`, so far positions keep their accuracy.

    Examples
    --------
    >>> rotary_embedding([[[[1.0, 0.0]]]], [1], frequencies=[np.pi / 2]).round(6)
    array([[[[0., 1.]]]])
    """
    return _rotate(x, positions, theta, interleaved, rotary_dim, frequencies, 1, out)


@backward_of(rotary_embedding, "x", halves=True)
def rotary_embedding_backward(
    grad: StridedFloats,
    x: StridedFloats,
    positions: Indices,
    theta: float = 10000.0,
    interleaved: bool = False,
    rotary_dim: int | None = None,
    frequencies: Doubles | None = None,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `rotary_embedding`. The transpose of a rotation is its inverse: `grad` turns by -φ."""
    check_shape("grad", grad, x.shape)
    return _rotate(grad, positions, theta, interleaved, rotary_dim, frequencies, -1, out)


@op(halves=True)
def update_cache(cache: StridedInPlace, values: StridedFloats, positions: Indices) -> None:
    """In place: ``cache[n, :, positions[n, t]] = values[n, :, t]``.

    `cache` is ``(N, H, S, D)``, `values` is ``(N, H, T, D)``, and `positions` is ``(T,)`` or ``(N, T)``. Of
    tokens with one position, the last is kept. A cache in half precision may take float32 values.

    Examples
    --------
    >>> cache = np.zeros((1, 1, 3, 1))
    >>> update_cache(cache, [[[[7.0]]]], [1])
    >>> cache.ravel()
    array([0., 7., 0.])
    """
    check_rank("cache", cache, 4, "(N, H, S, D)")
    check_rank("values", values, 4, "(N, H, T, D)")
    check_shape("values", values, cache.shape[:2] + values.shape[2:3] + cache.shape[3:])
    by_sample = _by_sample(positions, values, "values")
    check_indices("positions", positions, 0, cache.shape[2])
    device(cache).write_tokens(cache, values, by_sample)
