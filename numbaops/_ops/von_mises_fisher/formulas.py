"""The per-element and per-row mathematics of the von Mises-Fisher ops."""

import math
from typing import NamedTuple

from ..._lang import Number, Value, formula, select, smaller, sqrt
from .._shared.bessel import Bessel


@formula
def divergence(at: Bessel) -> Number:
    """``κ R - log_series``. For a large κ both are near κ, which is taken out of each."""
    scaled = -at.x * at.shortfall - at.log_scaled_series
    return select(at.ratio < 0.5, at.x * at.ratio - at.log_series, select(at.x == math.inf, at.x, scaled))


@formula
def divergence_slope(at: Bessel) -> Number:
    return smaller(1e300, at.x) * at.ratio_slope


@formula
def entropy_gap(at: Bessel) -> Number:
    return -divergence(at)


@formula
def entropy_slope(at: Bessel) -> Number:
    return -divergence_slope(at)


@formula
def log_scaled_series(at: Bessel) -> Number:
    return at.log_scaled_series


@formula
def log_density(cosine: Number, kappa: Number, log_normalizer: Number) -> Number:
    return kappa * (cosine - 1) - log_normalizer


@formula
def log_density_gradients(
    grad: Number, x: Number, loc: Number, kappa: Number, ratio: Number, share: Number
) -> tuple[Number, Number, Number]:
    """The last is summed over the row, so each element carries its `share` of the ratio."""
    return grad * kappa * loc, grad * kappa * x, grad * (x * loc - ratio * share)


def _tangent(noise: Value, first: Value) -> Number:
    """The noise without its first element. The nudge gives a direction to noise that is exactly zero."""
    return select(first != 0, 0.0, noise + 1e-18)


@formula
def row_terms(noise: Number, first: Number, loc: Number, grad: Number | None) -> tuple[Number, ...]:
    """The terms of ``n·n``, ``loc·n`` and ``loc[0]``, then ``grad·loc``, ``grad·n`` and ``grad[0]``."""
    n, head = _tangent(noise, first), first != 0
    terms = n * n, loc * n, select(head, loc, 0.0)
    return terms if grad is None else (*terms, grad * loc, grad * n, select(head, grad, 0.0))


class _Reflection(NamedTuple):
    """The symbols of `vmf_sample`'s docstring."""

    inverse_length: Number
    """``1 / |n|``."""
    sign: Number
    inverse_q: Number
    a: Number


def _reflection(n_n: Value, loc_n: Value, loc_0: Value) -> _Reflection:
    inverse_length, inverse_q = 1 / sqrt(n_n), 1 / (1 + abs(loc_0))
    sign = select(loc_0 < 0, loc_0.constant(-1), 1.0)
    return _Reflection(inverse_length, sign, inverse_q, loc_n * inverse_length * inverse_q)


@formula
def sample_weights(cos: Number, sin: Number, n_n: Number, loc_n: Number, loc_0: Number) -> tuple[Number, ...]:
    """The weights of `loc`, the noise and the first axis in a sample."""
    inverse_length, sign, _, a = _reflection(n_n, loc_n, loc_0)
    return cos - sin * a, sin * inverse_length, -sin * a * sign


@formula
def gradient_weights(
    cos: Number,
    sin: Number,
    angle_slope: Number,
    n_n: Number,
    loc_n: Number,
    loc_0: Number,
    grad_loc: Number,
    grad_n: Number,
    grad_0: Number,
) -> tuple[Number, ...]:
    """The weights of `grad`, the noise and the first axis in ``dloc``; and then ``dkappa``."""
    inverse_length, sign, inverse_q, a = _reflection(n_n, loc_n, loc_0)
    grad_h = grad_loc + sign * grad_0
    rotation = sin * grad_h * inverse_q
    dangle = cos * (grad_n * inverse_length - a * grad_h) - sin * grad_loc
    return cos - sin * a, -rotation * inverse_length, rotation * a * sign, dangle * angle_slope


@formula
def combination(
    noise: Number, first: Number, vector: Number, of_vector: Number, of_noise: Number, of_first: Number
) -> Number:
    return of_vector * vector + of_noise * _tangent(noise, first) + of_first * first
