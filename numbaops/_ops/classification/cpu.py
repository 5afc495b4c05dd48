"""Classification losses on the CPU.

Where the classes are the last axis ("rows"), a vector holds neighbouring classes. Elsewhere
("columns") it holds neighbouring positions, and an item of work is a tile of those.
"""

import numpy as np

from ..._algorithms.short_axes import rearranged, transpose_batch, wastes_lanes
from ..._lang import (
    LANES,
    Array,
    Flat,
    Number,
    Span,
    broadcast,
    compiled,
    finish,
    fold,
    gather,
    get,
    inline,
    is_finite,
    lane_numbers,
    lane_sum,
    lane_totals,
    lanes,
    larger,
    like,
    lowest,
    mask_of,
    masked,
    rest_of,
    scratch,
    select,
    shifted,
    shrunk,
    split_exp,
    vector_sum,
)
from ..._runtime import ceil_div, empty, kernel
from .formulas import (
    COUNT,
    MASS,
    MINOR,
    PEAK,
    REST,
    TERM,
    Lines,
    Scaled,
    Target,
    class_mass,
    counts,
    logit_gradient,
    outranks,
    penalty,
    position_gain,
    position_loss,
    scaled_mean,
    split_mass,
    weight_or_one,
)

TILE_ELEMENTS = 1 << 13  # a tile of logits stays in the first-level cache between its passes
STREAM_WIDTH = 512  # where only the positions' own values are reused, these fit there


@inline
def _tile(item: int, inner: int, width: int) -> tuple[int, int, int]:
    """The outer index of a tile, and its range of inner ones."""
    outer, start = item // ceil_div(inner, width), item % ceil_div(inner, width) * width
    return outer, start, min(start + width, inner)


@inline
def _label_scores(x: Flat, lines: tuple[int, ...], at: Span, label: Number, counted: Number) -> Number:
    """Each label's score. The positions `at` share an outer index, unless they are rows."""
    _, classes, inner = lines
    first = at.start // inner * classes * inner + at.start % inner
    steps = like(lane_numbers(at), label) * (classes if inner == 1 else 1)
    return gather(x, label * inner + steps + first, counted)


@inline
def _label_weights(weight: Flat | None, label: Number, counted: Number, x: Flat) -> Number:
    return select(counted, like(1.0, x), 0.0) if weight is None else gather(weight, label, counted)


@inline
def _is_one_hot(labels: Flat | None, floor: float) -> bool:
    """Whether only the label has mass, which spares the pass that adds up every class's penalty."""
    return labels is not None and floor == 0


@inline
def _complete(x: Flat, labels: Flat, target: Target, lines: Lines, at: Span, table: Array) -> None:
    """Finish these columns of the table. Unless `_is_one_hot`, TERM holds the penalties beside the masses."""
    _, _, weight, ignore_index, mix = target
    counted = mask_of(at) & counts(labels[at], ignore_index)
    if labels is None:
        table[COUNT, at] = 1.0
    else:
        label_weight = _label_weights(weight, labels[at], counted, x)
        table[COUNT, at] = label_weight
        if _is_one_hot(labels, mix[1]):
            score = _label_scores(x, lines, at, labels[at], counted)
            table[MASS, at], table[MINOR, at] = label_weight, 0.0
            table[TERM, at] = penalty(label_weight, shifted(score, table[PEAK, at]))
    mass = table[MASS, at] + table[MINOR, at]
    table[TERM, at] = position_loss(counted, mass, table[REST, at], table[TERM, at])


