"""The norms of an ``(N, C, ...)`` batch, with a weight for each channel."""

from ..._dispatch.front import (
    Array,
    Floats,
    InPlace,
    Out,
    Saved,
    backward_of,
    check_fraction,
    check_shape,
    empty,
    fail,
    forward_of,
    inline,
    length_of,
    op,
    or_empty,
    several,
)
from .plans import Normalization, batch_plan, group_plan
from .steps import Gradients, check_parameters, device, differentiate, gradients, normalized, statistics


@inline
def _checked_plan(x: Array, mean: Array | None, var: Array | None, eps: float) -> Normalization:
    plan = batch_plan(x.shape, eps, mean is not None or var is not None)
    if (mean is None) != (var is None):
        fail(ValueError, "mean and var must be given together")
    check_shape("mean", mean, (plan.layout.channels,))
    check_shape("var", var, (plan.layout.channels,))
    return plan


@inline
def _adopt(mean: Array | None, var: Array | None, stats: Array) -> None:
    if mean is not None:
        device(stats).adopt(mean, or_empty(var, stats), stats)


@op(saves=True)
def batch_norm(
    x: Floats,
    weight: Floats | None = None,
    bias: Floats | None = None,
    mean: Floats | None = None,
    var: Floats | None = None,
    eps: float = 1e-5,
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """Standardise each channel of an ``(N, C, ...)`` batch, then scale and shift it.

    ::

        y = (x - mean) / sqrt(var + eps) * weight + bias

    The other arrays have shape ``(C,)``. Unless `mean` and `var` are given, they are the batch's
    own, with the biased variance. See `update_running_stats` for keeping their averages.

    Examples
    --------
    >>> batch_norm([[1.0, 10.0], [3.0, 30.0]], eps=0)
    array([[-1., -1.],
           [ 1.,  1.]])
    """
    plan = _checked_plan(x, mean, var, eps)
    stats = statistics(plan, x, None)
    _adopt(mean, var, stats)
    return normalized(plan, x, weight, bias, stats, out)


@backward_of(batch_norm, "x", "weight", "bias")
def batch_norm_backward(
    grad: Floats,
    x: Floats,
    weight: Floats | None = None,
    bias: Floats | None = None,
    mean: Floats | None = None,
    var: Floats | None = None,
    eps: float = 1e-5,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Gradients:
    """The gradients of `batch_norm`: those of `layer_norm_backward`, with each channel as a row.

    ::

        dweight = sum(grad * z),  dbias = sum(grad)
        dx = weight * (grad - mean(grad) - z * mean(grad * z)) / sqrt(var + eps)

    Given statistics are constants, which leaves ``dx = weight * grad / sqrt(var + eps)``.
    """
    plan = _checked_plan(x, mean, var, eps)
    check_parameters(plan, weight, bias)
    stats = statistics(plan, x, saved)
    if saved is None:
        _adopt(mean, var, stats)
    known = saved is not None or plan.rule.fixed
    return differentiate(plan, grad, x, weight, bias, stats, known, several(out, 3))


@op
def update_running_stats(
    mean: InPlace, var: InPlace, x: Floats, momentum: float = 0.1, saved: Saved = None
) -> None:
    """Move the running statistics of `batch_norm` towards those of the batch `x`, in place.

    ::

        mean = (1 - momentum) * mean + momentum * mean(x)
        var = (1 - momentum) * var + momentum * var(x, ddof=1)

    `saved`, from a `batch_norm_forward` that used the statistics of this batch, spares reading `x`.

    Examples
    --------
    >>> mean, var = np.zeros(1), np.ones(1)
    >>> update_running_stats(mean, var, [[1.0], [3.0]], momentum=0.5)
    >>> mean, var
    (array([1.]), array([1.5]))
    """
    plan = batch_plan(x.shape, 0.0, False)
    count = plan.layout.outer * plan.layout.inner
    if count == 0:
        fail(ValueError, "x has shape {}, which leaves no values per channel", x.shape)
    check_fraction("momentum", momentum)
    check_shape("mean", mean, (plan.layout.channels,))
    check_shape("var", var, (plan.layout.channels,))
    stats = statistics(plan, x, saved)
    if saved is None and x.size:
        absent = empty((0,), x)
        device(x).forward(plan.layout, plan.rule, x, absent, absent, stats, absent)
    device(x).update(mean, var, stats, momentum, count / (count - 1))


@op(saves=True)
def group_norm(
    x: Floats,
    num_groups: int,
    weight: Floats | None = None,
    bias: Floats | None = None,
    eps: float = 1e-5,
    *,
    out: Out = None,
) -> tuple[Array, Saved]:
    """Standardise groups of neighbouring channels in each sample of ``(N, C, ...)``, then scale and shift.

    ::

        y = z * weight + bias,  z = (x - mean(group)) / sqrt(var(group) + eps)

    `weight` and `bias` have shape ``(C,)``. With one group per channel this is instance norm.

    Examples
    --------
    >>> group_norm([[1.0, 3.0, 10.0, 30.0]], 2, eps=0)
    array([[-1.,  1., -1.,  1.]])
    """
    plan = group_plan(x.shape, num_groups, eps)
    return normalized(plan, x, weight, bias, statistics(plan, x, None), out)


@backward_of(group_norm, "x", "weight", "bias")
def group_norm_backward(
    grad: Floats,
    x: Floats,
    num_groups: int,
    weight: Floats | None = None,
    bias: Floats | None = None,
    eps: float = 1e-5,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Gradients:
    """The gradients of `group_norm`: those of `layer_norm_backward`, with each group as a row.

    ::

        dx = (dz - mean(dz) - z * mean(dz * z)) / sqrt(var + eps),  dz = grad * weight
        dweight = sum(grad * z),  dbias = sum(grad),  over each channel
    """
    return gradients(group_plan(x.shape, num_groups, eps), grad, x, weight, bias, saved, out)


@inline
def _instance_plan(x: Array, eps: float) -> Normalization:
    return group_plan(x.shape, max(length_of(x.shape + (1, 1), 1), 1), eps)


@op(saves=True)
def instance_norm(
    x: Floats, weight: Floats | None = None, bias: Floats | None = None, eps: float = 1e-5, *, out: Out = None
) -> tuple[Array, Saved]:
    """Standardise each channel of each sample of ``(N, C, ...)``: `group_norm` with C groups.

    ::

        y = z * weight + bias,  z = (x - mean(x[n, c])) / sqrt(var(x[n, c]) + eps)

    Examples
    --------
    >>> instance_norm([[[1.0, 3.0], [10.0, 30.0]]], eps=0)
    array([[[-1.,  1.],
            [-1.,  1.]]])
    """
    plan = _instance_plan(x, eps)
    return normalized(plan, x, weight, bias, statistics(plan, x, None), out)


@backward_of(instance_norm, "x", "weight", "bias")
def instance_norm_backward(
    grad: Floats,
    x: Floats,
    weight: Floats | None = None,
    bias: Floats | None = None,
    eps: float = 1e-5,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Gradients:
    """The gradients of `instance_norm`: those of `layer_norm_backward`, with each ``x[n, c]`` as a row.

    ::

        dx = weight * (grad - mean(grad) - z * mean(grad * z)) / sqrt(var + eps)
        dweight = sum(grad * z),  dbias = sum(grad),  over each channel
    """
    return gradients(_instance_plan(x, eps), grad, x, weight, bias, saved, out)


instance_norm_forward = forward_of(instance_norm)
batch_norm_forward = forward_of(batch_norm)
group_norm_forward = forward_of(group_norm)
