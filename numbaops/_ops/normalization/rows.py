"""The norms along the last axes."""

from ..._dispatch.front import Array, Floats, Out, Saved, backward_of, forward_of, op, several, shape_of
from .plans import last_axes_plan
from .steps import Gradients, gradients, normalized, statistics


@op(saves=True, halves=True)
def layer_norm(
    x: Floats, weight: Floats | None = None, bias: Floats | None = None, eps: float = 1e-5, *, out: Out = None
) -> tuple[Array, Saved]:
    """Standardise along the last axis, then scale and shift by `weight` and `bias`, of its length.

    ::

        y = z * weight + bias,  z = (x - mean(x)) / sqrt(var(x) + eps)

    With a `weight` or `bias` of several axes, a row is that many of the last. The variance is the biased one.
    A constant row has ``z = 0``, even where `eps` is 0.

    Examples
    --------
    >>> layer_norm(np.float32([1e30, -1e30])).round(6)
    array([ 1., -1.], dtype=float32)
    """
    plan = last_axes_plan(x.shape, shape_of(weight), shape_of(bias), eps, True)
    return normalized(plan, x, weight, bias, statistics(plan, x, None), out)


@backward_of(layer_norm, "x", "weight", "bias", halves=True)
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
    return gradients(
        last_axes_plan(x.shape, shape_of(weight), shape_of(bias), eps, True),
        grad,
        x,
        weight,
        bias,
        saved,
        out,
    )


@op(saves=True, halves=True)
def rms_norm(
    x: Floats, weight: Floats | None = None, eps: float = 1e-6, *, out: Out = None
) -> tuple[Array, Saved]:
    """Divide by the root mean square along the last axis, then scale by `weight`, of its length.

    ::

        y = z * weight,  z = x / sqrt(mean(x²) + eps)

    With a `weight` of several axes, the mean is over that many of the last.

    Examples
    --------
    >>> rms_norm([1.0, 7.0], eps=0)
    array([0.2, 1.4])
    """
    plan = last_axes_plan(x.shape, shape_of(weight), (), eps, False)
    return normalized(plan, x, weight, None, statistics(plan, x, None), out)


@backward_of(rms_norm, "x", "weight", halves=True)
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
    plan, (out_x, out_weight) = last_axes_plan(x.shape, shape_of(weight), (), eps, False), several(out, 2)
    dx, dweight, _ = gradients(plan, grad, x, weight, None, saved, (out_x, out_weight, None))
    return dx, dweight


layer_norm_forward = forward_of(layer_norm, halves=True)


rms_norm_forward = forward_of(rms_norm, halves=True)
