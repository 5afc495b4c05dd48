"""A linear layer and its cross-entropy, fused.

The logits exist for one block of rows at a time, and become their own gradient in place. For a mean
or a sum, the gradients are known up to the scalar `grad` as soon as the loss is. So the saving
forward computes them while each block is at hand, and a training step takes three products, not four.
"""

from typing import Any, NamedTuple

from ..._algorithms.gemm import matrix_product
from ..._algorithms.indices import check_indices
from ..._algorithms.packed import FormatName, Packed, project, project_back
from ..._dispatch.front import (
    Array,
    Bytes,
    Floats,
    Indices,
    Ints,
    Out,
    Reduction,
    Saved,
    Shape,
    backends,
    backward_of,
    ceil_div,
    check_saved,
    check_shape,
    copy,
    empty,
    fail,
    forward_of,
    full,
    gradient,
    inline,
    op,
    packed_form,
    several,
)
from .._shared.reduction_option import check_loss_grad, loss_result

device = backends(__name__)

MOST_LOGITS = 1 << 23
CACHED_LOGITS = 1 << 20  # a small vocabulary gets taller blocks, up to this size
AMPLE_ROWS = 256  # every block reads the whole weight, which this many rows pay for


class Problem(NamedTuple):
    x: Array
    """``(rows, features)``."""
    weight: Any
    """An array, or `Packed`."""
    target: Array
    """``(rows,)``."""
    ignore: int
    mean: bool


@inline
def _checked(x: Array, weight: Any, bias: Array | None, target: Array, ignore: int, mean: bool) -> Problem:
    if len(weight.shape) != 2:
        fail(ValueError, "weight must have shape (classes, features), not {}", weight.shape)
    classes, features = weight.shape
    if x.ndim < 1 or x.shape[-1] != features:
        fail(ValueError, "x has shape {}, but weight has {} features", x.shape, features)
    check_shape("bias", bias, (classes,))
    check_shape("target", target, x.shape[:-1])
    check_indices("target", target, 0, classes, ignore)
    return Problem(x.reshape(target.size, features), weight, target.reshape(target.size), ignore, mean)


