"""The losses and the distributions in simpler ops, as in `formulas`. A constant term may be left out."""

import math
from typing import Any

import numpy as np

from .._dispatch.records import FUNCTIONS
from .formulas import Formula, inverse, ops
from .primitives import astype, select
from .shapes import concatenate, reshape, stop_gradient
from .tape import full, upload


def _reduced(terms: Any, reduction: str, count: Any = None) -> Any:
    """The mean divides by `count`, if that is given."""
    if reduction == "none":
        return terms
    if reduction == "sum":
        return ops.sum(terms)
    return (
        ops.sum(terms) / max(math.prod(terms.shape), 1) if count is None else ops.sum(terms) * inverse(count)
    )


def _weighted(weight: Any, terms: Any) -> Any:
    """Zero times anything is zero."""
    return terms if weight is None else ops.multiply(weight, ops.where(weight, terms, 0.0))


def _unless_infinite(x: Any) -> Any:
    return ops.where(ops.reciprocal(stop_gradient(x)), x, 0.0)


def _by_mass(mass: Any, terms: Any) -> Any:
    """`_weighted`, for a `mass` that has a gradient: where it is 0, that is still the term, if finite."""
    fixed = stop_gradient(terms)
    is_finite = ops.clip_backward(full(terms.shape, 1, terms), ops.subtract(fixed, fixed), 0.0, 0.0)
    return ops.multiply(mass, ops.where(ops.where(mass, 1.0, is_finite), terms, 0.0))


def _cross_entropy(
    logits: Any, target: Any, weight: Any, ignore_index: int, reduction: str, label_smoothing: Any
) -> Any:
    axis = min(1, logits.ndim - 1)
    log_probs, classes = ops.log_softmax(logits, axis), logits.shape[axis]
    weights = 1.0 if weight is None else reshape(weight, (classes, *(1,) * (logits.ndim - axis - 1)))
    hard, each = ops.subtract(1.0, label_smoothing), ops.divide(label_smoothing, max(classes, 1))
    if len(target.shape) == logits.ndim:
        mass = ops.multiply(ops.add(ops.multiply(target, hard), each), weights)
        return _reduced(-ops.sum(_by_mass(mass, log_probs), axis), reduction)
    minus_one = full(logits.shape, -1, logits)
    counted = ops.nll_loss(minus_one, target, None, ignore_index, "none")
    uniform = ops.sum(_weighted(ops.multiply(weights, each), log_probs), axis)
    terms = ops.nll_loss(log_probs, target, weight, ignore_index, "none") * hard - _weighted(counted, uniform)
    return _reduced(terms, reduction, ops.nll_loss(minus_one, target, weight, ignore_index, "sum"))


def _linear_cross_entropy(
    x: Any, weight: Any, bias: Any, target: Any, ignore_index: int, reduction: str
) -> Any:
    logits = ops.linear(reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])), weight, bias)
    loss = ops.cross_entropy(logits, reshape(target, logits.shape[:1]), None, ignore_index, reduction)
    return reshape(loss, x.shape[:-1]) if reduction == "none" else loss


def _packed_cross_entropy(weight: Any, format: str, shape: Any, **others: Any) -> Any:
    unpack: Any = FUNCTIONS["unpack"].packed
    return _linear_cross_entropy(weight=unpack.public(weight, format=format, shape=shape), **others)


def _difference(pred: Any, target: Any, ignore_nan: bool = False) -> Any:
    difference = pred - target
    if not ignore_nan:
        return difference
    ones = full(difference.shape, 1, difference)
    slopes, _ = ops.mse_loss_backward(ones, ops.sign(stop_gradient(difference)), 2.0, "none", True)
    return ops.where(slopes, difference, 0.0)  # those are 0 only where it is NaN


def _smooth_l1_loss(pred: Any, target: Any, beta: Any, weight: Any, reduction: str) -> Any:
    distance = ops.abs(pred - target)
    is_near = ops.relu(ops.subtract(beta, stop_gradient(distance)))
    terms = ops.where(is_near, ops.square(distance) * (0.5 * inverse(beta)), distance)
    return _reduced(_weighted(weight, terms), reduction)


