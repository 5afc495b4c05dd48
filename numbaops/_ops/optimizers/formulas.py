"""Each optimizer as one or two sweeps over its arrays."""

from typing import Any, NamedTuple

from numba.extending import typeof_impl

from ..._algorithms.reduce import State
from ..._algorithms.reduce.squares import limits, root_of, square_terms
from ..._dispatch.front import compiled_as
from ..._lang import Formula, Number, Static, exp, formula, is_finite, maximum, minimum, select, sign, sqrt

Swept = tuple[State, State]


class UpdatePass(NamedTuple):
    """One pass over every element of a table."""

    roles: tuple[int, ...]
    """The arrays that it reads."""
    apply: Formula
    """``apply(values, scale, settings)``: new values (None leaves one alone), and terms to sum.

    `scale` is what the previous sweep measured for this parameter.
    """
    sums: int = 0
    """How many terms `apply` gives."""
    measure: Any = None
    """``measure(totals, old_scale, settings)``: a parameter's scale, from the sums of its terms."""


typeof_impl.register(UpdatePass)(lambda sweep, context: Static(sweep))


def sums_of(sweep: UpdatePass) -> int:
    """``sweep.sums``, also in compiled code."""
    return sweep.sums


@compiled_as(sums_of)
def _sums_of(sweep: Any) -> Any:
    sums = sweep.value.sums
    return lambda sweep: sums


@formula
def written_bits(values: State, integer: Number) -> Number:
    """A bit for each of a sweep's new values that is not None, in the dtype of `integer`."""
    return integer.constant(sum(1 << k for k, value in enumerate(values) if value is not None))


class Descent(NamedTuple):
    lr: float
    momentum: float
    weight_decay: float
    nesterov: bool


@formula
def _sgd(values: State, _: Number, s: Descent) -> Swept:
    param, grad = values
    return (param - s.lr * (grad + s.weight_decay * param), None), ()


@formula
def _sgd_with_momentum(values: State, _: Number, s: Descent) -> Swept:
    param, grad, velocity = values
    grad = grad + s.weight_decay * param
    velocity = s.momentum * velocity + grad
    return (param - s.lr * select(s.nesterov, grad + s.momentum * velocity, velocity), None, velocity), ()


class Moments(NamedTuple):
    lr: float
    beta1: float
    beta2: float
    rest1: float
    """``1 - beta1``, which float32 would compute badly."""
    rest2: float
    unbias_m: float
    unbias_root_v: float
    eps: float
    weight_decay: float


def _moments(grad: Number, m: Number, v: Number, s: Moments) -> State:
    return s.beta1 * m + s.rest1 * grad, s.beta2 * v + s.rest2 * grad * grad


def _update(param: Number, m: Number, v: Number, s: Moments) -> Number:
    return m * s.unbias_m / (sqrt(v) * s.unbias_root_v + s.eps) + s.weight_decay * param


@formula
def _adam(values: State, _: Number, s: Moments) -> Swept:
    param, grad, m, v = values
    m, v = _moments(grad, m, v, s)
    return (param - s.lr * _update(param, m, v, s), None, m, v), ()


@formula
def _lamb_moments(values: State, _: Number, s: Moments) -> Swept:
    param, grad, m, v = values
    m, v = _moments(grad, m, v, s)
    return (None, None, m, v), square_terms(param, 1.0) + square_terms(_update(param, m, v, s), 1.0)


@formula
def _trust_ratio(totals: State, _: Number, s: Moments) -> Number:
    param_norm, update_norm = root_of(totals[:3]), root_of(totals[3:])
    return select((param_norm == 0) | (update_norm == 0), 1.0, param_norm / update_norm)


@formula
def _lamb_descend(values: State, ratio: Number, s: Moments) -> Swept:
    param, m, v = values
    return (param - s.lr * ratio * _update(param, m, v, s), None, None), ()


class Gains(NamedTuple):
    lr: float
    momentum: float
    beta: float
    rest: float
    """``1 - beta``."""
    unbias_mean: float
    gain_lr: float
    scale_lr: float
    gain_range: tuple[float, float]
    scale_range: tuple[float, float]
    use_directions: bool
    use_signs: bool


def _clipped(x: Number, bounds: tuple[float, float]) -> Number:
    return minimum(maximum(x, bounds[0]), bounds[1])


@formula
def _egdd_products(values: State, _: Number, s: Gains) -> Swept:
    grad, velocity = values
    edge, shrink = limits(grad)
    huge = abs(grad * velocity) > edge * edge  # summed apart, as huge squares are
    factor = select(huge, shrink, grad.constant(1))
    product = (grad * factor) * (velocity * factor)
    products = select(huge, -0.0, product), select(huge, product, -0.0)
    return (None, None), products + square_terms(grad, 1.0) + square_terms(velocity, 1.0)


@formula
def _egdd_scale(totals: State, lr_scale: Number, s: Gains) -> Number:
    ordinary, huge = totals[:2]
    _, shrink = limits(huge)
    a, b = (select(s.use_directions, root_of(sums) + 1e-10, 1.0) for sums in (totals[2:5], totals[5:]))
    agreement = ordinary / a / b + select(huge == 0, 0.0, huge / (a * shrink) / (b * shrink))
    return _clipped(lr_scale * exp(s.scale_lr * agreement), s.scale_range)


@formula
def _egdd_descend(values: State, lr_scale: Number, s: Gains) -> Swept:
    param, grad, velocity, grad_mean, gain = values
    agreement = select(s.use_signs, sign(grad) * sign(grad_mean), grad * grad_mean * s.unbias_mean)
    gain = _clipped(gain * exp(s.gain_lr * agreement), s.gain_range)
    velocity = s.momentum * velocity + s.lr * gain * grad
    return (param - lr_scale * velocity, None, velocity, s.beta * grad_mean + s.rest * grad, gain), ()


@formula
def _squares(values: State, _: Number, max_norm: Number) -> Swept:
    return (None,), square_terms(values[0], 1.0)


@formula
def _norm(totals: State, _: Number, max_norm: Number) -> Number:
    return root_of(totals)


@formula
def _clip(values: State, norm: Number, max_norm: Number) -> Swept:
    return (values[0] * select((norm > max_norm) & is_finite(norm), max_norm / norm, 1.0),), ()


SGD = UpdatePass((0, 1), _sgd)
SGD_WITH_MOMENTUM = UpdatePass((0, 1, 2), _sgd_with_momentum)
ADAM = UpdatePass((0, 1, 2, 3), _adam)
LAMB_MOMENTS = UpdatePass((0, 1, 2, 3), _lamb_moments, 6, _trust_ratio)
LAMB_DESCEND = UpdatePass((0, 2, 3), _lamb_descend)
EGDD_PRODUCTS = UpdatePass((1, 2), _egdd_products, 8, _egdd_scale)
EGDD_DESCEND = UpdatePass((0, 1, 2, 3, 4), _egdd_descend)
SQUARES = UpdatePass((0,), _squares, 3, _norm)
CLIP = UpdatePass((0,), _clip)
