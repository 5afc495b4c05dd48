"""The terms of the elementwise losses, and their gradients. `scale` is the reduction's."""

from ..._lang import (
    Number,
    exp,
    exp_nonpositive,
    formula,
    larger,
    like,
    log,
    log1p_unit,
    maths,
    rarely,
    select,
    sign,
    smaller,
)


def _weighted(weight: Number | None, term: Number) -> Number:
    """A weight of 0 masks its term, even an infinite or undefined one."""
    return term if weight is None else select(weight == 0, 0.0, weight * term)


def _difference(pred: Number, target: Number, ignore_nan: Number) -> Number:
    d = pred - target
    return select(d != d, select(ignore_nan, like(0.0, pred), float("nan")), d)


@formula
def squared_error(pred: Number, target: Number, _: None, ignore_nan: Number, scale: Number) -> Number:
    d = _difference(pred, target, ignore_nan)
    return d * (d * scale)  # a mean may be finite where a square is not


@formula
def squared_error_gradients(
    pred: Number, target: Number, _: None, grad: Number, ignore_nan: Number, scale: Number
) -> tuple[Number, Number]:
    dpred = grad * (2.0 * scale) * _difference(pred, target, ignore_nan)
    return dpred, -dpred


@formula
def absolute_error(pred: Number, target: Number, _: None, ignore_nan: Number, scale: Number) -> Number:
    return abs(_difference(pred, target, ignore_nan)) * scale


@formula
def absolute_error_gradients(
    pred: Number, target: Number, _: None, grad: Number, ignore_nan: Number, scale: Number
) -> tuple[Number, Number]:
    dpred = grad * scale * sign(_difference(pred, target, ignore_nan))
    return dpred, -dpred


@formula
def smooth_error(pred: Number, target: Number, weight: Number | None, beta: Number, scale: Number) -> Number:
    d = abs(pred - target)
    return _weighted(weight, select(d < beta, 0.5 * d * (d / beta), d - 0.5 * beta)) * scale


@formula
def smooth_error_gradients(
    pred: Number, target: Number, weight: Number | None, grad: Number, beta: Number, scale: Number
) -> tuple[Number, Number]:
    d = pred - target
    dpred = grad * scale * _weighted(weight, select(abs(d) < beta, d / beta, sign(d)))
    return dpred, -dpred


@formula
def huber_error(pred: Number, target: Number, _: None, delta: Number, scale: Number) -> Number:
    d = abs(pred - target)
    near = smaller(delta, d)
    return near * scale * (d - 0.5 * near)


@formula
def huber_error_gradients(
    pred: Number, target: Number, _: None, grad: Number, delta: Number, scale: Number
) -> tuple[Number, Number]:
    dpred = grad * scale * smaller(delta, larger(-delta, pred - target))
    return dpred, -dpred


def _masses(x: Number, target: Number, pos_weight: Number | None) -> tuple[Number, Number]:
    """The factors on ``softplus(x)`` and on ``softplus(-x)``."""
    t = like(target, x)
    return 1.0 - t, t if pos_weight is None else pos_weight * t


def _unless_ignored(
    term: Number, target: Number, count: Number | None, ignore_index: Number | None
) -> Number:
    return term if ignore_index is None else select(target == ignore_index, 0.0, term / larger(count, 1.0))


@formula
def not_ignored(x: Number, target: Number, ignore_index: Number) -> Number:
    """1 or 0, in the dtype of `x`."""
    return like(target != ignore_index, x)


@formula
def logistic_loss(
    x: Number,
    target: Number,
    weight: Number | None,
    pos_weight: Number | None,
    count: Number | None,
    ignore_index: Number | None,
    scale: Number,
) -> Number:
    negative, positive = _masses(x, target, pos_weight)
    linear_part = _weighted(select(x > 0, negative, positive), abs(x))
    loss = (negative + positive) * log1p_unit(exp_nonpositive(-abs(x))) + linear_part
    return _unless_ignored(_weighted(weight, loss) * scale, target, count, ignore_index)


@formula
def logistic_gradient(
    x: Number,
    target: Number,
    weight: Number | None,
    pos_weight: Number | None,
    count: Number | None,
    grad: Number,
    ignore_index: Number | None,
    scale: Number,
) -> Number:
    negative, positive = _masses(x, target, pos_weight)
    e = exp_nonpositive(-abs(x))  # sigmoid(|x|) is 1 / (1 + e), and sigmoid(-|x|) is e / (1 + e)
    slope = select(x > 0, negative - positive * e, negative * e - positive) / (1.0 + e)
    return _unless_ignored(grad * scale * _weighted(weight, slope), target, count, ignore_index)


def _focal_parts(x: Number, t: Number, alpha: Number) -> tuple[Number, ...]:
    """The class's weight, the cross-entropy, the chance of a miss, ``σ(x)`` and ``σ(-x)``."""
    e = exp_nonpositive(-abs(x))
    large = 1.0 / (1.0 + e)
    p, q = select(x > 0, large, e * large), select(x > 0, e * large, large)
    entropy = log1p_unit(e) + _weighted(select(x > 0, 1.0 - t, t), abs(x))
    weight = select(alpha >= 0, alpha * t + (1.0 - alpha) * (1.0 - t), 1.0)
    return weight, entropy, p * (1.0 - t) + q * t, p, q


def _focus(miss: Number, gamma: Number) -> Number:
    return rarely(gamma != 2, lambda: maths.power(miss, gamma), miss * miss)


@formula
def focal_loss(x: Number, target: Number, alpha: Number, gamma: Number, scale: Number) -> Number:
    weight, entropy, miss, _, _ = _focal_parts(x, like(target, x), alpha)
    return _weighted(weight, entropy * _focus(miss, gamma)) * scale


@formula
def focal_gradient(
    x: Number, target: Number, grad: Number, alpha: Number, gamma: Number, scale: Number
) -> Number:
    t = like(target, x)
    weight, entropy, miss, p, q = _focal_parts(x, t, alpha)
    change = select(miss > 0, (1.0 - 2.0 * t) * p * q / miss, 0.0)
    slope = p * (1.0 - t) - q * t + _weighted(gamma * change, entropy)
    return grad * scale * weight * slope * _focus(miss, gamma)


@formula
def divergence(log_prob: Number, target: Number, scale: Number) -> Number:
    return _weighted(target, log(target) - log_prob) * scale


@formula
def divergence_gradients(
    log_prob: Number, target: Number, grad: Number, scale: Number
) -> tuple[Number, Number]:
    return -grad * scale * target, grad * scale * (log(target) - log_prob + 1.0)


@formula
def log_divergence(log_prob: Number, target: Number, scale: Number) -> Number:
    return _weighted(exp(target), target - log_prob) * scale


@formula
def log_divergence_gradients(
    log_prob: Number, target: Number, grad: Number, scale: Number
) -> tuple[Number, Number]:
    mass = exp(target)
    return -grad * scale * mass, grad * scale * _weighted(mass, target - log_prob + 1.0)
