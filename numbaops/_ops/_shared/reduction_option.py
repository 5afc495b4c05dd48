"""What the losses' ``reduction=`` means for their result and their gradient.

A loss has an array of terms, of shape `terms`. ``"none"`` returns it, and the others its sum
times `reduction_scale`. The mean of no terms is 0.
"""

from ..._dispatch.kinds import Reduction
from ..._lang import Array, inline, pick
from ..._runtime import Shape, check_shape, result


@inline
def loss_result(out: Array | None, reduction: Reduction, terms: Shape, like: Array) -> Array:
    """Where the loss goes: see `result`."""
    return result(out, pick(reduction == "none", terms, ()), like)


@inline
def check_loss_grad(grad: Array, reduction: Reduction, terms: Shape) -> None:
    """Reject a `grad` that is not shaped like the loss."""
    check_shape("grad", grad, pick(reduction == "none", terms, ()))


@inline
def reduction_scale(reduction: Reduction, terms: Shape) -> float:
    """The factor on each term, and so on its gradient."""
    count = 1
    if reduction == "mean":
        for length in (*terms, 1):
            count *= length
    return 1.0 / max(count, 1)
