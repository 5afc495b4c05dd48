"""The output layers on a GPU: a team of threads per row."""

import functools
from typing import Any

import numpy as np

from ..._lang import (
    Array,
    Number,
    exp_nonpositive,
    finish,
    inverse_total,
    is_finite,
    larger,
    like,
    log,
    lowest,
    mean_of_shrunk,
    peak_dominates,
    rest_of,
    scalar_sum,
    select,
    shifted,
    shrunk,
    split_exp,
)
from ..._runtime import empty
from ..._runtime.cuda import (
    BLOCK,
    BLOCK_TEAM,
    WARP,
    Stages,
    Team,
    block_range,
    block_sum,
    cuda,
    grid_range,
    launch_blocks,
    launch_flat,
    new_stages,
    signal,
    start_stage,
    team_for,
    thread_range,
)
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


@functools.cache
def _normalizer_for(team: Team) -> Any:
    _, share, team_sum, team_max, _ = team

    @cuda.jit(device=True)
    def normalizer(row: Array) -> Normalizer:
        peak, below, ties = lowest(row), scalar_sum(row), scalar_sum(row)
        for j in share(row.size):
            peak = larger(row[j], peak)
        peak = team_max(peak)
        for j in share(row.size):
            term, tie = split_exp(row[j], peak)
            below += term
            ties += tie
        return peak, rest_of(team_sum(finish(below)), team_sum(finish(ties)))

    return normalizer


@cuda.jit(device=True)
def _divisor(target: Array, ignore: int, mean: bool) -> int:
    count = 0
    for n in thread_range(target.size if mean else 0):
        count += target[n] != ignore
    return max(block_sum(count), 1)


@cuda.jit
def _loss_slopes(grad: Array, target: Array, ignore: int, mean: bool, slopes: Array) -> None:
    count = like(_divisor(target, ignore, mean), grad)
    for n in thread_range(slopes.size):
        slopes[n] = grad[min(n, grad.size - 1)] / count


def loss_slopes(grad: Array, target: Array, ignore: int, mean: bool, slopes: Array) -> None:
    launch_blocks(_loss_slopes, 1, grad, target, ignore, mean, slopes)


@cuda.jit
def _total_loss(losses: Array, target: Array, ignore: int, mean: bool, loss: Array) -> None:
    total, shrunk_total = scalar_sum(losses), scalar_sum(losses)
    for n in thread_range(losses.size):
        total += losses[n]
        shrunk_total += shrunk(losses[n])
    count = like(_divisor(target, ignore, mean), loss)
    value, redone = block_sum(finish(total)) / count, mean_of_shrunk(block_sum(finish(shrunk_total)), count)
    for n in thread_range(1):
        loss[n] = redone if mean and not is_finite(value) else value


def total_loss(losses: Array, target: Array, ignore: int, mean: bool, loss: Array) -> None:
    launch_blocks(_total_loss, 1, losses, target, ignore, mean, loss)


@cuda.jit
def _clear_ignored(x: Array, target: Array, ignore: int, kept: Array) -> None:
    for item in grid_range(x.size):
        n, j = item // x.shape[1], item % x.shape[1]
        kept[n, j] = select(target[n] == ignore, 0.0, x[n, j])


def clear_ignored(x: Array, target: Array, ignore: int, kept: Array) -> None:
    launch_flat(_clear_ignored, x.size, x, target, ignore, kept)


@functools.cache
def _score_kernel(team: Team) -> Any:
    items, share, normalizer = team.items, team.share, _normalizer_for(team)

    @cuda.jit
    def score_rows(
        logits: Array, target: Array, ignore: int, differentiate: bool, slopes: Array, losses: Array
    ) -> None:
        for n in items(target.size):
            row, counts = logits[n], target[n] != ignore
            score = row[target[n]] if counts else lowest(row)  # read before the reductions let anyone write
            pair = normalizer(row)
            for _ in share(1):
                losses[n] = select(counts, -log_probability(score, pair), 0.0)
            for j in share(row.size if differentiate else 0):
                own = target_slope(score, pair) * inverse_total(like(1, row) + pair[1])
                error = own if j == target[n] else probability(row[j], pair)
                row[j] = select(counts, slopes[n] * error, 0.0)

    return score_rows