@kernel
def _measure_rows(lo: int, hi: int, x: Flat, target: Target, lines: Lines, table: Array) -> None:
    labels, probabilities, weight, _, mix = target
    classes = lines[1]
    peaks = broadcast(lowest(x))
    for j in lanes(classes):
        peaks = larger(masked(j, x[j + lo * classes], -np.inf), peaks)
    for at in lanes(lo, hi):
        for i in range(at.start, min(at.start + LANES, hi)):
            row, next_row = i * classes, min(i + 1, hi - 1) * classes
            peak, peaks = fold(larger, peaks), broadcast(lowest(x))
            below, ties = vector_sum(x), broadcast(like(0.0, x))
            for j in lanes(classes):  # the next row arrives from memory behind this one's exponentials
                peaks = larger(masked(j, x[j + next_row], -np.inf), peaks)
                term, tie = split_exp(x[j + row], peak)
                below += masked(j, term, 0.0)
                ties += masked(j, tie, 0.0)
            table[PEAK, i], table[REST, i] = peak, rest_of(finish(below), lane_sum(ties))
            if not _is_one_hot(labels, mix[1]):
                masses = minors = penalties = vector_sum(x)
                label = get(labels, i)
                for j in lanes(classes):
                    number = lane_numbers(j) + j.start
                    mass = masked(
                        j, class_mass(x, number, label, probabilities[j + row], weight[j], mix), 0.0
                    )
                    major, minor = split_mass(mass, x[j + row], peak)
                    masses += major
                    minors += minor
                    penalties += penalty(mass, shifted(x[j + row], peak))
                table[MASS, i], table[MINOR, i] = finish(masses), finish(minors)
                table[TERM, i] = finish(penalties)
        _complete(x, labels, target, lines, at, table)


@kernel
def _measure_columns(
    lo: int, hi: int, x: Flat, target: Target, lines: Lines, width: int, table: Array
) -> None:
    labels, probabilities, weight, _, mix = target
    _, classes, inner = lines
    tile = scratch((classes, width), x)  # in place, the classes of a position would share a few cache sets
    for item in range(lo, hi):
        outer, start, stop = _tile(item, inner, width)
        corner = outer * classes * inner + start
        for c in range(classes):
            for j in lanes(stop - start):
                tile[c, j] = x[j + (corner + c * inner)]
        for j in lanes(stop - start):
            at = j + (outer * inner + start)
            peak, below, ties = broadcast(lowest(x)), vector_sum(x), broadcast(like(0.0, x))
            for c in range(classes):
                peak = larger(tile[c, j], peak)
            for c in range(classes):
                term, tie = split_exp(tile[c, j], peak)
                below += term
                ties += tie
            table[PEAK, at], table[REST, at] = peak, rest_of(lane_totals(below), ties)
            if not _is_one_hot(labels, mix[1]):
                masses = minors = penalties = vector_sum(x)
                label = labels[at]
                for c in range(classes):
                    mass = class_mass(
                        x, c, label, probabilities[j + (corner + c * inner)], get(weight, c), mix
                    )
                    major, minor = split_mass(mass, tile[c, j], peak)
                    masses += major
                    minors += minor
                    penalties += penalty(mass, shifted(tile[c, j], peak))
                table[MASS, at], table[MINOR, at] = lane_totals(masses), lane_totals(minors)
                table[TERM, at] = lane_totals(penalties)
            _complete(x, labels, target, lines, at, table)


@inline
def _measure_tiles(x: Array, target: Target, lines: Lines, table: Array) -> None:
    outer, classes, inner = lines
    width = LANES * min(ceil_div(inner, LANES), ceil_div(TILE_ELEMENTS, (classes + 1) * LANES))
    _measure_columns.over(outer * ceil_div(inner, width), 4 * classes * width, x, target, lines, width, table)


@inline
def _has_short_rows(target: Target, lines: Lines) -> bool:
    """Whether rows with labels are to be made columns, which keeps the positions in their order."""
    return target[1] is None and lines[2] == 1 and wastes_lanes(lines)


@compiled
def _measure_short_rows(x: Flat, target: Target, lines: Lines, table: Array) -> None:
    (matrix, columns), transposed = rearranged(lines), scratch(x.size, x)
    transpose_batch(x, matrix, transposed)
    _measure_tiles(transposed, target, columns, table)


@inline
def measure(x: Array, target: Target, lines: Lines, table: Array) -> None:
    outer, classes, inner = lines
    if _has_short_rows(target, lines):
        _measure_short_rows(x, target, lines, table)
    elif inner == 1:
        _measure_rows.over(outer, 3 * (classes + 4 * LANES), x, target, lines, table)
    elif inner > 1:
        _measure_tiles(x, target, lines, table)


