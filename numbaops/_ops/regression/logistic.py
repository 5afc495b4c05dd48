"""The logistic loss."""

from typing import Any

from ..._algorithms.elementwise import map_elements
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Reduction,
    Targets,
    backward_of,
    check_shape,
    empty,
    fill,
    inline,
    op,
    result,
)
from .._shared.reduction_option import check_loss_grad, loss_result, reduction_scale
from .formulas import (
    logistic_gradient,
    logistic_loss,
    not_ignored,
)
from .terms import check_broadcasts

__all__ = ["binary_cross_entropy_with_logits", "binary_cross_entropy_with_logits_backward"]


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
    mean's divisor too.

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
