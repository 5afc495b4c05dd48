"""Attention on tensor cores. One kernel serves the forward and each gradient, which all have this form::

    result[row] = Σ weight(own[row] · streamed[column], ...) * added[column]

A warp owns 16 rows: queries, or keys for their gradients and those of the values. The columns stream through
shared memory, where the next tile is copied while one is multiplied. Weights are rounded relative
to the largest of their row so far. A zero weight times NaN is NaN here, so a result that is not finite sets
`redo`, and the plain kernels then compute it again.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ..._algorithms.gemm.cuda_words import (
    accumulator,
    as_words,
    clear,
    lane_offset,
    left_words,
    right_words,
    word_at,
)
from ..._lang import Array, exp_nonpositive, inverse_total, is_finite, larger, like, lowest, select, view_as
from ..._runtime import ceil_div
from ..._runtime.cuda import (
    FORMATS,
    QUAD,
    STEP,
    cuda,
    finish_copies,
    format_for,
    launch,
    start_copy,
    unravel,
)
from .cuda_scores import keep_at, mask_at
from .formulas import Inputs, Rule, capped, head_index, key_length, score_gradient, under_mask, visible_keys

ROWS, THREADS = 64, 128
PAIRS = 2 * THREADS  # each thread has a part of two rows
LEAST_QUERIES, MOST_WORDS = 16, 64
FORWARD, QUERIES, KEYS, VALUES = range(4)


class Job(NamedTuple):
    lengths: Array
    rule: Rule
    keys: int
    key_heads: int
    stats: Array
    """``(N, H, L, 2)``, which the forward writes."""
    expected: Array
    """Flat: the dot products of the result and its gradient."""
    redo: Array


@cuda.jit(device=True)
def _columns(job: Job, length: int, by_keys: bool, row: int) -> tuple[Any, Any]:
    """The range of those that a row meets. Neither end falls from one row to the next."""
    rule, queries = job.rule, job.stats.shape[2]
    if not by_keys:
        first, stop = visible_keys(rule, min(row, queries - 1), queries, length)
    elif rule.is_causal or rule.window:
        first = row - (length - queries if rule.is_causal and length >= 0 else 0)
        first, stop = max(first, 0), min(first + rule.window if rule.window else queries, queries)
    else:
        first, stop = 0, queries
    return np.int32(first), np.int32(stop)


@cuda.jit(device=True, forceinline=True)
def _start_tile(tiles: Array, at: int, x: Array, number: int, rows: int, words: int) -> None:
    """Copy one of the tiles that lie in `x` in turn, and leave a quad after each of its rows."""
    own = np.int64(cuda.threadIdx.x) * QUAD
    target, source = at + own + own // words * QUAD, number * (rows * words) + own
    for k in range(rows * words // (THREADS * QUAD)):
        start_copy(
            tiles,
            target + k * (THREADS * QUAD // words * (words + QUAD)),
            x,
            source + k * THREADS * QUAD,
            True,
        )


@cuda.jit(device=True, forceinline=True)
def _load_rows(x: Array, row: int, steps: int, held: Array) -> None:
    first = row * steps * STEP + (cuda.laneid & 3)
    for step in range(steps):
        held[step, 0], held[step, 1], held[step, 2], held[step, 3] = left_words(
            x, first + step * STEP, steps * STEP
        )


@cuda.jit(device=True, forceinline=True)
def _of_row(exchange: Array, r: int) -> tuple[Any, ...]:
    """What the four lanes of a row left there. On sm_80 a shuffle would cost this kernel 60 registers."""
    at = r * THREADS + (cuda.threadIdx.x & -4)
    return (
        word_at(exchange, at),
        word_at(exchange, at + 1),
        word_at(exchange, at + 2),
        word_at(exchange, at + 3),
    )


def _tile_width(words: int) -> int:
    return 32 if words <= 32 else 16


@functools.cache
def _kernel(name: str, role: int, words: int, caps: bool, drops: bool) -> Any:
    (per_word, as_word, _), add_product = FORMATS[name], accumulator(name)
    is_forward, by_keys, has_second = role == FORWARD, role in (KEYS, VALUES), role in (QUERIES, KEYS)
    width, features = _tile_width(words), words * per_word  # of a tile, and of the result
    steps, eighths, feature_eighths, depth = words // STEP, width // 8, features // 8, width // per_word
    pitch, added_pitch = words + QUAD, depth + QUAD
    streamed_size, added_size = width * pitch, features * added_pitch
    buffer_size = added_size + streamed_size * (1 + has_second)
    shared_size = 2 * buffer_size

    @cuda.jit(device=True, forceinline=True)
    def multiply(held: Array, tiles: Array, at: int, dots: Array) -> None:
        clear(dots, eighths)
        first = at + lane_offset(pitch)
        for step in range(steps):
            a = held[step, 0], held[step, 1], held[step, 2], held[step, 3]
            for j in range(eighths):
                add_product(dots, j, a, right_words(tiles, first + (8 * j * pitch + step * STEP)))

    @cuda.jit(device=True, forceinline=True)
    def add_weighted(w: Array, tiles: Array, at: int, sums: Array) -> None:
        """The sums of one product lie as the left operand of the next, if TF32 takes its columns in pairs."""
        first = at + lane_offset(added_pitch) + (cuda.laneid & 3 if per_word == 1 else 0)
        for step in range(depth // STEP):
            j, k = (2 * step, 2 * step + 1) if per_word == 2 else (step, step)
            a = (
                as_word(w[j, 0], w[j, 1]),
                as_word(w[j, 2], w[j, 3]),
                as_word(w[k, 2 - per_word], w[k, 1]),
                as_word(w[k, 4 - per_word], w[k, 3]),
            )
            for f in range(feature_eighths):
                i = first + (8 * f * added_pitch + step * STEP)
                b = word_at(tiles, i), word_at(tiles, i + (4 if per_word == 2 else 1))
                add_product(sums, f, a, b)

    @cuda.jit(device=True, forceinline=True)
    def placed(head: tuple[int, int], row: int, column: int) -> tuple[Any, ...]:
        return head + ((np.int64(column), row) if by_keys else (row, np.int64(column)))

    @cuda.jit(device=True)
    def kept_bits(job: Job, head: tuple[int, int], row: int, left: int) -> int:
        """Which of this lane's weights dropout keeps. In the other loops it would stop their unrolling."""
        bits = 0
        for k in range(4 * eighths):
            at = placed(head, row + k // 2 % 2 * 8, left + k // 4 * 8 + k % 2)
            bits |= (keep_at(job.rule, job.stats, job.keys, at) != like(0, job.stats)) << k
        return bits

    @cuda.jit(device=True, forceinline=True)
    def keep_of(job: Job, bits: int, k: int) -> Any:
        return select(bits >> k & 1 != 0, job.rule.keep_scale, 0.0) if drops else like(1, job.stats)

    @cuda.jit(device=True, forceinline=True)
    def weight_at(job: Job, mask: Array | None, at: Any, dot: Any, second_dot: Any, keep: Any) -> Any:
        """In the forward, the score."""
        (n, h, i, k), score, slope = at, dot * job.rule.scale, like(1, dot)
        if caps:
            score, slope = capped(score, job.rule.softcap)
        score = under_mask(score, mask_at(mask, n, h, i, k))
        if is_forward:
            return score
        query = (n * job.stats.shape[1] + h) * job.stats.shape[2] + i
        stats = view_as(job.stats, (job.stats.size,))
        weight = exp_nonpositive(score - word_at(stats, 2 * query)) * word_at(stats, 2 * query + 1)
        if not has_second:
            return weight * keep
        return (
            score_gradient(weight, second_dot * keep, word_at(job.expected, query)) * slope * job.rule.scale
        )

    @cuda.jit
    def attend_words(job: Job, mask: Array | None, own: Any, streamed: Any, added: Array, y: Array) -> None:
        tiles, exchange = cuda.shared.array(shared_size, np.uint32, 16), cuda.shared.array(PAIRS, np.float32)
        held, second_held = cuda.local.array((steps, 4), np.uint32), cuda.local.array((steps, 4), np.uint32)
        w, dots = cuda.local.array((eighths, 4), np.float32), cuda.local.array((eighths, 4), np.float32)
        sums = cuda.local.array((feature_eighths, 4), np.float32)
        peaks, totals = cuda.local.array(2, np.float32), cuda.local.array(2, np.float32)
        (samples, own_heads, rows, _), group = y.shape, job.stats.shape[1] // job.key_heads
        row_tiles, pair = (rows + ROWS - 1) // ROWS, (cuda.laneid & 3) * 2
        n, head, tile = unravel(cuda.blockIdx.x, own_heads, row_tiles)
        key_head = head if by_keys else head // group
        length = key_length(job.lengths, n * job.key_heads + key_head, samples * job.key_heads, job.keys)
        row = tile * ROWS + (cuda.threadIdx.x >> 5) * 16 + (cuda.laneid >> 2)
        _load_rows(own[0][head_index(own[0], n, head)], row, steps, held)
        if has_second:
            _load_rows(own[1][head_index(own[1], n, head)], row, steps, second_held)
        clear(sums, feature_eighths)
        peaks[0] = peaks[1] = lowest(y) if is_forward else like(1e-30, y)
        totals[0] = totals[1] = 0
        first = _columns(job, length, by_keys, tile * ROWS)[0] // width
        stop = (_columns(job, length, by_keys, tile * ROWS + ROWS - 1)[1] + width - 1) // width
        present = job.stats.shape[2] if not by_keys else length if length >= 0 else job.keys
        for other in range(head * group, head * group + group) if by_keys else range(key_head, key_head + 1):
            h = other if by_keys else head
            for number in range(first - 1, stop):
                finish_copies()
                cuda.syncthreads()
                if number + 1 < stop:
                    at = (number + 1 & 1) * buffer_size
                    _start_tile(tiles, at, added[head_index(added, n, other)], number + 1, features, depth)
                    for k in range(1 + has_second):
                        x = streamed[k][head_index(streamed[k], n, other)]
                        _start_tile(tiles, at + added_size + k * streamed_size, x, number + 1, width, words)
                if number < first:
                    continue
                at = (number & 1) * buffer_size
                multiply(held, tiles, at + added_size, w)
                if has_second:
                    multiply(second_held, tiles, at + added_size + streamed_size, dots)
                left = number * width + pair
                kept = kept_bits(job, (n, h), row, left) if drops else 0
                for r in range(2):
                    peak, (low, high) = peaks[r], _columns(job, length, by_keys, row + 8 * r)
                    for k in range(2 * eighths):
                        j, e, column = k // 2, 2 * r + k % 2, np.int32(left + k // 2 * 8 + k % 2)
                        if row + 8 * r < present and low <= column < high:
                            place, keep = placed((n, h), row + 8 * r, column), keep_of(job, kept, 4 * j + e)
                            w[j, e] = weight_at(job, mask, place, w[j, e], dots[j, e], keep)
                        else:
                            w[j, e] = like(-math.inf if is_forward else 0.0, y)
                        peak = larger(w[j, e] if is_forward else abs(w[j, e]), peak)
                    exchange[r * THREADS + cuda.threadIdx.x] = peak
                cuda.syncthreads()
                for r in range(2):
                    lanes = _of_row(exchange, r)
                    peak = larger(larger(lanes[0], lanes[1]), larger(lanes[2], lanes[3]))
                    inverse = like(1, y) / peak
                    shrink = exp_nonpositive(peaks[r] - peak) if is_forward else peaks[r] * inverse
                    peaks[r], totals[r] = peak, totals[r] * shrink
                    for f in range(2 * feature_eighths):
                        sums[f // 2, 2 * r + f % 2] *= shrink
                    for k in range(2 * eighths):
                        j, e = k // 2, 2 * r + k % 2
                        w[j, e] = exp_nonpositive(w[j, e] - peak) if is_forward else w[j, e] * inverse
                        totals[r] += w[j, e]
                        if is_forward:
                            w[j, e] *= keep_of(job, kept, 4 * j + e)
                add_weighted(w, tiles, at, sums)
        cuda.syncthreads()
        exchange[cuda.threadIdx.x], exchange[THREADS + cuda.threadIdx.x] = totals[0], totals[1]
        cuda.syncthreads()
        for r in range(2):
            lanes = _of_row(exchange, r)
            factor = inverse_total((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) if is_forward else peaks[r]
            if is_forward and pair == 0 and row + 8 * r < rows:
                job.stats[n, head, row + 8 * r, 0], job.stats[n, head, row + 8 * r, 1] = peaks[r], factor
            line = y[n, head, min(row + 8 * r, rows - 1)]
            room, is_sound = np.int32(len(line) - pair if row + 8 * r < rows else 0), True
            for f in range(2 * feature_eighths):
                value, feature = sums[f // 2, 2 * r + f % 2] * factor, f // 2 * 8 + f % 2
                if feature < room:
                    line[np.uint64(pair + feature)] = value
                    is_sound &= is_finite(value)
            if not is_sound:
                job.redo[0] = 1

    return attend_words


class Operands:
    """The arrays of a call as words, each packed when it is first needed."""

    def __init__(self, name: str, words: int, arrays: tuple[Array, ...]) -> None:
        self.name, self.words, self._arrays = name, words, arrays
        self._packed: dict[int, Array] = {}

    @staticmethod
    def of(inputs: Inputs, *grad: Array) -> "Operands | None":
        """None if the tensor cores do not suit them."""
        if inputs.query.shape[2] < LEAST_QUERIES or not (name := format_for(*inputs, *grad)):
            return None
        needed = ceil_div(max(inputs.key.shape[3], inputs.value.shape[3]), FORMATS[name].per_word)
        words = max(16, 1 << (needed - 1).bit_length())
        return Operands(name, words, (*inputs, *grad)) if words <= MOST_WORDS else None

    def _by_rows(self, k: int) -> Array:
        if k not in self._packed:
            x = self._arrays[k]
            packed = as_words(self.name, x[None], self.words, ceil_div(x.shape[2], ROWS) * ROWS)
            self._packed[k] = packed.reshape(*x.shape[:2], -1)
        return self._packed[k]

    def _by_features(self, k: int) -> Array:
        x, per_word = self._arrays[k].transpose((0, 1, 3, 2)), FORMATS[self.name].per_word
        packed = as_words(self.name, x[None], _tile_width(self.words) // per_word, self.words * per_word)
        return packed.reshape(*x.shape[:2], -1)

    def run(self, role: int, job: Job, mask: Array | None, y: Array) -> None:
        query, key, value, grad = range(4)
        own, streamed, added = {
            FORWARD: ((query, query), (key, key), value),
            QUERIES: ((query, grad), (key, value), key),
            KEYS: ((key, value), (query, grad), query),
            VALUES: ((key, key), (query, query), grad),
        }[role]
        operands = *[tuple(map(self._by_rows, pair)) for pair in (own, streamed)], self._by_features(added)
        kernel = _kernel(self.name, role, self.words, bool(job.rule.softcap), bool(job.rule.threshold))
        launch(kernel, y.shape[0] * y.shape[1] * ceil_div(y.shape[2], ROWS), THREADS, job, mask, *operands, y)