@inline
def _total(table: Array, row: int, scale: Number) -> Number:
    total = vector_sum(table)
    for j in lanes(table.shape[1]):
        total += table[row, j] * scale
    return finish(total)


@inline
def _scaled_total(table: Array, row: int) -> Scaled:
    one = like(1.0, table)
    total = _total(table, row, one)
    return (total, one) if is_finite(total) else (_total(table, row, shrunk(one)), shrunk(one))


@compiled
def reduce_terms(table: Array, mean: bool, loss: Flat) -> None:
    """Copy the terms into `loss`, or if it has one element, their sum or `mean`."""
    if loss.size == 1:
        total = _scaled_total(table, TERM)
        loss[0] = scaled_mean(total, _scaled_total(table, COUNT)) if mean else total[0] / total[1]
    else:
        for j in lanes(loss.size):
            loss[j] = table[TERM, j]


@compiled
def _write_scale(table: Array, mean: bool, scale: Flat) -> None:
    scale[0] = scaled_mean((1.0, 1.0), _scaled_total(table, COUNT)) if mean else 1.0


@inline
def _scale(table: Array, mean: bool) -> Array:
    """The factor on every gradient. It stays in an array, so that no launch depends on its value."""
    scale = empty((1,), table, np.float64)
    _write_scale(table, mean, scale)
    return scale


@kernel
def _differentiate_rows(
    lo: int, hi: int, grad: Flat, x: Flat, target: Target, classes: int, table: Array, scale: Flat, dx: Flat
) -> None:
    labels, probabilities, weight, ignore_index, mix = target
    factor = scale[0]
    for i in range(lo, hi):
        label, peak, rest = get(labels, i), table[PEAK, i], table[REST, i]
        masses = table[MASS, i], table[MINOR, i]
        counted, gain = counts(label, ignore_index), position_gain(grad[min(i, grad.size - 1)], factor, rest)
        for j in lanes(classes):
            k = j + i * classes
            mass = class_mass(x, lane_numbers(j) + j.start, label, probabilities[k], weight[j], mix)
            dx[k] = select(counted, gain * logit_gradient(x[k], mass, peak, rest, masses), 0.0)


@kernel
def _differentiate_columns(
    lo: int, hi: int, grad: Flat, x: Flat, target: Target, lines: Lines, table: Array, scale: Flat, dx: Flat
) -> None:
    labels, probabilities, weight, ignore_index, mix = target
    _, classes, inner = lines
    gains = scratch(STREAM_WIDTH, x)
    for item in range(lo, hi):
        outer, start, stop = _tile(item, inner, STREAM_WIDTH)
        first = outer * inner + start
        for j in lanes(stop - start):
            upstream = grad[j + first] if grad.size > 1 else broadcast(grad[0])
            gains[j] = position_gain(upstream, scale[0], table[REST, j + first])
        for c in range(classes):
            for j in lanes(stop - start):
                at, k = j + first, j + ((outer * classes + c) * inner + start)
                mass = class_mass(x, c, labels[at], probabilities[k], get(weight, c), mix)
                masses = table[MASS, at], table[MINOR, at]
                slope = logit_gradient(x[k], mass, table[PEAK, at], table[REST, at], masses)
                dx[k] = select(counts(labels[at], ignore_index), gains[j] * slope, 0.0)


@inline
def _differentiate_tiles(
    grad: Array, x: Array, target: Target, lines: Lines, table: Array, scale: Array, dx: Array
) -> None:
    outer, classes, inner = lines
    tiles, cost = outer * ceil_div(inner, STREAM_WIDTH), 4 * classes * min(inner, STREAM_WIDTH)
    _differentiate_columns.over(tiles, cost, grad, x, target, lines, table, scale, dx)


