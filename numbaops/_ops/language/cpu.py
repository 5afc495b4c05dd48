"""The output layers on the CPU. A row stays in cache between its passes."""

import numpy as np

from ..._lang import (
    LANES,
    Array,
    Number,
    any_lane,
    broadcast,
    compiled,
    exp_nonpositive,
    finish,
    fold,
    inline,
    inverse_total,
    is_finite,
    lane_totals,
    lanes,
    larger,
    log,
    log_total,
    lowest,
    mask_of,
    masked,
    mean_of_shrunk,
    peak_dominates,
    rest_of,
    scalar_sum,
    scratch,
    select,
    shifted,
    shrunk,
    span,
    split_exp,
    vector_sum,
)
from ..._runtime import kernel
from .formulas import (
    Normalizer,
    cached_loss,
    is_dominant,
    log_probability,
    missed_share,
    prior_term,
    probability,
    refined,
    responsibility,
    target_slope,
)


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
    peak, below, ties = _peak(row), vector_sum(row), vector_sum(row)
    for j in lanes(row.size):
        term, tie = split_exp(masked(j, row[j], -np.inf), peak)
        exponentials[j] = term + tie
        below += term
        ties += tie
    return peak, rest_of(finish(below), finish(ties))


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
    total, shrunk_total, count = vector_sum(losses), vector_sum(losses), _divisor(target, ignore, mean)
    for j in lanes(losses.size):
        total += losses[j]
        shrunk_total += shrunk(losses[j])
    overflowed = mean and not is_finite(finish(total))
    loss[0] = mean_of_shrunk(finish(shrunk_total), count) if overflowed else finish(total) / count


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
        pair = _normalizer(row, row)
        losses[n] = -log_probability(score, pair)
        if differentiate:
            factor = slopes[n] * inverse_total(1 + pair[1])
            row[target[n]] = target_slope(score, pair)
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
            value = peak + log(lane_totals(total))
            if any_lane(is_dominant(value) & mask_of(j)):
                missed = vector_sum(y)
                for k in range(components):
                    share = probability(prior[n, k], _pair(pairs, components))
                    missed += missed_share(share, log_probability(logits[n, k, j], _pair(pairs, k)))
                value = refined(value, lane_totals(missed))
            y[n, j] = value


@inline
def mix(logits: Array, prior: Array, normalizers: Array, y: Array) -> None:
    rows, components, classes = logits.shape
    _mix.over(rows, 6 * components * (classes + LANES), logits, prior, normalizers, y)


@inline
def _balance(scores: Array, normalizer: Normalizer, slopes: Array) -> None:
    """Give a dominant score minus the sum of the other `slopes` of a softmax, since its own cancelled."""
    peak, rest = normalizer
    if peak_dominates(rest):
        others = vector_sum(slopes)
        for j in lanes(scores.size):
            others += select(scores[j] == peak, 0.0, -slopes[j])
        balance = finish(others)
        for j in lanes(scores.size):
            slopes[j] = select(scores[j] == peak, balance, slopes[j])


@inline
def _prior_slope(
    grad: Array, taken: Array, prior: Number, scores: Array, normalizer: Normalizer, y: Array
) -> Number:
    """The gradient of one prior logit, class by class."""
    total = vector_sum(y)
    for j in lanes(y.size):
        log_p = log_probability(scores[j], normalizer)
        total += prior_term(grad[j], taken[j], prior, log_p, masked(j, y[j], -np.inf))
    return finish(total)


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
        pairs, all_shares, confident = normalizers[n], scalar_sum(y), False
        for k in range(components):  # a class can dominate the mixture only if it dominates a component
            confident |= peak_dominates(pairs[k, 1])
        for k in range(components):
            row, drow, peak = logits[n, k], dlogits[n, k], pairs[k, 0]
            offset, total = _offset(prior[n], pairs, k), vector_sum(y)
            for j in lanes(classes):
                drow[j] = term = grad[n, j] * responsibility(shifted(row[j], peak) + offset, y[n, j])
                total += masked(j, term, 0.0)
            dprior[n, k] = share = finish(total)
            all_shares += share
            if confident:
                weight = probability(prior[n, k], _pair(pairs, components))
                dprior[n, k] = _prior_slope(grad[n], drow, weight, row, _pair(pairs, k), y[n])
            factor = share * inverse_total(1 + pairs[k, 1])
            for j in lanes(classes):
                drow[j] -= exp_nonpositive(shifted(row[j], peak)) * factor
            _balance(row, _pair(pairs, k), drow)
        for j in lanes(0 if confident else components):
            dprior[n, j] -= probability(prior[n, j], _pair(pairs, components)) * finish(all_shares)
        _balance(prior[n], _pair(pairs, components), dprior[n])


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
        peak, others = _peak(votes), vector_sum(votes)
        for j in lanes(votes.size):
            matches = words[j + first] == word
            others += masked(j, select(matches, 0.0, exp_nonpositive(shifted(votes[j], peak))), 0.0)
            votes[j] = select(matches, votes[j], -np.inf)
        loss[t] = cached_loss(log_model, peak, _normalizer(votes, None), finish(others), 1 - mix, mix)


@inline
def score_with_cache(
    logits: Array, scores: Array, words: Array, window: int, mix: float, loss: Array
) -> None:
    """`scores` has a column for each of `words`, the last of which are the rows' targets. It is lost."""
    _score_with_cache.over(
        loss.size, 3 * logits.shape[1] + 8 * window + 256, logits, scores, words, window, mix, loss
    )


@inline
def least_rows(classes: int) -> int:
    """Of a block of logits."""
    return 64
