"""Batch, layer, RMS, group and weight normalisation, and scaling to unit length.

All keep their accuracy where a variance would cancel, overflow or vanish. See `formulas`.
"""

from ..._core.front import (
    Array,
    Floats,
    InPlace,
    Out,
    Saved,
    backends,
    backward_of,
    check_saved,
    check_shape,
    empty,
    fail,
    fill,
    forward_of,
    gradient,
    inline,
    op,
    or_empty,
    result,
    several,
)
from ..._core.reduce import sum_axis
from .plans import Plan, batch_plan, group_plan, last_axis_plan, unit_length_plan, weight_plan

__all__ = [
    "batch_norm",
    "batch_norm_backward",
    "batch_norm_forward",
    "group_norm",
    "group_norm_backward",
    "group_norm_forward",
    "layer_norm",
    "layer_norm_backward",
    "layer_norm_forward",
    "normalize",
    "normalize_backward",
    "rms_norm",
    "rms_norm_backward",
    "rms_norm_forward",
    "update_running_stats",
    "weight_norm",
    "weight_norm_backward",
]

device = backends(__name__)

Gradients = tuple[Array, Array | None, Array | None]


@inline
def _check_parameters(plan: Plan, weight: Array | None, bias: Array | None) -> None:
    check_shape("weight", weight, (plan[0].channels,))
    check_shape("bias", bias, (plan[0].channels,))


@inline
def _statistics(plan: Plan, x: Array, saved: Saved) -> Array:
    """The checked `saved`, or room for the statistics."""
    shape = 4, plan[0].batch * plan[0].groups
    if saved is None:
        return empty(shape, x)
    check_saved(saved, shape, x)
    return saved


@inline
def _adopt(mean: Array | None, var: Array | None, stats: Array) -> None:
    if (mean is None) != (var is None):
        fail(ValueError, "mean and var must be given together")
    check_shape("mean", mean, stats.shape[1:])
    check_shape("var", var, stats.shape[1:])
    if mean is not None:
        device(stats).adopt(mean, or_empty(var, stats), stats)


@inline
def _normalized(
    plan: Plan, x: Array, weight: Array | None, bias: Array | None, stats: Array, out: Out
) -> tuple[Array, Saved]:
    _check_parameters(plan, weight, bias)
    y = result(out, x.shape, x)
    if x.size:
        device(x).forward(plan[0], plan[1], x, or_empty(weight, x), or_empty(bias, x), stats, y)
    return y, stats


@inline
def _add_blocks(partials: Array, which: int, total: Array | None) -> None:
    if total is not None:
        _, blocks, channels = partials.shape
        sum_axis(partials[which].reshape((1, blocks, channels)), total.reshape((1, channels)))


@inline
def _clear(total: Array | None) -> None:
    if total is not None:
        fill(total, 0)


@inline
def _differentiate(
    plan: Plan,
    grad: Array,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    stats: Array,
    known: bool,
    out: tuple[Out, Out, Out],
) -> Gradients:
    check_shape("grad", grad, x.shape)
    dx, dweight, dbias = result(out[0], x.shape, x), gradient(out[1], weight), gradient(out[2], bias)
    if x.size:
        arrays = grad, x, dx, or_empty(weight, x), or_empty(bias, x)
        partials = device(x).backward(plan[0], plan[1], known, arrays, stats)
        _add_blocks(partials, 0, dweight)
        _add_blocks(partials, 1, dbias)
    else:
        _clear(dweight)
        _clear(dbias)
    return dx, dweight, dbias


@inline
def _gradients(
    plan: Plan, grad: Array, x: Array, weight: Array | None, bias: Array | None, saved: Saved, out: Out
) -> Gradients:
    _check_parameters(plan, weight, bias)
    stats = _statistics(plan, x, saved)
    return _differentiate(plan, grad, x, weight, bias, stats, saved is not None, several(out, 3))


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
    plan = batch_plan(x.shape, eps, mean is not None or var is not None)
    stats = _statistics(plan, x, None)
    _adopt(mean, var, stats)
    return _normalized(plan, x, weight, bias, stats, out)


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
    plan = batch_plan(x.shape, eps, mean is not None or var is not None)
    _check_parameters(plan, weight, bias)
    stats = _statistics(plan, x, saved)
    if saved is None:
        _adopt(mean, var, stats)
    known = saved is not None or plan[1].fixed
    return _differentiate(plan, grad, x, weight, bias, stats, known, several(out, 3))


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
    count = plan[0].outer * plan[0].inner
    if count == 0:
        fail(ValueError, "x has shape {}, which leaves no values per channel", x.shape)
    if not 0 <= momentum <= 1:
        fail(ValueError, "momentum is {}, but must be from 0 to 1", momentum)
    check_shape("mean", mean, (plan[0].channels,))
    check_shape("var", var, (plan[0].channels,))
    stats = _statistics(plan, x, saved)
    if saved is None and x.size:
        absent = empty((0,), x)
        device(x).forward(plan[0], plan[1], x, absent, absent, stats, absent)
    device(x).update(mean, var, stats, momentum, count / (count - 1))


@op(saves=True)
def layer_norm(
    x: Floats, weight: Floats | None = None, bias: Floats | None = None, eps: float = 1e-5, *, out: Out = None
) -> tuple[Array, Saved]:
    """Standardise along the last axis, then scale and shift by `weight` and `bias`, of its length.

    ::

        y = z * weight + bias,  z = (x - mean(x)) / sqrt(var(x) + eps)

    The variance is the biased one. A constant row has ``z = 0``, even where `eps` is 0.

    Examples
    --------
    >>> layer_norm(np.float32([1e30, -1e30])).round(6)
    array([ 1., -1.], dtype=float32)
    """
    plan = last_axis_plan(x.shape, eps, True)
    return _normalized(plan, x, weight, bias, _statistics(plan, x, None), out)