def _binary_cross_entropy(
    logits: Any, target: Any, weight: Any, pos_weight: Any, ignore_index: Any, reduction: str
) -> Any:
    positive = _weighted(pos_weight, _by_mass(target, ops.softplus(ops.negative(logits))))
    terms = _weighted(weight, _by_mass(ops.subtract(1.0, target), ops.softplus(logits)) + positive)
    if ignore_index is None:
        return _reduced(terms, reduction)
    counted = ops.abs(ops.sign(ops.subtract(stop_gradient(target), ignore_index)))
    return _reduced(_weighted(counted, terms), reduction, ops.sum(counted))


def _sigmoid_focal_loss(logits: Any, target: Any, alpha: Any, gamma: Any, reduction: str) -> Any:
    t = astype(target, logits.dtype)
    miss = ops.sigmoid(logits) * ops.subtract(1.0, t) + ops.sigmoid(-logits) * t
    weight = ops.where(ops.relu(-alpha), 1.0, ops.subtract(1.0, t) + ops.multiply(alpha, t * 2 - 1))
    return _reduced(
        weight * ops.power(miss, gamma) * _binary_cross_entropy(logits, t, None, None, None, "none"),
        reduction,
    )


def _kl_div(log_probs: Any, target: Any, reduction: str, log_target: bool) -> Any:
    mass, logs = (
        (ops.exp(target), target) if log_target else (target, ops.log(ops.where(target, target, 1.0)))
    )
    terms = _weighted(mass, logs - log_probs)
    return (
        ops.sum(terms) / max((*terms.shape, 1)[0], 1)
        if reduction == "batchmean"
        else _reduced(terms, reduction)
    )


def _ctc_loss(log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any, **options: Any) -> Any:
    """A state that no path reaches has a huge finite logarithm, which keeps its slopes finite."""
    shape, never = log_probs.shape, -1e30
    steps, batch = shape[0], math.prod(shape[1:-1])
    ends, counts = (reshape(lengths, (batch, 1)) for lengths in (input_lengths, target_lengths))
    columns = upload(np.arange(min(targets.shape[-1], steps + 1) + 1)[None], log_probs)
    rows = upload(np.arange(batch)[:, None] * targets.shape[-1], log_probs)
    starts = rows if len(targets.shape) == 2 else ops.subtract(ops.cumsum(counts, 0), counts)
    is_label = ops.multiply(columns, ops.relu(ops.subtract(ops.add(counts, 1), columns)))
    listed = concatenate([upload(np.zeros((1, 1), targets.dtype), log_probs), reshape(targets, (1, -1))], 1)
    labels = ops.take_along_axis(
        listed, astype(ops.where(is_label, ops.add(starts, columns), 0), np.int64), 1
    )
    scores = ops.clip(reshape(log_probs, (steps, batch, shape[-1])), never)
    emitted = ops.take_along_axis(scores, reshape(astype(labels, np.int64), (1, *labels.shape)), 2)

    def shifted(x: Any, first: float) -> Any:
        return concatenate([full((batch, 1), first, x), select(x, (slice(None), slice(-1)))], 1)

    differ, at_labels = ops.subtract(labels, shifted(labels, 0)), full(labels.shape, never, log_probs)
    at_blanks = shifted(at_labels, 0)
    for t in range(steps):
        both, running = ops.logaddexp(at_blanks, at_labels), ops.relu(ops.subtract(ends, t))
        arriving = ops.logaddexp(
            at_labels, ops.where(differ, shifted(both, never), shifted(at_blanks, never))
        )
        at_labels = ops.where(running, arriving + select(emitted, (t,)), at_labels)
        at_blanks = ops.where(
            running, both + select(scores, (t, slice(None), options["blank"], None)), at_blanks
        )
    last = astype(ops.minimum(counts, labels.shape[1] - 1), np.int64)
    losses = -ops.take_along_axis(ops.logaddexp(at_blanks, at_labels), last, 1)
    if options["zero_infinity"]:
        losses = ops.where(ops.relu(stop_gradient(losses) + never / 2), 0.0, losses)
    if options["reduction"] == "mean":
        losses = losses / astype(ops.maximum(counts, 1), losses.dtype)
    return _reduced(reshape(losses, shape[1:-1]), options["reduction"])


