"""The likelihood and the divergence of diagonal Gaussians, each one fused pass."""

from ..._algorithms.elementwise import map_elements
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Reduction,
    Shape,
    backward_of,
    broadcast_shape,
    gradient,
    inline,
    op,
    several,
    shape_of,
)
from .._shared.reduction_option import check_loss_grad, loss_result, reduction_scale
from .formulas import kl, kl_gradients, nll, nll_gradients

__all__ = ["gaussian_kl", "gaussian_kl_backward", "gaussian_nll", "gaussian_nll_backward"]


@inline(memoize=True)
def _nll_terms(x: Shape, mean: Shape, log_var: Shape) -> Shape:
    return broadcast_shape(x, broadcast_shape(mean, log_var, "mean and log_var"), "x and the distribution")


@inline(memoize=True)
def _kl_terms(mean: Shape, log_var: Shape, prior_mean: Shape, prior_log_var: Shape) -> Shape:
    prior = broadcast_shape(prior_mean, prior_log_var, "prior_mean and prior_log_var")
    return broadcast_shape(broadcast_shape(mean, log_var, "mean and log_var"), prior, "mean and its prior")


@op
def gaussian_nll(
    x: Floats, mean: Floats, log_var: Floats, reduction: Reduction = "mean", *, out: Out = None
) -> Array:
    """The negative log density of `x` under a diagonal Gaussian. The inputs broadcast.

    ::

        (log(2π) + log_var + z²) / 2,  z = (x - mean) / σ,  σ = exp(log_var / 2)

    Examples
    --------
    >>> gaussian_nll([0.0, 2.0], 0.0, 0.0, reduction="none")
    array([0.91893853, 2.91893853])
    """
    terms = _nll_terms(x.shape, mean.shape, log_var.shape)
    loss = loss_result(out, reduction, terms, x)
    map_elements(nll, terms, (x, mean, log_var), (reduction_scale(reduction, terms),), (loss,))
    return loss


@backward_of(gaussian_nll, "x", "mean", "log_var", skips=True)
def gaussian_nll_backward(
    grad: Floats, x: Floats, mean: Floats, log_var: Floats, reduction: Reduction = "mean", *, out: Out = None
) -> tuple[Array, Array, Array]:
    """The gradients of `gaussian_nll`.

    Since ``dz/dx = 1 / σ`` and ``dz/dlog_var = -z / 2``::

        dx = grad * z / σ,  dmean = -dx,  dlog_var = grad * (1 - z²) / 2
    """
    terms = _nll_terms(x.shape, mean.shape, log_var.shape)
    check_loss_grad(grad, reduction, terms)
    outs = several(out, 3)
    gradients = gradient(outs[0], x), gradient(outs[1], mean), gradient(outs[2], log_var)
    map_elements(
        nll_gradients, terms, (grad, x, mean, log_var), (reduction_scale(reduction, terms),), gradients
    )
    return gradients


@op
def gaussian_kl(
    mean: Floats,
    log_var: Floats,
    prior_mean: Floats | None = None,
    prior_log_var: Floats | None = None,
    reduction: Reduction = "mean",
    *,
    out: Out = None,
) -> Array:
    """The Kullback-Leibler divergence of a diagonal Gaussian from a prior, by default N(0, 1).

    ::

        (exp(r) - 1 - r + z²) / 2,  r = log_var - prior_log_var,
                                    z = (mean - prior_mean) / σ,  σ = exp(prior_log_var / 2)

    The inputs broadcast. The mean is over all elements, not over the batch.

    Examples
    --------
    >>> gaussian_kl([0.0, 2.0], 0.0, reduction="none")
    array([0., 2.])
    """
    terms = _kl_terms(mean.shape, log_var.shape, shape_of(prior_mean), shape_of(prior_log_var))
    loss = loss_result(out, reduction, terms, mean)
    inputs = mean, log_var, prior_mean, prior_log_var
    map_elements(kl, terms, inputs, (reduction_scale(reduction, terms),), (loss,))
    return loss


@backward_of(gaussian_kl, "mean", "log_var", "prior_mean", "prior_log_var", skips=True)
def gaussian_kl_backward(
    grad: Floats,
    mean: Floats,
    log_var: Floats,
    prior_mean: Floats | None = None,
    prior_log_var: Floats | None = None,
    reduction: Reduction = "mean",
    *,
    out: Out = None,
) -> tuple[Array, Array, Array, Array]:
    """The gradients of `gaussian_kl`.

    Since ``dz/dmean = 1 / σ`` and ``dz/dprior_log_var = -z / 2``::

        dmean = grad * z / σ,   dlog_var = grad * (exp(r) - 1) / 2
        dprior_mean = -dmean,   dprior_log_var = -dlog_var - grad * z² / 2
    """
    terms = _kl_terms(mean.shape, log_var.shape, shape_of(prior_mean), shape_of(prior_log_var))
    check_loss_grad(grad, reduction, terms)
    outs = several(out, 4)
    gradients = (
        gradient(outs[0], mean),
        gradient(outs[1], log_var),
        gradient(outs[2], prior_mean),
        gradient(outs[3], prior_log_var),
    )
    inputs = grad, mean, log_var, prior_mean, prior_log_var
    map_elements(kl_gradients, terms, inputs, (reduction_scale(reduction, terms),), gradients)
    return gradients