def score_rows(
    logits: Array, target: Array, ignore: int, differentiate: bool, slopes: Array, losses: Array
) -> None:
    team = team_for(logits.shape[1])
    team.launch(_score_kernel(team), target.size, logits, target, ignore, differentiate, slopes, losses)


@cuda.jit
def _scale(source: Array, factor: Array, target: Array) -> None:
    for i in grid_range(source.size):
        target[i] = source[i] * factor[0]


def scale(source: Array, factor: Array, target: Array) -> None:
    launch_flat(_scale, source.size, source, factor, target)


@cuda.jit(device=True)
def _pair(normalizers: Array, n: int, k: int) -> Normalizer:
    return normalizers[n, k, 0], normalizers[n, k, 1]


@cuda.jit(device=True)
def _log_part(logits: Array, prior: Array, normalizers: Array, n: int, k: int, j: int) -> Number:
    log_prior = log_probability(prior[n, k], _pair(normalizers, n, prior.shape[1]))
    return log_prior + log_probability(logits[n, k, j], _pair(normalizers, n, k))


@cuda.jit(device=True)
def _mixed(logits: Array, prior: Array, normalizers: Array, n: int, j: int) -> Number:
    peak, total = lowest(logits), scalar_sum(logits)
    for k in range(prior.shape[1]):
        peak = larger(_log_part(logits, prior, normalizers, n, k, j), peak)
    for k in range(prior.shape[1]):
        total += exp_nonpositive(_log_part(logits, prior, normalizers, n, k, j) - peak)
    value = peak + log(finish(total))
    if is_dominant(value):
        missed = scalar_sum(logits)
        for k in range(prior.shape[1]):
            share = probability(prior[n, k], _pair(normalizers, n, prior.shape[1]))
            missed += missed_share(share, log_probability(logits[n, k, j], _pair(normalizers, n, k)))
        value = refined(value, finish(missed))
    return value


_block_normalizer = _normalizer_for(BLOCK_TEAM)


@cuda.jit
def _mix(stages: Stages, logits: Array, prior: Array, normalizers: Array, y: Array) -> None:
    """A block for each normalizer of a row, and then as many that share out its classes."""
    for item in block_range(stages.turns):
        stage, n, part = start_stage(stages, item)
        if stage == 0:
            pair = _block_normalizer(logits[n, part] if part < prior.shape[1] else prior[n])
            if cuda.threadIdx.x == 0:
                normalizers[n, part, 0], normalizers[n, part, 1] = pair
                signal(stages.relay, n)
        if stage == 1:
            first, stop = part * y.shape[1] // stages.parts, (part + 1) * y.shape[1] // stages.parts
            for j in thread_range(stop - first):
                y[n, first + j] = _mixed(logits, prior, normalizers, n, first + j)


def mix(logits: Array, prior: Array, normalizers: Array, y: Array) -> None:
    stages, threads = (
        new_stages(2, len(y), normalizers.shape[1], y),
        BLOCK if team_for(y.shape[1]) is BLOCK_TEAM else WARP,
    )
    launch_blocks(_mix, stages.turns, stages, logits, prior, normalizers, y, threads=threads)


