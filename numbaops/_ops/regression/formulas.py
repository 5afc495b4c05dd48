"""The terms of the elementwise losses, and their gradients. `scale` is the reduction's."""

from ..._lang import Number, exp_nonpositive, formula, larger, like, log1p_unit, select, sign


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
