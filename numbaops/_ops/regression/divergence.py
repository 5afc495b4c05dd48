"""The Kullback-Leibler divergence."""

from typing import Literal

from ..._algorithms.elementwise import map_elements
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Shape,
    backward_of,
    gradient,
    inline,
    length_of,
    op,
    several,
)
from .._shared.reduction_option import check_loss_grad, loss_result, reduction_scale
from . import formulas
from .terms import check_broadcasts

__all__ = ["kl_div", "kl_div_backward"]

BatchReduction = Literal["mean", "sum", "none", "batchmean"]


@inline
def _scale(reduction: str, terms: Shape) -> float:
    if reduction == "batchmean" and len(terms):
        return 1.0 / max(length_of(terms, 0), 1)
    return reduction_scale(reduction, terms)  # type: ignore[arg-type]


@op
def kl_div(
    log_probs: Floats,
    target: Floats,
    reduction: BatchReduction = "mean",
    log_target: bool = False,
    *,
    out: Out = None,
) -> Array:
    """The terms of the divergence of ``exp(log_probs)`` from `target`, which broadcasts to it.

    ::

        loss = target * (log(target) - log_probs)

    A target of 0 gives 0, whatever the prediction. With `log_target`, `target` holds logarithms too.
    ``"batchmean"`` divides the sum by the length of the first axis, and so gives the mean divergence.

    Examples
    --------
    >>> kl_div(np.log([[0.5, 0.5]]), [[1.0, 0.0]], "batchmean") / np.log(2)
    np.float64(1.0)
    """
    terms, inputs = log_probs.shape, (log_probs, target)
    check_broadcasts("target", target, terms)
    loss = loss_result(out, reduction, terms, log_probs)  # type: ignore[arg-type]
    if log_target:
        map_elements(formulas.log_divergence, terms, inputs, (_scale(reduction, terms),), (loss,))
    else:
        map_elements(formulas.divergence, terms, inputs, (_scale(reduction, terms),), (loss,))
    return loss


@backward_of(kl_div, "log_probs", "target", skips=True)
def kl_div_backward(
    grad: Floats,
    log_probs: Floats,
    target: Floats,
    reduction: BatchReduction = "mean",
    log_target: bool = False,
    *,
    out: Out = None,
) -> tuple[Array, Array]:
    """The gradients of `kl_div`, over the mean's divisor.

    ::

        dlog_probs = -grad * target,  dtarget = grad * (log(target) - log_probs + 1)

    With `log_target`, the chain rule multiplies the second by the probability.
    """
    terms, inputs = log_probs.shape, (log_probs, target, grad)
    check_broadcasts("target", target, terms)
    check_loss_grad(grad, reduction, terms)  # type: ignore[arg-type]
    out_log_probs, out_target = several(out, 2)
    gradients = gradient(out_log_probs, log_probs), gradient(out_target, target)
    if log_target:
        map_elements(formulas.log_divergence_gradients, terms, inputs, (_scale(reduction, terms),), gradients)
    else:
        map_elements(formulas.divergence_gradients, terms, inputs, (_scale(reduction, terms),), gradients)
    return gradients
