"""The backwards of the Bessel functions and of the von Mises-Fisher distribution, as in `formulas`.

R is `bessel_ratio`. Terms cancel for a large argument, so these compute in float64.
"""

import math
from typing import Any

import numpy as np

from .formulas import Formula, inverse, ops
from .primitives import astype, select
from .pullbacks import tree_vjp
from .shapes import broadcast_to, reshape, stop_gradient
from .tape import full, upload

_NODES = 64
_WINDOW = 14.0  # in standard deviations of the angle


def _wide(x: Any) -> Any:
    return astype(x, np.float64)


def _ratio_slope(order: Any, x: Any) -> Any:
    """``1 - R² - (2v + 1) R / x``, where the recurrence of the orders gives a quotient that holds at 0."""
    quotient = 1 / (x * ops.bessel_ratio(order + 1, x) + (2 * order + 2))
    return 1 - ops.square(ops.bessel_ratio(order, x)) - quotient * (2 * order + 1)


def _log_bessel_ive_backward(grad: Any, order: Any, x: Any) -> dict[str, Any]:
    x = _wide(x)
    return {"x": grad * (ops.divide(order, ops.where(order, x, 1.0)) - 1 + ops.bessel_ratio(order, x))}


def _kl_backward(grad: Any, kappa: Any, dim: int) -> dict[str, Any]:
    return {"kappa": grad * kappa * _ratio_slope(dim / 2 - 1, _wide(kappa))}


def _log_prob_backward(grad: Any, x: Any, loc: Any, kappa: Any) -> dict[str, Any]:
    dim = np.broadcast_shapes(x.shape, loc.shape)[-1]
    weight = reshape(grad * kappa, (*grad.shape, 1))
    slope = grad * (ops.sum(x * loc, -1) - ops.bessel_ratio(dim / 2 - 1, kappa))
    shape = *grad.shape, dim
    return {
        "x": ops.sum_to(broadcast_to(weight * loc, shape), x.shape),
        "loc": ops.sum_to(broadcast_to(weight * x, shape), loc.shape),
        "kappa": ops.sum_to(slope, kappa.shape),
    }


def _angle_slope(angle: Any, kappa: Any, dim: int) -> Any:
    """``dθ/dκ = -∫ (cos t - R) f(t) dt / f(θ)``, by quadrature from the nearer edge of the density f."""
    mean = ops.bessel_ratio(dim / 2 - 1, kappa)
    fixed_angle, fixed_kappa, fixed_mean = stop_gradient((angle, kappa, mean))
    side = ops.where(ops.relu(ops.cos(fixed_angle) - fixed_mean), -_WINDOW, full((), _WINDOW, angle))
    edge = ops.clip(fixed_angle + side * ops.rsqrt(fixed_kappa + (dim - 1)), 0.0, math.pi)
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    t = edge + (angle - edge) * upload((nodes + 1) / 2, angle)
    log_density = kappa * (ops.cos(t) - ops.cos(angle)) + (dim - 2) * ops.log(ops.sin(t) / ops.sin(angle))
    return (edge - angle) * ops.sum(
        (ops.cos(t) - mean) * ops.exp(log_density) * upload(weights / 2, angle), -1, True
    )


def _sample_backward(grad: Any, loc: Any, kappa: Any, seed: int, offset: int) -> dict[str, Any]:
    """The sample around the first axis shows the angle and the direction, which `loc` then only reflects."""
    dim, column = loc.shape[-1], _wide(reshape(kappa, (*kappa.shape, 1)))
    first = _wide(upload(np.arange(dim) == 0, loc))
    around_first = ops.vmf_sample(broadcast_to(first, grad.shape), _wide(kappa), seed, offset)
    across = around_first * (1 - first)
    sine = ops.norm(across, -1, True)
    angle, direction = (
        ops.arctan2(sine, ops.sum(around_first * first, -1, True)),
        stop_gradient(across * inverse(sine)),
    )

    def reflected(inputs: Any) -> Any:
        loc, angle = inputs
        leading = select(loc, (..., slice(1)))
        sign = ops.where(ops.relu(-stop_gradient(leading)), -1.0, full((), 1, loc))
        share = ops.sum(loc * direction, -1, True) / (1 + sign * leading)
        return ops.cos(angle) * loc + ops.sin(angle) * (direction - share * (loc + sign * first))

    dloc, dangle = tree_vjp(reflected, (loc, angle))[1](grad)
    dkappa = ops.sum_to(dangle * _angle_slope(angle, column, dim), column.shape)
    return {"loc": dloc, "kappa": reshape(dkappa, kappa.shape)}


BACKWARDS: dict[str, Formula] = {
    "log_bessel_ive": _log_bessel_ive_backward,
    "bessel_ratio": lambda grad, order, x: {"x": grad * _ratio_slope(order, _wide(x))},
    "vmf_kl": _kl_backward,
    "vmf_entropy": lambda grad, kappa, dim: _kl_backward(-grad, kappa, dim),
    "vmf_log_prob": _log_prob_backward,
    "vmf_sample": _sample_backward,
}
