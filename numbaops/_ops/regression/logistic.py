"""The logistic loss, and its focal form."""

from typing import Any

from ..._algorithms.elementwise import map_elements
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Reduction,
    Targets,
    backward_of,
    check_magnitude,
    check_shape,
    empty,
    fail,
    fill,
    inline,
    op,
    result,
)
from .._shared.reduction_option import check_loss_grad, loss_result, reduction_scale
from .formulas import (
    focal_gradient,
    focal_loss,
    logistic_gradient,
    logistic_loss,
    not_ignored,
)
from .terms import check_broadcasts

__all__ = [
    "binary_cross_entropy_with_logits",
    "binary_cross_entropy_with_logits_backward",
    "sigmoid_focal_loss",
    "sigmoid_focal_loss_backward",
]


@inline
def _logistic_inputs(
    logits: Array,
    target: Array,
    weight: Array | None,
    pos_weight: Array | None,
    ignore_index: int | None,
    reduction: Reduction,
) -> tuple[Any, Any]:
    """The checked arrays and the parameters of `logistic_loss`."""
    check_shape("target", target, logits.shape)
    check_broadcasts("weight", weight, logits.shape)
    check_broadcasts("pos_weight", pos_weight, logits.shape)
    if ignore_index is None:
        return (logits, target, weight, pos_weight, None), (None, reduction_scale(reduction, logits.shape))
    count = empty((), logits)  # the divisor now depends on the data, and stays on their device
    if reduction == "mean":
        map_elements(not_ignored, logits.shape, (logits, target), (ignore_index,), (count,))
    else:
        fill(count, 1.0)
    return (logits, target, weight, pos_weight, count), (ignore_index, 1.0)


@op
def binary_cross_entropy_with_logits(
    logits: Floats,
    target: Targets,
    weight: Floats | None = None,
    pos_weight: Floats | None = None,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
    *,
    out: Out = None,
) -> Array:
    """The cross-entropy between `target` and ``sigmoid(logits)``. Both weights broadcast to `logits`.

    ::

        loss = weight * ((1 - target) softplus(logits) + pos_weight * target * softplus(-logits))

    A factor of 0 removes its term, even an infinite one. `target` holds probabilities, or integer
    labels, which leave the dtype alone. One that equals `ignore_index` has loss 0, and leaves the
    mean's divisor too. Under `grad`, probabilities have a gradient.

    Examples
    --------
    >>> binary_cross_entropy_with_logits([0.0, np.inf, 5.0], [0, 1, -1], ignore_index=-1) / np.log(2)
    np.float64(0.5)
    """
    inputs, parameters = _logistic_inputs(logits, target, weight, pos_weight, ignore_index, reduction)
    loss = loss_result(out, reduction, logits.shape, logits)
    map_elements(logistic_loss, logits.shape, inputs, parameters, (loss,))
    return loss


@backward_of(binary_cross_entropy_with_logits, "logits")
def binary_cross_entropy_with_logits_backward(
    grad: Floats,
    logits: Floats,
    target: Targets,
    weight: Floats | None = None,
    pos_weight: Floats | None = None,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
    *,
    out: Out = None,
) -> Array:
    """The gradient of `binary_cross_entropy_with_logits`.

    The slope of softplus is the sigmoid. So, over the mean's divisor::

        dlogits = grad * weight * ((1 - target) sigmoid(logits) - pos_weight * target * sigmoid(-logits))
    """
    inputs, parameters = _logistic_inputs(logits, target, weight, pos_weight, ignore_index, reduction)
    check_loss_grad(grad, reduction, logits.shape)
    dlogits = result(out, logits.shape, logits)
    map_elements(logistic_gradient, logits.shape, inputs + (grad,), parameters, (dlogits,))
    return dlogits


@inline
def _focal_options(logits: Array, target: Array, alpha: float, gamma: float, reduction: Reduction) -> Any:
    check_shape("target", target, logits.shape)
    check_magnitude("gamma", gamma)
    if not 0 <= alpha <= 1 and alpha != -1:
        fail(ValueError, "alpha is {}, but must lie between 0 and 1, or be -1", alpha)
    return alpha, gamma, reduction_scale(reduction, logits.shape)


@op
def sigmoid_focal_loss(
    logits: Floats,
    target: Targets,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: Reduction = "none",
    *,
    out: Out = None,
) -> Array:
    """`binary_cross_entropy_with_logits`, scaled down where the prediction is already good.

    With ``t = target``, and the chance of a miss ``m = (1 - t) σ(logits) + t σ(-logits)``::

        loss = (alpha t + (1 - alpha) (1 - t)) * m^gamma * cross_entropy

    ``alpha=-1`` leaves out the first factor.

    Examples
    --------
    >>> sigmoid_focal_loss([0.0, np.inf], [1, 1]) / np.log(2)
    array([0.0625, 0.    ])
    """
    options = _focal_options(logits, target, alpha, gamma, reduction)
    loss = loss_result(out, reduction, logits.shape, logits)
    map_elements(focal_loss, logits.shape, (logits, target), options, (loss,))
    return loss


@backward_of(sigmoid_focal_loss, "logits")
def sigmoid_focal_loss_backward(
    grad: Floats,
    logits: Floats,
    target: Targets,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: Reduction = "none",
    *,
    out: Out = None,
) -> Array:
    """The gradient of `sigmoid_focal_loss`.

    By the product rule, with ``m' = (1 - 2 t) σ(logits) σ(-logits)``, and over the mean's divisor::

        dlogits = grad * weight * m^gamma * (σ(logits) - t + gamma * cross_entropy * m' / m)
    """
    options = _focal_options(logits, target, alpha, gamma, reduction)
    check_loss_grad(grad, reduction, logits.shape)
    dlogits = result(out, logits.shape, logits)
    map_elements(focal_gradient, logits.shape, (logits, target, grad), options, (dlogits,))
    return dlogits