@compiled
def _differentiate_short_rows(
    grad: Flat, x: Flat, target: Target, lines: Lines, table: Array, scale: Flat, dx: Flat
) -> None:
    (matrix, columns), transposed = rearranged(lines), scratch(x.size, x)
    transpose_batch(x, matrix, transposed)
    _differentiate_tiles(grad, transposed, target, columns, table, scale, transposed)
    transpose_batch(transposed, columns, dx)


@inline
def differentiate(
    grad: Array, x: Array, target: Target, lines: Lines, table: Array, mean: bool, dx: Array
) -> None:
    (outer, classes, inner), scale = lines, _scale(table, mean)
    if _has_short_rows(target, lines):
        _differentiate_short_rows(grad, x, target, lines, table, scale, dx)
    elif inner == 1:
        _differentiate_rows.over(outer, 4 * (classes + LANES), grad, x, target, classes, table, scale, dx)
    else:
        _differentiate_tiles(grad, x, target, lines, table, scale, dx)


@kernel
def _pick(
    lo: int, hi: int, x: Array, labels: Flat, weight: Array | None, ignore_index: int, table: Array
) -> None:
    inner = x.shape[2]
    for i in range(lo, hi):
        table[TERM, i] = table[COUNT, i] = 0
        if labels[i] != ignore_index:
            table[COUNT, i] = mass = weight_or_one(get(weight, labels[i]), x)
            table[TERM, i] = penalty(mass, x[i // inner, labels[i], i % inner])


@inline
def pick(x: Array, labels: Array, weight: Array | None, ignore_index: int, table: Array) -> None:
    _pick.over(labels.size, 2 * LANES, x, labels, weight, ignore_index, table)


@kernel
def _scatter(
    lo: int, hi: int, grad: Flat, labels: Flat, ignore_index: int, table: Array, scale: Flat, dx: Array
) -> None:
    inner = dx.shape[2]
    for i in range(lo, hi):
        if labels[i] != ignore_index:
            dx[i // inner, labels[i], i % inner] = -grad[min(i, grad.size - 1)] * table[COUNT, i] * scale[0]


@inline
def scatter(grad: Array, labels: Array, ignore_index: int, table: Array, mean: bool, dx: Array) -> None:
    _scatter.over(labels.size, 2 * LANES, grad, labels, ignore_index, table, _scale(table, mean), dx)


@kernel
def _rank_rows(lo: int, hi: int, x: Array, labels: Flat, k: int, ignore_index: int, table: Array) -> None:
    for i in range(lo, hi):
        table[TERM, i] = table[COUNT, i] = 0
        if labels[i] != ignore_index:
            label, score, ahead = labels[i], x[i, labels[i]], broadcast(np.int32(0))
            for j in lanes(x.shape[1]):
                ahead += mask_of(j) & outranks(x[i, j], lane_numbers(j) + j.start, score, label)
            table[TERM, i], table[COUNT, i] = lane_sum(ahead) < k, 1


@kernel
def _rank_columns(lo: int, hi: int, x: Array, labels: Flat, k: int, ignore_index: int, table: Array) -> None:
    _, classes, inner = x.shape
    for item in range(lo, hi):
        outer, start, stop = _tile(item, inner, STREAM_WIDTH)
        for j in lanes(start, stop):
            at = j + outer * inner
            label, ahead = labels[at], broadcast(np.int32(0))
            counted = mask_of(at) & (label != ignore_index)
            score = _label_scores(x, x.shape, at, label, counted)
            for c in range(classes):
                ahead += outranks(x[outer, c, j], c, score, label)
            table[TERM, at], table[COUNT, at] = counted & (ahead < k), counted


@inline
def rank(x: Array, labels: Array, k: int, ignore_index: int, table: Array) -> None:
    outer, classes, inner = x.shape
    if inner == 1:
        _rank_rows.over(outer, classes + LANES, x.reshape((outer, classes)), labels, k, ignore_index, table)
    else:
        tiles, cost = outer * ceil_div(inner, STREAM_WIDTH), classes * min(inner, STREAM_WIDTH)
        _rank_columns.over(tiles, cost, x, labels, k, ignore_index, table)
