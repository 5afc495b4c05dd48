"""Cross-entropy and the negative log-likelihood."""

from typing import Any

from numba import types

from ..._algorithms.indices import check_indices
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    Reduction,
    Saved,
    Shape,
    Targets,
    backends,
    backward_of,
    check_fraction,
    check_saved,
    check_shape,
    compiled_as,
    empty,
    fill,
    forward_of,
    inline,
    op,
    result,
)
from .._shared.reduction_option import check_loss_grad, loss_result
from .checks import layout
from .formulas import COUNT, MINOR, Lines, Target

__all__ = [
    "cross_entropy",
    "cross_entropy_backward",
    "cross_entropy_forward",
    "nll_loss",
    "nll_loss_backward",
]

device = backends(__name__)


@inline
def _pack_target(
    x: Array,
    target: Array,
    weight: Array | None,
    ignore_index: int,
    smoothing: float,
    lines: Lines,
    terms: Shape,
) -> Target:
    """What the logits are compared with, checked but for the range of the labels."""
    labels, probabilities = _labels_or_probabilities(target)
    check_shape("a target of indices", labels, terms)
    check_shape("a target of probabilities", probabilities, x.shape)
    check_shape("weight", weight, (lines[1],))
    check_fraction("label_smoothing", smoothing)
    return labels, probabilities, weight, ignore_index, (1.0 - smoothing, smoothing / (lines[1] or 1))


def _labels_or_probabilities(target: Array) -> tuple[Array | None, Array | None]:
    return (None, target) if target.dtype.kind == "f" else (target, None)


@compiled_as(_labels_or_probabilities)
def _by_type(target: Any) -> Any:
    soft = isinstance(target.dtype, types.Float)
    return (lambda target: (None, target)) if soft else (lambda target: (target, None))


@inline
def _measured(x: Array, labels: Array | None, packed_target: Target, lines: Lines) -> Array:
    """The table of `formulas`, from one pass over the logits."""
    if labels is not None:
        check_indices("target", labels, 0, lines[1], packed_target[3])
    table = empty((MINOR + 1, lines[0] * lines[2]), x)
    device(x).measure(x, packed_target, lines, table)
    return table


@op(saves=True)
def cross_entropy(
    logits: Floats,
    target: Targets,
    weight: Floats | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """The cross-entropy between `target` and the softmax of `logits`, which is ``(C,)`` or ``(N, C, ...)``.

    `target` holds class indices, or probabilities `t` shaped like `logits`; an index stands for a
    one-hot `t`. With ``ε = label_smoothing``, each position's loss is::

        loss = -sum(m * log_softmax(logits)),  m = weight * ((1 - ε) t + ε / C)

    A class with ``m = 0`` adds nothing, even at a logit of ``-inf``. An index that equals
    `ignore_index` has loss 0, whatever its logits hold. The mean divides by the sum of
    ``weight[target]`` over the other indices, or for probabilities by the number of positions,
    and is 0 where that is 0. Under `grad`, probabilities have a gradient too.

    Examples
    --------
    >>> cross_entropy(np.log([[0.5, 0.5], [0.75, 0.25]]), [0, 1], reduction="none") / np.log(2)
    array([1., 2.])
    """
    lines, terms, _ = layout("logits", logits.shape)
    packed_target = _pack_target(logits, target, weight, ignore_index, label_smoothing, lines, terms)
    loss = loss_result(out, reduction, terms, logits)
    table = _measured(logits, packed_target[0], packed_target, lines)
    device(logits).reduce_terms(table, bool(reduction == "mean"), loss)
    return loss, table


@backward_of(cross_entropy, "logits")
def cross_entropy_backward(
    grad: Floats,
    logits: Floats,
    target: Targets,
    weight: Floats | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Array:
    """The gradient of `cross_entropy`.

    With ``p = softmax(logits)``, ``d log p_i / dx_j = δ_ij - p_j``. So, over the mean's divisor::

        dlogits = grad * (sum(m) * p - m)

    A position that is ignored, or whose logits are all ``-inf``, gets zeros.
    """
    lines, terms, positions = layout("logits", logits.shape)
    packed_target = _pack_target(logits, target, weight, ignore_index, label_smoothing, lines, terms)
    check_loss_grad(grad, reduction, terms)
    dlogits = result(out, logits.shape, logits)
    if saved is None:
        table = _measured(logits, packed_target[0], packed_target, lines)
    else:  # the backward compares with the labels but never follows them, so they need no second check
        check_saved(saved, (MINOR + 1, positions), logits)
        table = saved
    device(logits).differentiate(
        grad, logits, packed_target, lines, table, bool(reduction == "mean"), dlogits
    )
    return dlogits


cross_entropy_forward = forward_of(cross_entropy)


@inline
def _picked(
    x: Array, labels: Array, weight: Array | None, ignore_index: int, lines: Lines, terms: Shape
) -> Array:
    """The table of `nll_loss`."""
    check_shape("target", labels, terms)
    check_shape("weight", weight, (lines[1],))
    check_indices("target", labels, 0, lines[1], ignore_index)
    table = empty((COUNT + 1, labels.size), x)
    device(x).pick(x.reshape(lines), labels, weight, ignore_index, table)
    return table


@op
def nll_loss(
    log_probs: Floats,
    target: Indices,
    weight: Floats | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    *,
    out: Out = None,
) -> Array:
    """The negative log-likelihood of the classes in `target`. `log_probs` is ``(C,)`` or ``(N, C, ...)``.

    ::

        loss = -weight[target] * log_probs[target]

    `ignore_index` and the mean are those of `cross_entropy`.

    Examples
    --------
    >>> nll_loss([[-1.0, -2.0], [-3.0, -4.0]], [1, 0])
    np.float64(2.5)
    """
    lines, terms, _ = layout("log_probs", log_probs.shape)
    loss = loss_result(out, reduction, terms, log_probs)
    table = _picked(log_probs, target, weight, ignore_index, lines, terms)
    device(log_probs).reduce_terms(table, bool(reduction == "mean"), loss)
    return loss


@backward_of(nll_loss, "log_probs")
def nll_loss_backward(
    grad: Floats,
    log_probs: Floats,
    target: Indices,
    weight: Floats | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    *,
    out: Out = None,
) -> Array:
    """The gradient of `nll_loss`: zeros, but for ``-grad * weight[target]`` over the mean's divisor."""
    lines, terms, _ = layout("log_probs", log_probs.shape)
    check_loss_grad(grad, reduction, terms)
    dx = result(out, log_probs.shape, log_probs)
    table = _picked(log_probs, target, weight, ignore_index, lines, terms)
    fill(dx, 0.0)
    device(dx).scatter(grad, target, ignore_index, table, bool(reduction == "mean"), dx.reshape(lines))
    return dx