@backward_of(layer_norm, "x", "weight", "bias")
def layer_norm_backward(
    grad: Floats,
    x: Floats,
    weight: Floats | None = None,
    bias: Floats | None = None,
    eps: float = 1e-5,
    *,
    saved: Saved = None,
    out: Out = None,
) -> Gradients:
    """The gradients of `layer_norm`.

    With ``s = sqrt(var + eps)`` over n values, ``dz_i/dx_j = (δ_ij - 1/n - z_i z_j / n) / s``. So::

        dx = (dz - mean(dz) - z * mean(dz * z)) / s,  dz = grad * weight
        dweight = sum(grad * z),  dbias = sum(grad),  over the rows
    """
    return _gradients(last_axis_plan(x.shape, eps, True), grad, x, weight, bias, saved, out)


@op(saves=True)
def rms_norm(
    x: Floats, weight: Floats | None = None, eps: float = 1e-6, *, out: Out = None
) -> tuple[Array, Saved]:
    """Divide by the root mean square along the last axis, then scale by `weight`, of its length.

    ::

        y = z * weight,  z = x / sqrt(mean(x²) + eps)

    Examples
    --------
    >>> rms_norm([1.0, 7.0], eps=0)
    array([0.2, 1.4])
    """
    plan = last_axis_plan(x.shape, eps, False)
    return _normalized(plan, x, weight, None, _statistics(plan, x, None), out)


@backward_of(rms_norm, "x", "weight")
def rms_norm_backward(
    grad: Floats,
    x: Floats,
    weight: Floats | None = None,
    eps: float = 1e-6,
    *,
    saved: Saved = None,
    out: Out = None,
) -> tuple[Array, Array | None]:
    """The gradients of `rms_norm`.

    With ``s = sqrt(mean(x²) + eps)`` over n values, ``dz_i/dx_j = (δ_ij - z_i z_j / n) / s``. So::

        dx = (dz - z * mean(dz * z)) / s,  dz = grad * weight
        dweight = sum(grad * z),  over the rows
    """
    plan, (out_x, out_weight) = last_axis_plan(x.shape, eps, False), several(out, 2)
    dx, dweight, _ = _gradients(plan, grad, x, weight, None, saved, (out_x, out_weight, None))
    return dx, dweight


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
    return _normalized(plan, x, weight, bias, _statistics(plan, x, None), out)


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
    return _gradients(group_plan(x.shape, num_groups, eps), grad, x, weight, bias, saved, out)


@op
def normalize(x: Floats, axis: int = -1, eps: float = 1e-12, *, out: Out = None) -> Array:
    """Scale to unit length along `axis`. Zeros stay zeros, even where `eps` is 0.

    ::

        y = x / max(‖x‖, eps)

    Examples
    --------
    >>> normalize([3e200, 4e200])
    array([0.6, 0.8])
    """
    plan = unit_length_plan(x.shape, axis, eps)
    return _normalized(plan, x, None, None, _statistics(plan, x, None), out)[0]


@backward_of(normalize, "x")
def normalize_backward(
    grad: Floats, x: Floats, axis: int = -1, eps: float = 1e-12, *, out: Out = None
) -> Array:
    """The gradient of `normalize`.

    Since ``dy_i/dx_j = (δ_ij - y_i y_j) / ‖x‖``::

        dx = (grad - y * sum(grad * y)) / ‖x‖,  or grad / eps where ‖x‖ < eps
    """
    return _gradients(unit_length_plan(x.shape, axis, eps), grad, x, None, None, None, (out, None, None))[0]


@op
def weight_norm(v: Floats, g: Floats, axis: int = 0, *, out: Out = None) -> Array:
    """Make a weight from directions `v` and lengths `g`, one for each index of `axis`.

    ::

        w = g * v / ‖v‖,  with the norm over all other axes

    `g` is a vector, or has the rank of `v` with all other axes of length 1. A direction of zeros
    gives zeros, and has zero gradients.

    Examples
    --------
    >>> weight_norm([[3.0, 4.0], [0.0, 0.0]], [10.0, 1.0])
    array([[6., 8.],
           [0., 0.]])
    """
    plan = weight_plan(v.shape, g.shape, axis)
    return _normalized(plan, v, g.reshape((g.size,)), None, _statistics(plan, v, None), out)[0]


@backward_of(weight_norm, "v", "g")
def weight_norm_backward(
    grad: Floats, v: Floats, g: Floats, axis: int = 0, *, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `weight_norm`.

    With ``u = v / ‖v‖``, whose derivative is that of `normalize`::

        dg = sum(grad * u),  dv = g * (grad - u * dg) / ‖v‖
    """
    plan, (out_v, out_g) = weight_plan(v.shape, g.shape, axis), several(out, 2)
    dv, dg, _ = _differentiate(
        plan, grad, v, g, None, _statistics(plan, v, None), False, (out_v, out_g, None)
    )
    return dv, dg


batch_norm_forward = forward_of(batch_norm)
layer_norm_forward = forward_of(layer_norm)
rms_norm_forward = forward_of(rms_norm)
group_norm_forward = forward_of(group_norm)