def _gaussian_kl(mean: Any, log_var: Any, prior_mean: Any, prior_log_var: Any, reduction: str) -> Any:
    gap = mean if prior_mean is None else mean - prior_mean
    ratio = log_var if prior_log_var is None else log_var - prior_log_var
    distance = ops.square(gap) if prior_log_var is None else ops.square(gap) * ops.exp(-prior_log_var)
    return _reduced(0.5 * (ops.expm1(ratio) - ratio + distance), reduction)


def _gaussian_sample(mean: Any, log_var: Any, seed: int, offset: int) -> Any:
    zeros = full(np.broadcast_shapes(mean.shape, log_var.shape), 0, mean)
    return mean + ops.exp(0.5 * log_var) * ops.gaussian_sample(zeros, zeros, seed, offset)


def _categorical_entropy(logits: Any, axis: int) -> Any:
    return -ops.sum(ops.softmax(logits, axis) * _unless_infinite(ops.log_softmax(logits, axis)), axis)


def _mixture_log_softmax(logits: Any, prior_logits: Any) -> Any:
    return ops.logsumexp(
        reshape(ops.log_softmax(prior_logits), (*prior_logits.shape, 1)) + ops.log_softmax(logits), 1
    )


def _proxy_nca_loss(x: Any, proxies: Any, labels: Any) -> Any:
    distances = ops.squared_distances(x, ops.normalize(proxies, 1, 0.0))
    is_label = ops.one_hot(labels, proxies.shape[0])
    own = ops.sum(ops.where(is_label, distances, 0.0), 1)
    return _reduced(own + ops.logsumexp(ops.where(is_label, -math.inf, -distances), 1), "mean")


def _angular_loss(anchors: Any, positives: Any, alpha: Any) -> Any:
    t = ops.square(ops.tan(ops.multiply(alpha, math.pi / 180)))
    scores = ops.linear(anchors + positives, positives) * (4 * t) - ops.sum(anchors * positives, 1, True) * (
        2 + 2 * t
    )
    diagonal = upload(np.eye(anchors.shape[0], dtype=bool), anchors)
    return _reduced(ops.logsumexp(ops.where(diagonal, 0.0, scores), 1), "mean")


DEFINITIONS: dict[str, Formula] = {
    "cross_entropy": _cross_entropy,
    "linear_cross_entropy": _linear_cross_entropy,
    "linear_cross_entropy@packed": _packed_cross_entropy,
    "mse_loss": lambda reduction, **given: _reduced(ops.square(_difference(**given)), reduction),
    "l1_loss": lambda reduction, **given: _reduced(ops.abs(_difference(**given)), reduction),
    "smooth_l1_loss": _smooth_l1_loss,
    "binary_cross_entropy_with_logits": _binary_cross_entropy,
    "huber_loss": lambda pred, target, delta, reduction: (
        _smooth_l1_loss(pred, target, delta, None, reduction) * delta
    ),
    "sigmoid_focal_loss": _sigmoid_focal_loss,
    "kl_div": _kl_div,
    "ctc_loss": _ctc_loss,
    "gaussian_nll": lambda x, mean, log_var, reduction: _reduced(
        0.5 * (log_var + ops.square(x - mean) * ops.exp(-log_var)), reduction
    ),
    "gaussian_kl": _gaussian_kl,
    "gaussian_sample": _gaussian_sample,
    "categorical_entropy": _categorical_entropy,
    "bernoulli_entropy": lambda logits: (
        _weighted(ops.sigmoid(logits), ops.softplus(-logits))
        + _weighted(ops.sigmoid(-logits), ops.softplus(logits))
    ),
    "mixture_log_softmax": _mixture_log_softmax,
    "proxy_nca_loss": _proxy_nca_loss,
    "angular_loss": _angular_loss,
}
