"""Reparameterised samples of the von Mises-Fisher distribution."""

from ..._algorithms.elementwise import map_elements
from ..._algorithms.indices import check_non_negative
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Seed,
    Shape,
    backends,
    backward_of,
    check_shape,
    empty,
    fill,
    inline,
    op,
    result,
    several,
    zeros,
)
from ..._lang import Stream, identity, stream
from ..random import normal
from .formulas import combination, gradient_weights, row_terms, sample_weights
from .shapes import as_column, vectors_shape

device = backends(__name__)


@inline
def _three(rows: Shape, like: Array) -> tuple[Array, Array, Array]:
    return empty(rows, like), empty(rows, like), empty(rows, like)


@inline
def _first_axis(dim: int, like: Array) -> Array:
    axis = zeros((dim,), like)
    fill(axis[:1], 1.0)
    return axis


@inline
def _angles(source: Stream, dim: int, kappa: Array, rows: Shape, slope: Array | None) -> tuple[Array, Array]:
    each_kappa, cos, sin = _three(rows, kappa)
    map_elements(identity, rows, (as_column(kappa),), (), (each_kappa,))
    device(kappa).angles(source, dim, each_kappa, cos, sin, slope)
    return cos, sin


@op
def vmf_sample(loc: Floats, kappa: Floats, seed: Seed, offset: Seed = 0, *, out: Out = None) -> Array:
    """One unit vector from each von Mises-Fisher distribution.

    `loc` is ``(..., D)`` and of unit length, `kappa` is ``(...)``, and their leading axes broadcast.
    The angle θ from `loc` comes from inverting its distribution function. The direction n is that of
    ``normal(shape, seed, offset)`` with its first element zeroed. A reflection then carries the first
    axis e onto ``∓loc``, and so n into the plane that is tangent there::

        y = cos(θ) loc + sin(θ) (n - a h),  h = loc + s e,  a = loc·n / q,  q = 1 + |loc[0]|

    The sign s is that of ``loc[0]``, which keeps the gradient bounded.

    Examples
    --------
    >>> vmf_sample([0.6, 0.8], 1e10, seed=0).round(3)
    array([0.6, 0.8])
    """
    shape, source = vectors_shape(loc.shape, kappa.shape), stream(seed, offset)
    check_non_negative("kappa", kappa)
    y = result(out, shape, loc)
    rows, first = shape[:-1] + (1,), _first_axis(shape[-1], loc)
    noise = normal(shape, seed, offset, loc.dtype, loc, out=y)
    sums, weights = _three(rows, loc), _three(rows, loc)
    map_elements(row_terms, shape, (noise, first, loc, None), (), sums)
    map_elements(sample_weights, rows, _angles(source, shape[-1], kappa, rows, None) + sums, (), weights)
    map_elements(combination, shape, (noise, first, loc) + weights, (), (y,))
    return y


@backward_of(vmf_sample, "loc", "kappa")
def vmf_sample_backward(
    grad: Floats, loc: Floats, kappa: Floats, seed: Seed, offset: Seed = 0, *, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `vmf_sample`. They are exact for fixed random numbers, and so unbiased.

    The share of samples below θ stays fixed as κ moves, so with f the density of θ::

        dθ/dκ  = -∫₀^θ (cos(t) - E[cos]) f(t) dt / f(θ)
        dkappa = grad·(cos(θ) (n - a h) - sin(θ) loc) dθ/dκ
        dloc   = (cos(θ) - a sin(θ)) grad - sin(θ) (grad·h) (n - a s e) / q
    """
    shape, source = vectors_shape(loc.shape, kappa.shape), stream(seed, offset)
    check_shape("grad", grad, shape)
    check_non_negative("kappa", kappa)
    out_loc, out_kappa = several(out, 2)
    dloc, dkappa = result(out_loc, loc.shape, loc), result(out_kappa, kappa.shape, loc)
    rows, first = shape[:-1] + (1,), _first_axis(shape[-1], loc)
    noise = normal(shape, seed, offset, loc.dtype, loc, out=empty(shape, loc))
    sums, weights, slope = _three(rows, loc) + _three(rows, loc), _three(rows, loc), empty(rows, loc)
    map_elements(row_terms, shape, (noise, first, loc, grad), (), sums)
    angles = _angles(source, shape[-1], kappa, rows, slope) + (slope,)
    map_elements(gradient_weights, rows, angles + sums, (), weights + (as_column(dkappa),))
    map_elements(combination, shape, (noise, first, grad) + weights, (), (dloc,))
    return dloc, dkappa