@functools.cache
def _components_kernel(team: Team) -> Any:
    items, share, team_sum, _, _ = team

    @cuda.jit
    def components_backward(
        grad: Array, logits: Array, prior: Array, normalizers: Array, y: Array, dlogits: Array, dprior: Array
    ) -> None:
        for item in items(prior.size):
            n, k = item // prior.shape[1], item % prior.shape[1]
            row, drow, pair = logits[n, k], dlogits[n, k], _pair(normalizers, n, k)
            weight = probability(prior[n, k], _pair(normalizers, n, prior.shape[1]))
            total = prior_total = others = scalar_sum(y)
            for j in share(row.size):
                part = _log_part(logits, prior, normalizers, n, k, j)
                drow[j] = term = grad[n, j] * responsibility(part, y[n, j])
                total += term
                prior_total += prior_term(grad[n, j], term, weight, log_probability(row[j], pair), y[n, j])
            taken, prior_slope = team_sum(finish(total)), team_sum(finish(prior_total))
            for j in share(row.size):
                drow[j] -= probability(row[j], pair) * taken
                others += select(row[j] == pair[0], 0.0, -drow[j])
            if peak_dominates(pair[1]):  # the whole team agrees
                balance = team_sum(finish(others))
                for j in share(row.size):
                    drow[j] = select(row[j] == pair[0], balance, drow[j])
            for _ in share(1):
                dprior[n, k] = prior_slope

    return components_backward


@cuda.jit
def _balance_prior(prior: Array, normalizers: Array, dprior: Array) -> None:
    """Give a dominant component minus the sum of the other gradients, since its own cancelled."""
    rows, components = prior.shape
    for n in grid_range(rows):
        peak, rest = _pair(normalizers, n, components)
        if peak_dominates(rest):
            others = scalar_sum(prior)
            for k in range(components):
                others += select(prior[n, k] == peak, 0.0, -dprior[n, k])
            for k in range(components):
                dprior[n, k] = select(prior[n, k] == peak, finish(others), dprior[n, k])


def mix_backward(
    grad: Array, logits: Array, prior: Array, normalizers: Array, y: Array, dlogits: Array, dprior: Array
) -> None:
    team = team_for(logits.shape[2])
    team.launch(_components_kernel(team), prior.size, grad, logits, prior, normalizers, y, dlogits, dprior)
    launch_flat(_balance_prior, len(prior), prior, normalizers, dprior)


@functools.cache
def _cache_kernel(team: Team) -> Any:
    items, share, team_sum, normalizer = team.items, team.share, team.sum, _normalizer_for(team)

    @cuda.jit
    def measure_with_cache(logits: Array, scores: Array, words: Array, window: int, table: Array) -> None:
        """Each token has one team for the model, and one for the cache."""
        for item in items(2 * len(logits)):
            t, here = item // 2, words.size - len(logits) + item // 2
            first, word = max(here - window, 0), words[here]
            if item % 2:
                log_model = log_probability(logits[t, word], normalizer(logits[t]))
                for _ in share(1):
                    table[0, t] = log_model
                continue
            votes = scores[t, first:here]
            peak, others = normalizer(votes)[0], scalar_sum(votes)
            for j in share(votes.size):  # each thread changes only what it reads itself
                matches = words[first + j] == word
                others += select(matches, 0.0, exp_nonpositive(shifted(votes[j], peak)))
                votes[j] = select(matches, votes[j], -np.inf)
            found = (peak, team_sum(finish(others))) + normalizer(votes)
            for _ in share(1):
                table[1, t], table[2, t], table[3, t], table[4, t] = found

    return measure_with_cache


@cuda.jit
def _mix_with_cache(table: Array, earlier: int, window: int, keep: float, mix: float, loss: Array) -> None:
    for t in grid_range(loss.size):
        mixed = cached_loss(table[0, t], table[1, t], (table[3, t], table[4, t]), table[2, t], keep, mix)
        loss[t] = mixed if min(window, earlier + t) else -table[0, t]


def score_with_cache(
    logits: Array, scores: Array, words: Array, window: int, mix: float, loss: Array
) -> None:
    team, table = team_for(max(logits.shape[1], window)), empty((5, loss.size), loss)
    team.launch(_cache_kernel(team), 2 * loss.size, logits, scores, words, window, table)
    launch_flat(_mix_with_cache, loss.size, table, words.size - loss.size, window, 1 - mix, mix, loss)


def least_rows(classes: int) -> int:
    """Of a block of logits: enough to fill the GPU, within 2^27 logits."""
    return max(64, min(2048, (1 << 27) // max(classes, 1)))
