"""Losses on the difference of a prediction and its target."""

import math
from typing import Any

from ..._algorithms.elementwise import map_elements
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Reduction,
    Shape,
    backward_of,
    check_at_least_zero,
    fail,
    gradient,
    inline,
    op,
    several,
)
from ..._lang import Formula
from .._shared.reduction_option import check_loss_grad, loss_result, reduction_scale
from .formulas import (
    absolute_error,
    absolute_error_gradients,
    huber_error,
    huber_error_gradients,
    smooth_error,
    smooth_error_gradients,
    squared_error,
    squared_error_gradients,
)
from .terms import check_broadcasts

__all__ = [
    "huber_loss",
    "huber_loss_backward",
    "l1_loss",
    "l1_loss_backward",
    "mse_loss",
    "mse_loss_backward",
    "smooth_l1_loss",
    "smooth_l1_loss_backward",
]


Pairs = tuple[Array, Array, Array]
"""``(pred, target, weight)``, where `weight` may be None."""


@inline
def _terms(pairs: Pairs) -> Shape:
    pred, target, weight = pairs
    check_broadcasts("target", target, pred.shape)
    check_broadcasts("weight", weight, pred.shape)
    return pred.shape


@inline
def _error(term: Formula, pairs: Pairs, option: Any, reduction: Reduction, out: Out) -> Array:
    terms = _terms(pairs)
    loss = loss_result(out, reduction, terms, pairs[0])
    map_elements(term, terms, pairs, (option, reduction_scale(reduction, terms)), (loss,))
    return loss


@inline
def _error_gradients(
    slopes: Formula, grad: Array, pairs: Pairs, option: Any, reduction: Reduction, out: Out
) -> tuple[Array, Array]:
    terms = _terms(pairs)
    check_loss_grad(grad, reduction, terms)
    out_pred, out_target = several(out, 2)
    gradients = gradient(out_pred, pairs[0]), gradient(out_target, pairs[1])
    map_elements(slopes, terms, pairs + (grad,), (option, reduction_scale(reduction, terms)), gradients)
    return gradients


@op
def mse_loss(
    pred: Floats, target: Floats, reduction: Reduction = "mean", ignore_nan: bool = False, *, out: Out = None
) -> Array:
    """The squared error ``(pred - target)²``. `target` broadcasts to `pred`.

    With `ignore_nan`, a NaN difference counts as 0, and stays in the mean's divisor.

    Examples
    --------
    >>> mse_loss([1.0, 2.0], [1.0, 5.0])
    np.float64(4.5)
    """
    return _error(squared_error, (pred, target, None), ignore_nan, reduction, out)


@backward_of(mse_loss, "pred", "target", skips=True)
def mse_loss_backward(
    grad: Floats,
    pred: Floats,
    target: Floats,
    reduction: Reduction = "mean",
    ignore_nan: bool = False,
    *,
    out: Out = None,
) -> tuple[Array, Array]:
    """The gradients of `mse_loss`: ``dpred = -dtarget = 2 grad (pred - target)``, over the mean's divisor."""
    return _error_gradients(squared_error_gradients, grad, (pred, target, None), ignore_nan, reduction, out)


@op
def l1_loss(
    pred: Floats, target: Floats, reduction: Reduction = "mean", ignore_nan: bool = False, *, out: Out = None
) -> Array:
    """The absolute error ``|pred - target|``, with the options of `mse_loss`.

    Examples
    --------
    >>> l1_loss([1.0, 2.0], [np.nan, 5.0], ignore_nan=True)
    np.float64(1.5)
    """
    return _error(absolute_error, (pred, target, None), ignore_nan, reduction, out)


@backward_of(l1_loss, "pred", "target", skips=True)
def l1_loss_backward(
    grad: Floats,
    pred: Floats,
    target: Floats,
    reduction: Reduction = "mean",
    ignore_nan: bool = False,
    *,
    out: Out = None,
) -> tuple[Array, Array]:
    """The gradients of `l1_loss`: ``dpred = -dtarget = grad sign(pred - target)``, over the divisor."""
    return _error_gradients(absolute_error_gradients, grad, (pred, target, None), ignore_nan, reduction, out)


@op
def smooth_l1_loss(
    pred: Floats,
    target: Floats,
    beta: float = 1.0,
    weight: Floats | None = None,
    reduction: Reduction = "mean",
    *,
    out: Out = None,
) -> Array:
    """The absolute error, rounded off within `beta` of 0. `target` and `weight` broadcast to `pred`.

    With ``d = |pred - target|``::

        loss = weight * (d² / (2 beta) if d < beta else d - beta / 2)

    A weight of 0 gives 0, whatever the difference. The mean divides by the number of terms.

    Examples
    --------
    >>> smooth_l1_loss([0.5, 3.0], [0.0, 0.0], reduction="none")
    array([0.125, 2.5  ])
    """
    check_at_least_zero("beta", beta)
    return _error(smooth_error, (pred, target, weight), beta, reduction, out)


@backward_of(smooth_l1_loss, "pred", "target", skips=True)
def smooth_l1_loss_backward(
    grad: Floats,
    pred: Floats,
    target: Floats,
    beta: float = 1.0,
    weight: Floats | None = None,
    reduction: Reduction = "mean",
    *,
    out: Out = None,
) -> tuple[Array, Array]:
    """The gradients of `smooth_l1_loss`.

    Over the mean's divisor::

        dpred = -dtarget = grad * weight * clip((pred - target) / beta, -1, 1)
    """
    check_at_least_zero("beta", beta)
    return _error_gradients(smooth_error_gradients, grad, (pred, target, weight), beta, reduction, out)


@inline
def _check_delta(delta: float) -> None:
    if not 0 < delta < math.inf:
        fail(ValueError, "delta is {}, but must be positive and finite", delta)


@op
def huber_loss(
    pred: Floats, target: Floats, delta: float = 1.0, reduction: Reduction = "mean", *, out: Out = None
) -> Array:
    """Half the squared error up to `delta`, and a straight line beyond. `target` broadcasts to `pred`.

    With ``d = |pred - target|``::

        loss = d² / 2 if d < delta else delta (d - delta / 2)

    Examples
    --------
    >>> huber_loss([1.0, 5.0], [0.0, 0.0], 2.0, "none")
    array([0.5, 8. ])
    """
    _check_delta(delta)
    return _error(huber_error, (pred, target, None), delta, reduction, out)


@backward_of(huber_loss, "pred", "target", skips=True)
def huber_loss_backward(
    grad: Floats,
    pred: Floats,
    target: Floats,
    delta: float = 1.0,
    reduction: Reduction = "mean",
    *,
    out: Out = None,
) -> tuple[Array, Array]:
    """The gradients of `huber_loss`, over the mean's divisor.

    ::

        dpred = -dtarget = grad * clip(pred - target, -delta, delta)
    """
    _check_delta(delta)
    return _error_gradients(huber_error_gradients, grad, (pred, target, None), delta, reduction, out)
