"""The norms on the CPU. A group stays in cache between its passes.

A group is a row with a weight per element, a set of planes with a weight each, or a column.
An absent array arrives with size 0, so that one specialisation serves every norm.
"""

from ..._lang import (
    LANES,
    RUN,
    Array,
    Flat,
    Number,
    Span,
    address_of,
    any_lane,
    end_streaming,
    finish,
    formula,
    inline,
    is_finite,
    lanes,
    like,
    mask_of,
    masked,
    plus_run,
    prefetch,
    scalar_sum,
    scratch,
    select,
    stream_store,
    streams_rows,
    vector_sum,
    view_as,
)
from ..._runtime import ceil_div, kernel, wide_empty
from .formulas import (
    ATTEMPTS,
    GroupLayout,
    Scaling,
    Stats,
    framed,
    given,
    input_gradient,
    load_stats,
    refined,
    running,
    slope,
    standard,
    standardized,
    store_stats,
    unmeasured,
    weighted,
)

BLOCK_ROWS = 64  # rows that add plainly into one partial sum of the weight's gradient
STRIP_ELEMENTS = 1 << 16  # a strip of columns, and of their gradient, stays in the second-level cache


@inline
def _or(parameter: Array, index: Number, default: float) -> Number:
    return parameter[index] if parameter.size else like(default, parameter)


@inline
def _group_stats(x: Array, group: int, rule: Scaling, known: bool, saved: Array) -> Stats:
    """The statistics of ``x[:, group, :]``: from `saved` if they are `known`, else measured and put there."""
    if known:
        return load_stats(saved, group)
    stats = unmeasured(x)
    for attempt in range(ATTEMPTS):
        total, squares = vector_sum(x), vector_sum(x)
        for n in range(x.shape[0]):
            for j in lanes(x.shape[2]):
                d = masked(j, framed(x[n, group, j], stats), 0.0)
                total += d
                squares += d * d
        stats, again = refined(stats, finish(total), finish(squares), attempt == 0, rule)
        if not again:
            break
    store_stats(saved, group, stats)
    return stats


@inline
def _fetch_next_row(x: Array, i: int, j: Span) -> None:
    """Called while row `i` is written, so that reading and writing memory overlap."""
    prefetch(address_of(x) + ((i + 1) * x.shape[2] + j.start) * x.itemsize)


@kernel
def _rows(
    lo: int,
    hi: int,
    at: GroupLayout,
    rule: Scaling,
    flat: Flat,
    weight: Flat,
    bias: Flat,
    saved: Array,
    y: Flat,
) -> None:
    x, streaming = view_as(flat, (1, at.groups, at.inner)), streams_rows(y, at.inner, flat)
    for i in range(lo, hi):
        constants = standard(_group_stats(x, i, rule, rule.fixed, saved), rule)
        for j in lanes(at.inner if y.size else 0):
            _fetch_next_row(x, i, j)
            z = standardized(x[0, i, j], constants)
            stream_store(y, j + i * at.inner, z * _or(weight, j, 1.0) + _or(bias, j, 0.0), streaming)
    end_streaming()


@kernel
def _rows_backward(
    lo: int,
    hi: int,
    at: GroupLayout,
    rule: Scaling,
    known: bool,
    arrays: tuple[Flat, ...],
    saved: Array,
    partials: Array,
    block_rows: int,
) -> None:
    weight, bias = arrays[3:]
    shape = 1, at.groups, at.inner
    grad, x, dx = view_as(arrays[0], shape), view_as(arrays[1], shape), arrays[2]
    streaming = streams_rows(dx, at.inner, x) and streams_rows(dx, at.inner, grad)
    for block in range(lo, hi):
        for j in lanes(partials.shape[2]):
            partials[0, block, j] = partials[1, block, j] = 0.0
        for i in range(block * block_rows, min((block + 1) * block_rows, at.groups)):
            stats = _group_stats(x, i, rule, known, saved)
            constants = standard(stats, rule)
            dz_sum, dz_z_sum = vector_sum(x), vector_sum(x)
            for j in lanes(at.inner):
                g, z = grad[0, i, j], masked(j, standardized(x[0, i, j], constants), 0.0)
                dz = weighted(g, _or(weight, j, 1.0))
                dz_sum += dz
                dz_z_sum += dz * z
                if weight.size:
                    partials[0, block, j] += g * z
                if bias.size:
                    partials[1, block, j] += g
            slopes = slope(finish(dz_sum), finish(dz_z_sum), stats, rule)
            for j in lanes(at.inner):
                _fetch_next_row(x, i, j)
                _fetch_next_row(grad, i, j)
                dz = weighted(grad[0, i, j], _or(weight, j, 1.0))
                value = input_gradient(dz, standardized(x[0, i, j], constants), slopes, rule)
                stream_store(dx, j + i * at.inner, value, streaming)
    end_streaming()