@inline(memoize=True)
def _block_rows(rows: int, classes: int, least: int) -> int:
    """The height of the fewest equal blocks that are small enough."""
    most = min(MOST_LOGITS // max(classes, 1), max(AMPLE_ROWS, CACHED_LOGITS // max(classes, 1)))
    return ceil_div(max(rows, 1), ceil_div(max(rows, 1), max(most, least)))


@inline
def _sweep(
    job: Problem,
    bias: Array | None,
    grad: Array | None,
    dx: Array | None,
    dweight: Array | None,
    dbias: Array | None,
) -> Array:
    """Give each row's loss. With a `grad`, of one element or one per row, also write the gradients."""
    (rows, features), classes = job.x.shape, job.weight.shape[0]
    height = _block_rows(rows, classes, device(job.x).least_rows(classes))
    losses, slopes = empty((rows,), job.x), empty((rows,), job.x)
    all_logits, all_kept = empty((height, classes), job.x), empty((height, features), job.x)
    ones = full((1, height), 1, job.x)
    if grad is not None:
        device(grad).loss_slopes(grad.reshape(grad.size), job.target, job.ignore, job.mean, slopes)
    for top in range(0, max(rows, 1), height):  # with no rows, one empty block writes the zeros
        end = min(top + height, rows)
        logits, kept, target = all_logits[: end - top], all_kept[: end - top], job.target[top:end]
        device(kept).clear_ignored(job.x[top:end], target, job.ignore, kept)
        project(kept, job.weight, bias, logits)
        device(kept).score_rows(
            logits, target, job.ignore, grad is not None, slopes[top:end], losses[top:end]
        )
        earlier = 1.0 if top else 0.0
        if dx is not None:
            project_back(logits, job.weight, dx.reshape(rows, features)[top:end])
        if dweight is not None:
            matrix_product(logits.T, kept, dweight, 1.0, earlier)
        if dbias is not None:
            matrix_product(ones[:, : end - top], logits, dbias.reshape(1, classes), 1.0, earlier)
    return losses


@inline
def _reduce(job: Problem, losses: Array, reduction: Reduction, loss: Array) -> Array:
    if reduction == "none":
        copy(losses, loss.reshape(loss.size))
    else:
        device(loss).total_loss(losses, job.target, job.ignore, job.mean, loss.reshape(loss.size))
    return loss


@inline
def _saved_shape(job: Problem, weights: int, reduction: Reduction) -> Shape:
    """`weights` counts those that have a gradient."""
    return (0 if reduction == "none" else weights + job.x.size + job.weight.shape[0],)


@inline
def _unit_gradients(job: Problem, weights: int, saved: Array) -> tuple[Array, Array, Array]:
    """The parts of `saved`: the flat gradients of x, weight and bias for ``grad = 1``."""
    return saved[weights : weights + job.x.size], saved[:weights], saved[weights + job.x.size :]


@inline
def _scale(source: Array, grad: Array, target: Array | None) -> None:
    if target is not None:
        device(grad).scale(source.reshape(source.size), grad.reshape(grad.size), target.reshape(target.size))


@inline
def _gradients(
    job: Problem,
    weights: int,
    reduction: Reduction,
    grad: Array,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    saved: Saved,
    out: Out,
) -> tuple[Array, Array, Array]:
    """`weight` is None if it has no gradient."""
    check_loss_grad(grad, reduction, x.shape[:-1])
    out_x, out_weight, out_bias = several(out, 3)
    dx, dweight, dbias = gradient(out_x, x), gradient(out_weight, weight), gradient(out_bias, bias)
    if saved is not None:
        check_saved(saved, _saved_shape(job, weights, reduction), x)
        if reduction != "none":
            unit_dx, unit_dweight, unit_dbias = _unit_gradients(job, weights, saved)
            _scale(unit_dx, grad, dx)
            _scale(unit_dweight, grad, dweight)
            _scale(unit_dbias, grad, dbias)
            return dx, dweight, dbias
    _sweep(job, bias, grad, dx, dweight, dbias)
    return dx, dweight, dbias


@op
def linear_cross_entropy(
    x: Floats,
    weight: Floats,
    bias: Floats | None,
    target: Indices,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    *,
    out: Out = None,
) -> Array:
    """``cross_entropy(linear(x, weight, bias), target)``, with only a block of the logits in memory.

    ::

        loss[n] = logsumexp(z[n]) - z[n, target[n]],  z = x @ weight.T + bias

    `x` is ``(..., features)`` and `target` is ``(...)``. A row whose target is `ignore_index` has no
    effect, whatever it holds, and leaves the mean's divisor. The mean of no rows is 0.
    `weight` may be a `PackedWeight`, whose gradient is None.

    To train, call `linear_cross_entropy_forward` or `vjp`: the backward alone computes the logits again.

    Examples
    --------
    >>> linear_cross_entropy([[0.0, np.log(3)]], np.eye(2), None, [0]).round(4)
    np.float64(1.3863)
    """
    job = _checked(x, weight, bias, target, ignore_index, bool(reduction == "mean"))
    loss = loss_result(out, reduction, target.shape, x)
    return _reduce(job, _sweep(job, bias, None, None, None, None), reduction, loss)


def _saving(
    x: Floats,
    weight: Floats,
    bias: Floats | None,
    target: Indices,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    job = _checked(x, weight, bias, target, ignore_index, bool(reduction == "mean"))
    loss, saved = (
        loss_result(out, reduction, target.shape, x),
        empty(_saved_shape(job, weight.size, reduction), x),
    )
    if reduction == "none":
        losses = _sweep(job, bias, None, None, None, None)
    else:
        dx, dweight, dbias = _unit_gradients(job, weight.size, saved)
        losses = _sweep(job, bias, full((1, 1), 1, x), dx, dweight.reshape(weight.shape), dbias)
    return _reduce(job, losses, reduction, loss), saved


linear_cross_entropy_forward = forward_of(linear_cross_entropy, _saving)


@backward_of(linear_cross_entropy, "x", "weight", "bias", skips=True)
def linear_cross_entropy_backward(
    grad: Floats,
    x: Floats,
    weight: Floats,
    bias: Floats | None,
    target: Indices,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    *,
    saved: Saved = None,
    out: Out = None,
) -> tuple[Array, Array, Array]:
    """The gradients of `linear_cross_entropy`.

    With ``s[n]`` the gradient of row ``n``'s loss, which is 0 for an ignored row::

        dz = s[:, None] * (softmax(z) - one_hot(target))
        dx = dz @ weight,  dweight = dz.T @ x,  dbias = sum(dz, axis=0)
    """
    job = _checked(x, weight, bias, target, ignore_index, bool(reduction == "mean"))
    return _gradients(job, weight.size, reduction, grad, x, weight, bias, saved, out)


@packed_form(linear_cross_entropy)
def _packed_loss(
    x: Floats,
    weight: Bytes,
    bias: Floats | None,
    target: Indices,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    *,
    format: FormatName = "float32",
    shape: Ints = (),
    out: Out = None,
) -> Array:
    job = _checked(x, Packed(weight, format, shape), bias, target, ignore_index, bool(reduction == "mean"))
    loss = loss_result(out, reduction, target.shape, x)
    return _reduce(job, _sweep(job, bias, None, None, None, None), reduction, loss)


@packed_form(linear_cross_entropy_forward)
def _packed_saving(
    x: Floats,
    weight: Bytes,
    bias: Floats | None,
    target: Indices,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    *,
    format: FormatName = "float32",
    shape: Ints = (),
    out: Out = None,
) -> tuple[Array, Saved]:
    job = _checked(x, Packed(weight, format, shape), bias, target, ignore_index, bool(reduction == "mean"))
    loss, saved = loss_result(out, reduction, target.shape, x), empty(_saved_shape(job, 0, reduction), x)
    if reduction == "none":
        losses = _sweep(job, bias, None, None, None, None)
    else:
        dx, _, dbias = _unit_gradients(job, 0, saved)
        losses = _sweep(job, bias, full((1, 1), 1, x), dx, None, dbias)
    return _reduce(job, losses, reduction, loss), saved


@packed_form(linear_cross_entropy_backward)
def _packed_backward(
    grad: Floats,
    x: Floats,
    weight: Bytes,
    bias: Floats | None,
    target: Indices,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    *,
    format: FormatName = "float32",
    shape: Ints = (),
    saved: Saved = None,
    out: Out = None,
) -> tuple[Array, Array, Array]:
    job = _checked(x, Packed(weight, format, shape), bias, target, ignore_index, bool(reduction == "mean"))
    return _gradients(job, 0, reduction, grad, x, None, bias, saved, out)
