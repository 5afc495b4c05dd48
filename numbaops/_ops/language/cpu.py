"""The output layers on the CPU. A row stays in cache between its passes."""

import numpy as np

from ..._lang import (
    LANES,
    Array,
    Number,
    broadcast,
    compiled,
    exp_nonpositive,
    finish,
    fold,
    inline,
    inverse_total,
    lane_totals,
    lanes,
    larger,
    log,
    log_total,
    lowest,
    masked,
    scalar_sum,
    scratch,
    select,
    shifted,
    span,
    vector_sum,
)
from ..._runtime import kernel
from .formulas import Normalizer, cached_loss, log_probability, probability, responsibility


@inline
def _peak(row: Array) -> Number:
    """The maximum. It may pass over a NaN, which the sum then spreads."""
    peak = broadcast(lowest(row))
    for j in lanes(row.size):
        peak = larger(masked(j, row[j], -np.inf), peak)
    return fold(larger, peak)


@inline
def _normalizer(row: Array, exponentials: Array) -> Normalizer:
    """The terms of the sum go to `exponentials`, which may be None or `row` itself."""
    peak, total = _peak(row), vector_sum(row)
    for j in lanes(row.size):
        exponentials[j] = term = masked(j, exp_nonpositive(shifted(row[j], peak)), 0.0)
        total += term
    return peak, finish(total)


@inline
def _divisor(target: Array, ignore: int, mean: bool) -> int:
    count = 0
    for n in range(target.size if mean else 0):
        count += target[n] != ignore
    return max(count, 1)


@compiled
def loss_slopes(grad: Array, target: Array, ignore: int, mean: bool, slopes: Array) -> None:
    count = _divisor(target, ignore, mean)
    for n in range(slopes.size):
        slopes[n] = grad[min(n, grad.size - 1)] / count


@compiled
def total_loss(losses: Array, target: Array, ignore: int, mean: bool, loss: Array) -> None:
    total = vector_sum(losses)
    for j in lanes(losses.size):
        total += losses[j]
    loss[0] = finish(total) / _divisor(target, ignore, mean)


@kernel
def _clear_ignored(lo: int, hi: int, x: Array, target: Array, ignore: int, kept: Array) -> None:
    for n in range(lo, hi):
        for j in lanes(x.shape[1]):
            kept[n, j] = select(target[n] == ignore, 0.0, x[n, j])


@inline
def clear_ignored(x: Array, target: Array, ignore: int, kept: Array) -> None:
    _clear_ignored.over(x.shape[0], x.shape[1], x, target, ignore, kept)


@kernel
def _score_rows(
    lo: int,
    hi: int,
    logits: Array,
    target: Array,
    ignore: int,
    differentiate: bool,
    slopes: Array,
    losses: Array,
) -> None:
    for n in range(lo, hi):
        row = logits[n]
        if target[n] == ignore:
            losses[n] = 0.0
            for j in lanes(row.size):
                row[j] = 0.0
            continue
        score = row[target[n]]
        peak, total = _normalizer(row, row)
        losses[n] = -log_probability(score, (peak, total))
        if differentiate:
            factor = slopes[n] * inverse_total(total)
            row[target[n]] -= total
            for j in lanes(row.size):
                row[j] *= factor


@inline
def score_rows(
    logits: Array, target: Array, ignore: int, differentiate: bool, slopes: Array, losses: Array
) -> None:
    """Write each row's loss. To `differentiate`, replace the row with its gradient; else it is lost."""
    _score_rows.over(
        target.size, 4 * logits.shape[1] + 128, logits, target, ignore, differentiate, slopes, losses
    )


@kernel
def _scale(lo: int, hi: int, source: Array, factor: Array, target: Array) -> None:
    value = factor[0]
    for j in lanes(lo, hi):
        target[j] = source[j] * value


@inline
def scale(source: Array, factor: Array, target: Array) -> None:
    _scale.over(source.size, 1, source, factor, target)


@inline
def _pair(normalizers: Array, k: int) -> Normalizer:
    return normalizers[k, 0], normalizers[k, 1]