@kernel
def _planes(
    lo: int,
    hi: int,
    at: GroupLayout,
    rule: Scaling,
    flat: Flat,
    weight: Flat,
    bias: Flat,
    saved: Array,
    y: Flat,
) -> None:
    members = at.inner // at.run
    grouped = view_as(flat, (at.outer, at.groups, at.inner))
    for group in range(lo, hi):
        constants = standard(_group_stats(grouped, group, rule, rule.fixed, saved), rule)
        first_channel = group * members % at.channels
        for k in range(members if y.size else 0):
            gain, offset = _or(weight, first_channel + k, 1.0), _or(bias, first_channel + k, 0.0)
            for n in range(at.outer):
                start = (n * at.groups + group) * at.inner + k * at.run
                for j in lanes(start, start + at.run):
                    y[j] = standardized(flat[j], constants) * gain + offset


@kernel
def _planes_backward(
    lo: int,
    hi: int,
    at: GroupLayout,
    rule: Scaling,
    known: bool,
    arrays: tuple[Flat, ...],
    saved: Array,
    sums: Array,
) -> None:
    members, weight = at.inner // at.run, arrays[3]
    shape = at.outer, at.groups, members, at.run
    grad, x, dx = view_as(arrays[0], shape), view_as(arrays[1], shape), view_as(arrays[2], shape)
    for group in range(lo, hi):
        stats = _group_stats(view_as(x, (at.outer, at.groups, at.inner)), group, rule, known, saved)
        constants = standard(stats, rule)
        repeat, first_channel = divmod(group * members, at.channels)
        dz_sum, dz_z_sum = scalar_sum(x), scalar_sum(x)
        for k in range(members):
            grad_sum, grad_z_sum = vector_sum(x), vector_sum(x)
            for n in range(at.outer):
                for j in lanes(at.run):
                    g = grad[n, group, k, j]
                    grad_sum += g
                    grad_z_sum += g * masked(j, standardized(x[n, group, k, j], constants), 0.0)
            channel, dweight, dbias = first_channel + k, finish(grad_z_sum), finish(grad_sum)
            if sums.size:
                sums[0, repeat, channel], sums[1, repeat, channel] = dweight, dbias
            dz_sum += weighted(dbias, _or(weight, channel, 1.0))
            dz_z_sum += dweight * _or(weight, channel, 1.0)
        slopes = slope(finish(dz_sum), finish(dz_z_sum), stats, rule)
        for k in range(members):
            gain = _or(weight, first_channel + k, 1.0)
            for n in range(at.outer):
                for j in lanes(at.run):
                    dz, z = weighted(grad[n, group, k, j], gain), standardized(x[n, group, k, j], constants)
                    dx[n, group, k, j] = input_gradient(dz, z, slopes, rule)


@formula
def _column_terms(grad: Number | None, x: Number, stats: Stats) -> tuple[Number, Number]:
    """The terms of the statistics; or with `grad`, those of the gradients, short of a division."""
    d = framed(x, stats)
    return (d, d * d) if grad is None else (grad, grad * (d - stats.mean))


