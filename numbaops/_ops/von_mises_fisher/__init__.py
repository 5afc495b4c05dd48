"""The von Mises-Fisher distribution on the unit sphere in D dimensions.

Its density is ``exp(κ loc·x) / (A S(κ))``, where A is the sphere's area and
``S(κ) = Γ(v + 1) (2/κ)^v I_v(κ)`` with ``v = D/2 - 1``. The slope of ``log S`` is `bessel_ratio`, R.
"""

import math

from ..._algorithms.elementwise import map_elements
from ..._algorithms.indices import check_non_negative
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    backward_of,
    broadcast_shape,
    check_shape,
    empty,
    fail,
    inline,
    op,
    result,
    several,
)
from ..._lang import Formula, times
from .._shared.bessel import map_bessel, ratio
from .formulas import (
    divergence,
    divergence_slope,
    entropy_gap,
    entropy_slope,
    log_density,
    log_density_gradients,
    log_scaled_series,
)
from .sampling import vmf_sample, vmf_sample_backward
from .shapes import as_column, points_shape

__all__ = [
    "vmf_entropy",
    "vmf_entropy_backward",
    "vmf_kl",
    "vmf_kl_backward",
    "vmf_log_prob",
    "vmf_log_prob_backward",
    "vmf_sample",
    "vmf_sample_backward",
]


@inline
def _log_area(dim: int) -> float:
    if dim < 2:
        fail(ValueError, "dim is {}, but must be at least 2", dim)
    return math.log(2) + dim / 2 * math.log(math.pi) - math.lgamma(dim / 2)


@inline
def _of_kappa(
    quantity: Formula, adds_area: bool, grad: Array | None, kappa: Array, dim: int, out: Array
) -> Array:
    log_area = _log_area(dim)
    check_shape("grad", grad, kappa.shape)
    check_non_negative("kappa", kappa)
    y = result(out, kappa.shape, kappa)
    map_bessel(quantity, dim / 2 - 1, kappa, grad, y, log_area if adds_area else 0.0)
    return y


@op
def vmf_log_prob(x: Floats, loc: Floats, kappa: Floats, *, out: Out = None) -> Array:
    """The log density of the unit vectors `x` under von Mises-Fisher distributions.

    ::

        y = κ loc·x - log S(κ) - log A,  S(κ) = Γ(v + 1) (2/κ)^v I_v(κ),  v = D/2 - 1

    A is the sphere's area. `x` and `loc` are ``(..., D)``, `kappa` is ``(...)``, and their leading axes
    broadcast. `x` and `loc` are taken to have unit length: see `normalize`.

    Examples
    --------
    >>> float(np.exp(-vmf_log_prob([0.0, 1.0], [1.0, 0.0], 0.0)).round(6))  # the circle's length
    6.283185
    """
    shape = points_shape(x.shape, loc.shape, kappa.shape)
    y = result(out, shape[:-1], x)
    log_normalizer = _of_kappa(log_scaled_series, True, None, kappa, shape[-1], None)
    pairs = broadcast_shape(x.shape, loc.shape, "x and loc")
    cosine = empty(pairs[:-1], x)
    map_elements(times, pairs, (x, loc), (), (as_column(cosine),))
    map_elements(log_density, y.shape, (cosine, kappa, log_normalizer), (), (y,))
    return y


@backward_of(vmf_log_prob, "x", "loc", "kappa")
def vmf_log_prob_backward(
    grad: Floats, x: Floats, loc: Floats, kappa: Floats, *, out: Out = None
) -> tuple[Array, Array, Array]:
    """The gradients of `vmf_log_prob`.

    Since the slope of ``log S`` is R, the `bessel_ratio` of order v::

        dx = grad * κ loc,  dloc = grad * κ x,  dkappa = grad * (loc·x - R)
    """
    shape = points_shape(x.shape, loc.shape, kappa.shape)
    check_shape("grad", grad, shape[:-1])
    outs = several(out, 3)
    dx, dloc, dkappa = (
        result(outs[0], x.shape, x),
        result(outs[1], loc.shape, x),
        result(outs[2], kappa.shape, x),
    )
    ratios = _of_kappa(ratio, False, None, kappa, shape[-1], None)
    inputs = as_column(grad), x, loc, as_column(kappa), as_column(ratios)
    map_elements(log_density_gradients, shape, inputs, (1 / shape[-1],), (dx, dloc, as_column(dkappa)))
    return dx, dloc, dkappa


@op(elementwise=True)
def vmf_kl(kappa: Floats, dim: int, *, out: Out = None) -> Array:
    """The Kullback-Leibler divergence of a von Mises-Fisher distribution from the uniform one.

    The mean of ``loc·x`` is R, the `bessel_ratio` of order ``dim/2 - 1``. So with S as in `vmf_log_prob`::

        y = κ R - log S(κ)

    Examples
    --------
    >>> vmf_kl([0.0, 10.0], 1024)
    array([0.        , 0.04882116])
    """
    return _of_kappa(divergence, False, None, kappa, dim, out)


@backward_of(vmf_kl, "kappa")
def vmf_kl_backward(grad: Floats, kappa: Floats, dim: int, *, out: Out = None) -> Array:
    """The gradient of `vmf_kl`.

    Since the slope of ``log S`` is R::

        dkappa = grad * κ dR/dκ
    """
    return _of_kappa(divergence_slope, False, grad, kappa, dim, out)


@op(elementwise=True)
def vmf_entropy(kappa: Floats, dim: int, *, out: Out = None) -> Array:
    """The entropy of a von Mises-Fisher distribution, in nats.

    ::

        y = log A - vmf_kl(κ),  A = 2 π^(dim/2) / Γ(dim/2), the sphere's area

    Examples
    --------
    >>> float(np.exp(vmf_entropy(0.0, 3)).round(6))  # 4π
    12.566371
    """
    return _of_kappa(entropy_gap, True, None, kappa, dim, out)


@backward_of(vmf_entropy, "kappa")
def vmf_entropy_backward(grad: Floats, kappa: Floats, dim: int, *, out: Out = None) -> Array:
    """The gradient of `vmf_entropy`, the negative of `vmf_kl`'s.

    ::

        dkappa = -grad * κ dR/dκ
    """
    return _of_kappa(entropy_slope, False, grad, kappa, dim, out)