@inline
def _offset(prior: Array, normalizers: Array, k: int) -> Number:
    """What turns the shifted logits of component `k` into the logarithms of its part of the mixture."""
    return log_probability(prior[k], _pair(normalizers, prior.size)) - log_total(normalizers[k, 1])


@kernel
def _mix(lo: int, hi: int, logits: Array, prior: Array, normalizers: Array, y: Array) -> None:
    _, components, classes = logits.shape
    offsets, parts = scratch(components, y), scratch((components, LANES), y)
    whole = span(0, LANES)
    for n in range(lo, hi):
        pairs = normalizers[n]
        for k in range(components + 1):
            pairs[k, 0], pairs[k, 1] = _normalizer(logits[n, k] if k < components else prior[n], None)
        for k in range(components):
            offsets[k] = _offset(prior[n], pairs, k)
        for j in lanes(classes):
            peak, total = broadcast(lowest(y)), vector_sum(y)
            for k in range(components):
                parts[k, whole] = part = shifted(logits[n, k, j], pairs[k, 0]) + offsets[k]
                peak = larger(part, peak)
            for k in range(components):
                total += exp_nonpositive(parts[k, whole] - peak)
            y[n, j] = peak + log(lane_totals(total))


@inline
def mix(logits: Array, prior: Array, normalizers: Array, y: Array) -> None:
    rows, components, classes = logits.shape
    _mix.over(rows, 6 * components * (classes + LANES), logits, prior, normalizers, y)


@kernel
def _mix_backward(
    lo: int,
    hi: int,
    grad: Array,
    logits: Array,
    prior: Array,
    normalizers: Array,
    y: Array,
    dlogits: Array,
    dprior: Array,
) -> None:
    _, components, classes = logits.shape
    for n in range(lo, hi):
        pairs, all_shares = normalizers[n], scalar_sum(y)
        for k in range(components):
            row, drow, peak = logits[n, k], dlogits[n, k], pairs[k, 0]
            offset, total = _offset(prior[n], pairs, k), vector_sum(y)
            for j in lanes(classes):
                drow[j] = term = grad[n, j] * responsibility(shifted(row[j], peak) + offset, y[n, j])
                total += masked(j, term, 0.0)
            dprior[n, k] = share = finish(total)
            all_shares += share
            factor = share * inverse_total(pairs[k, 1])
            for j in lanes(classes):
                drow[j] -= exp_nonpositive(shifted(row[j], peak)) * factor
        for j in lanes(components):
            dprior[n, j] -= probability(prior[n, j], _pair(pairs, components)) * finish(all_shares)


@inline
def mix_backward(
    grad: Array, logits: Array, prior: Array, normalizers: Array, y: Array, dlogits: Array, dprior: Array
) -> None:
    rows, components, classes = logits.shape
    cost = 6 * components * (classes + LANES)
    _mix_backward.over(rows, cost, grad, logits, prior, normalizers, y, dlogits, dprior)


@kernel
def _score_with_cache(
    lo: int, hi: int, logits: Array, scores: Array, words: Array, window: int, mix: float, loss: Array
) -> None:
    for t in range(lo, hi):
        here = words.size - loss.size + t
        first, word = max(here - window, 0), words[here]
        log_model = log_probability(logits[t, word], _normalizer(logits[t], None))
        if first == here:
            loss[t] = -log_model
            continue
        votes = scores[t, first:here]
        whole = _normalizer(votes, None)
        for j in lanes(votes.size):
            votes[j] = select(words[j + first] == word, votes[j], -np.inf)
        loss[t] = cached_loss(log_model, _normalizer(votes, None), whole, 1 - mix, mix)


@inline
def score_with_cache(
    logits: Array, scores: Array, words: Array, window: int, mix: float, loss: Array
) -> None:
    """`scores` has a column for each of `words`, the last of which are the rows' targets. It is lost."""
    _score_with_cache.over(
        loss.size, 3 * logits.shape[1] + 8 * window + 256, logits, scores, words, window, mix, loss
    )