@inline
def _sum_columns(grad: Array, x: Array, b: int, start: int, saved: Array, sums: Array) -> None:
    """Put the totals of `_column_terms` in ``sums[:2]``, for the strip of ``x[b]`` from column `start`.

    `grad` may be None. Runs of rows add in registers, and ``sums[2:]`` keeps what adding them rounds away.
    """
    _, rows, columns = x.shape
    for j in lanes(sums.shape[1]):
        sums[0, j] = sums[1, j] = sums[2, j] = sums[3, j] = 0.0
    for top in range(0, rows, RUN):
        for j in lanes(sums.shape[1]):
            stats = load_stats(saved, j + (b * columns + start))
            first = second = like(0.0, x)
            for n in range(top, min(top + RUN, rows)):
                terms = _column_terms(grad[b, n, j + start], x[b, n, j + start], stats)
                first += terms[0]
                second += terms[1]
            sums[0, j], sums[2, j] = plus_run(sums[0, j], sums[2, j], first)
            sums[1, j], sums[3, j] = plus_run(sums[1, j], sums[3, j], second)
    for j in lanes(sums.shape[1]):
        sums[0, j] += select(is_finite(sums[0, j]), sums[2, j], 0.0)
        sums[1, j] += select(is_finite(sums[1, j]), sums[3, j], 0.0)


@inline
def _measure_columns(x: Array, b: int, start: int, rule: Scaling, saved: Array, sums: Array) -> None:
    """Measuring a settled column again changes nothing, so its neighbours cannot affect it."""
    first_group = b * x.shape[2] + start
    for j in lanes(sums.shape[1]):
        store_stats(saved, j + first_group, unmeasured(x))
    for attempt in range(ATTEMPTS):
        _sum_columns(None, x, b, start, saved, sums)
        unsettled = False
        for j in lanes(sums.shape[1]):
            stats = load_stats(saved, j + first_group)
            stats, again = refined(stats, sums[0, j], sums[1, j], attempt == 0, rule)
            store_stats(saved, j + first_group, stats)
            unsettled |= any_lane(again & mask_of(j))
        if not unsettled:
            break


@inline
def _strip(at: GroupLayout, width: int, item: int, space: Array) -> tuple[int, int, Array]:
    """An item's place in the batch, its first column, and room for its sums."""
    b, strip = divmod(item, ceil_div(at.groups, width))
    return b, strip * width, view_as(space, (4, min(width, at.groups - strip * width)))


@kernel
def _columns(
    lo: int,
    hi: int,
    at: GroupLayout,
    rule: Scaling,
    flat: Flat,
    weight: Flat,
    bias: Flat,
    saved: Array,
    y: Flat,
    width: int,
) -> None:
    x, space = view_as(flat, (at.batch, at.outer, at.groups)), scratch(4 * width, flat)
    for item in range(lo, hi):
        b, start, sums = _strip(at, width, item, space)
        if not rule.fixed:
            _measure_columns(x, b, start, rule, saved, sums)
        for top in range(0, at.outer if y.size else 0, RUN):
            for j in lanes(start, start + sums.shape[1]):
                constants = standard(load_stats(saved, j + b * at.groups), rule)
                gain, offset = _or(weight, j, 1.0), _or(bias, j, 0.0)
                for n in range(top, min(top + RUN, at.outer)):
                    z = standardized(x[b, n, j], constants)
                    y[j + (b * at.outer + n) * at.groups] = z * gain + offset


@kernel
def _columns_backward(
    lo: int,
    hi: int,
    at: GroupLayout,
    rule: Scaling,
    known: bool,
    arrays: tuple[Flat, ...],
    saved: Array,
    partials: Array,
    width: int,
) -> None:
    weight, shape = arrays[3], (at.batch, at.outer, at.groups)
    grad, x, dx = view_as(arrays[0], shape), view_as(arrays[1], shape), view_as(arrays[2], shape)
    space = scratch(4 * width, x)
    for item in range(lo, hi):
        b, start, sums = _strip(at, width, item, space)
        if not known:
            _measure_columns(x, b, start, rule, saved, sums)
        _sum_columns(grad, x, b, start, saved, sums)
        for top in range(0, at.outer, RUN):
            for j in lanes(start, start + sums.shape[1]):
                stats, gain = load_stats(saved, j + b * at.groups), _or(weight, j, 1.0)
                constants = standard(stats, rule)
                dweight, dbias = sums[1, j - start] * constants.inverse, sums[0, j - start]
                if top == 0 and partials.size:
                    partials[0, b, j], partials[1, b, j] = dweight, dbias
                slopes = slope(weighted(dbias, gain), dweight * gain, stats, rule)
                for n in range(top, min(top + RUN, at.outer)):
                    dz, z = weighted(grad[b, n, j], gain), standardized(x[b, n, j], constants)
                    dx[b, n, j] = input_gradient(dz, z, slopes, rule)


@kernel
def _adopt(lo: int, hi: int, mean: Flat, var: Flat, saved: Array) -> None:
    for j in lanes(lo, hi):
        store_stats(saved, j, given(mean[j], var[j]))


@kernel
def _update(lo: int, hi: int, mean: Flat, var: Flat, saved: Array, momentum: float, unbias: float) -> None:
    for j in lanes(lo, hi):
        mean[j], var[j] = running(mean[j], var[j], load_stats(saved, j), momentum, unbias)


@inline
def _in_rows(at: GroupLayout) -> bool:
    return at.batch == at.outer == at.run == 1 and at.channels == at.inner


@inline
def _in_columns(at: GroupLayout) -> bool:
    return at.inner == 1 and at.channels == at.groups


@inline
def _strip_width(at: GroupLayout) -> int:
    """As wide as fits the cache, but two cache lines at least, and leaving a strip for a second thread."""
    fitting = min(min(STRIP_ELEMENTS // at.outer, 1024), ceil_div(at.groups, 1 if at.batch > 1 else 2))
    return LANES * max(2, ceil_div(fitting, LANES))


@inline
def forward(
    at: GroupLayout, rule: Scaling, x: Array, weight: Array, bias: Array, saved: Array, y: Array
) -> None:
    """Fill `saved`, unless the rule is fixed, and `y`, unless it is absent."""
    cost = 2 * at.outer * (at.inner + LANES) + 4 * LANES
    if _in_rows(at):
        _rows.over(at.groups, cost, at, rule, x, weight, bias, saved, y)
    elif _in_columns(at):
        width = _strip_width(at)
        strips = at.batch * ceil_div(at.groups, width)
        _columns.over(strips, 2 * at.outer * width, at, rule, x, weight, bias, saved, y, width)
    else:
        _planes.over(at.groups, cost, at, rule, x, weight, bias, saved, y)


@inline
def backward(at: GroupLayout, rule: Scaling, known: bool, arrays: tuple[Array, ...], saved: Array) -> Array:
    """Fill dx, where `arrays` are ``(grad, x, dx, weight, bias)``. `saved` is filled unless `known`.

    Gives the ``(2, blocks, channels)`` partial sums of the gradients of the weight and the bias.
    """
    _, x, _, weight, bias = arrays
    cost, channels = 3 * at.outer * (at.inner + LANES) + 4 * LANES, max(weight.size, bias.size)
    if _in_rows(at):
        block_rows = min(BLOCK_ROWS, max(at.groups // 16, ceil_div(1 << 14, at.inner)))
        blocks = ceil_div(at.groups, block_rows)
        partials = wide_empty((2, blocks, channels), x)
        _rows_backward.over(blocks, cost * block_rows, at, rule, known, arrays, saved, partials, block_rows)
    elif _in_columns(at):
        width, partials = _strip_width(at), wide_empty((2, at.batch, channels), x)
        strips = at.batch * ceil_div(at.groups, width)
        _columns_backward.over(strips, 3 * at.outer * width, at, rule, known, arrays, saved, partials, width)
    else:
        partials = wide_empty((2, at.groups * at.inner // (at.run * at.channels), channels), x)
        _planes_backward.over(at.groups, cost, at, rule, known, arrays, saved, partials)
    return partials


@inline
def adopt(mean: Array, var: Array, saved: Array) -> None:
    _adopt.over(mean.size, 1, mean, var, saved)


@inline
def update(mean: Array, var: Array, saved: Array, momentum: float, unbias: float) -> None:
    _update.over(mean.size, 1, mean, var, saved, momentum, unbias)
