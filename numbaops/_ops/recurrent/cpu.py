"""Recurrent cells on the CPU.

A layer packs `w_hh` once, into blocks of columns. In each step a thread multiplies the state by
its own blocks, which stay in its cache, and applies the cell to the sums while they are at hand. If all
the blocks fit in one cache, a thread takes some samples through every step instead, and never waits.
"""

from typing import Any

from ..._algorithms.gemm.panels import as_panels, multiply_panels
from ..._compiler.host import LEVEL2_BYTES
from ..._lang import (
    LANES,
    Array,
    Span,
    compiled,
    inline,
    lanes,
    scratch,
    select,
    span,
    specialized,
    transpose_square,
    view_as,
)
from ..._runtime import ceil_div, kernel, thread_count
from .formulas import Gates, gated_gradients, gated_state, next_state, pool_gradients, pooled, step_gradients
from .traces import GruTrace, Trace

BLOCK_COLUMNS = 4 * LANES
BLOCK_ROWS = 48  # a larger batch is shared among threads too
LEAST_ROWS = 4  # of a thread that reads all the weights
BLOCK_DEPTH = 256  # every tile of rows finds this much of a block in a near cache
CHANNELS = 1024  # of one item of `lstm_cell` or `qrnn_pool`: a page of each array

Samples = tuple[int, int]
"""A start and a stop."""


@inline
def _load(gates: Array, n: int, j: Span) -> Gates:
    return gates[n, 0, j], gates[n, 1, j], gates[n, 2, j], gates[n, 3, j]


@inline
def _store(gates: Array, n: int, j: Span, values: Gates) -> None:
    gates[n, 0, j], gates[n, 1, j], gates[n, 2, j], gates[n, 3, j] = values


@inline
def _channels(item: int, width: int) -> tuple[int, int, int]:
    """The row of an item, and the start and stop of its columns."""
    parts = ceil_div(width, CHANNELS)
    start = item % parts * CHANNELS
    return item // parts, start, min(start + CHANNELS, width)


@kernel
def _cell(lo: int, hi: int, gates: Array, c: Array, h_next: Array, c_next: Array) -> None:
    for item in range(lo, hi):
        n, start, stop = _channels(item, c.shape[1])
        for j in lanes(start, stop):
            h_next[n, j], c_next[n, j] = next_state(_load(gates, n, j), c[n, j])


@inline
def cell(gates: Array, c: Array, h_next: Array, c_next: Array) -> None:
    batch, units = c.shape
    _cell.over(batch * ceil_div(units, CHANNELS), 16 * min(units, CHANNELS), gates, c, h_next, c_next)


@kernel
def _cell_backward(
    lo: int, hi: int, dnext: tuple[Array, Array], gates: Array, c: Array, dgates: Array, dc: Array
) -> None:
    dh_next, dc_next = dnext
    for item in range(lo, hi):
        n, start, stop = _channels(item, c.shape[1])
        for j in lanes(start, stop):
            slopes, dc[n, j] = step_gradients(_load(gates, n, j), c[n, j], dh_next[n, j], dc_next[n, j])
            _store(dgates, n, j, slopes)


@inline
def cell_backward(dnext: tuple[Array, Array], gates: Array, c: Array, dgates: Array, dc: Array) -> None:
    batch, units = c.shape
    items = batch * ceil_div(units, CHANNELS)
    _cell_backward.over(items, 20 * min(units, CHANNELS), dnext, gates, c, dgates, dc)


@inline
def _rows(item: int, samples: Samples) -> tuple[int, int, int]:
    """The block of weights of a step's item, and the start and stop of its samples."""
    block, part = divmod(item, ceil_div(samples[1] - samples[0], BLOCK_ROWS))
    top = samples[0] + part * BLOCK_ROWS
    return block, top, min(top + BLOCK_ROWS, samples[1])


@specialized
def _through_time(step: Any) -> Any:
    """Make what runs the kernel ``step(lo, hi, t, samples, packed, arrays)`` for each `t` in a range."""

    @kernel
    def run_parts(lo: int, hi: int, parts: int, batch: int, times: Any, packed: Array, arrays: Any) -> None:
        for part in range(lo, hi):
            first, stop = part * batch // parts, (part + 1) * batch // parts
            items = len(packed) * ceil_div(stop - first, BLOCK_ROWS)
            cost = (min(stop - first, BLOCK_ROWS) + 2) * (packed.shape[1] + 32) * BLOCK_COLUMNS // 8
            for t in range(*times):
                step.over(
                    items, cost, t, (first, stop), packed, arrays
                )  # on threads if this is the only part

    @inline
    def run(batch: int, times: tuple[int, int, int], packed: Array, arrays: Any) -> None:
        shares = 2 * packed.size * packed.itemsize <= LEVEL2_BYTES and batch >= LEAST_ROWS * thread_count()
        parts = thread_count() if shares else 1
        cost = abs(times[1] - times[0]) * packed.size * batch // (8 * parts)
        run_parts.over(parts, cost, parts, batch, times, packed, arrays)

    return run


@inline
def _multiply(a: Array, block: Array, sums: Array) -> None:
    """``sums = a @ block``, in as many columns as `sums` has."""
    multiply_panels(a[:, :BLOCK_DEPTH], as_panels(block), sums)
    for front in range(BLOCK_DEPTH, a.shape[1], BLOCK_DEPTH):
        multiply_panels(a[:, front : front + BLOCK_DEPTH], as_panels(block[front:]), sums, sums)


@kernel
def _pack_by_gate(lo: int, hi: int, w_hh: Array, packed: Array) -> None:
    """A block of ``w_hh.T`` holds every gate of the same `LANES` units."""
    units = w_hh.shape[1]
    for block in range(lo, hi):
        for gate in range(len(w_hh) // units):
            rows = w_hh[gate * units : (gate + 1) * units]
            for p in range(0, units, LANES):
                transpose_square(rows, block * LANES, p, packed[block], p, gate * LANES)


@kernel
def _step(lo: int, hi: int, t: int, samples: Samples, packed: Array, arrays: Any) -> None:
    lengths, trace, output = arrays
    gates, (_, batch, units) = trace.gates[t], output.shape
    h, c, h_next, c_next = trace.hidden[t], trace.cells[t], trace.hidden[t + 1], trace.cells[t + 1]
    sums = scratch((min(batch, BLOCK_ROWS), BLOCK_COLUMNS), output)
    recurrent, whole = view_as(sums, (sums.shape[0], 4, LANES)), span(0, LANES)
    for item in range(lo, hi):
        block, top, bottom = _rows(item, samples)
        _multiply(h[top:bottom], packed[block], sums[: bottom - top])
        j = span(block * LANES, units - block * LANES)
        for n in range(top, bottom):
            if t < lengths[n]:
                a, b = _load(gates, n, j), _load(recurrent, n - top, whole)
                values = a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]
                _store(gates, n, j, values)
                hidden, c_next[n, j] = next_state(values, c[n, j])
                h_next[n, j] = output[t, n, j] = hidden
            else:
                h_next[n, j], c_next[n, j], output[t, n, j] = h[n, j], c[n, j], 0.0


@compiled
def recur(w_hh: Array, lengths: Array, trace: Trace, output: Array) -> None:
    steps, batch, units = output.shape
    packed = scratch((ceil_div(units, LANES), units, BLOCK_COLUMNS), output)
    _pack_by_gate.over(packed.shape[0], 2 * units * BLOCK_COLUMNS, w_hh, packed)
    _through_time(_step)(batch, (0, steps, 1), packed, (lengths, trace, output))


@inline
def _units(block: int, blocks: int, units: int) -> tuple[int, int]:
    """The start and stop of one of `blocks` nearly equal runs of whole vectors."""
    vectors = ceil_div(units, LANES)
    return block * vectors // blocks * LANES, min((block + 1) * vectors // blocks * LANES, units)


@kernel
def _pack_by_unit(lo: int, hi: int, w_hh: Array, packed: Array) -> None:
    """Deal the rows from `lo` to `hi` among the blocks, each of which holds its `_units`."""
    for first in range(lo, hi, 8):  # a few rows at a time: long runs to read, and to write
        for block in range(packed.shape[0]):
            start, stop = _units(block, packed.shape[0], w_hh.shape[1])
            for p in range(first, min(first + 8, hi)):
                for j in lanes(start, stop):
                    packed[block, p, span(j.start - start, LANES)] = w_hh[p, j]


@kernel
def _step_backward(lo: int, hi: int, t: int, samples: Samples, packed: Array, arrays: Any) -> None:
    """Take ``dgates[t + 1]`` back to ``dh``, and that to ``dgates[t]``. Step -1 does only the first."""
    grad, lengths, trace, dgates, dh, dc = arrays
    steps, batch, units = grad.shape
    sums = scratch((min(batch, BLOCK_ROWS), BLOCK_COLUMNS), grad)
    for item in range(lo, hi):
        block, top, bottom = _rows(item, samples)
        start, stop = _units(block, packed.shape[0], units)
        if t + 1 < steps:
            later = view_as(dgates[t + 1], (batch, 4 * units))
            _multiply(later[top:bottom], packed[block], sums[: bottom - top, : stop - start])
        for n in range(top, bottom):
            for j in lanes(start, stop):
                through = sums[n - top, j - start] if t + 1 < lengths[n] else dh[n, j]
                if t < 0:
                    dh[n, j] = through
                elif t < lengths[n]:
                    gates, c = _load(trace.gates[t], n, j), trace.cells[t, n, j]
                    slopes, dc[n, j] = step_gradients(gates, c, through + grad[t, n, j], dc[n, j])
                    _store(dgates[t], n, j, slopes)
                else:
                    _store(dgates[t], n, j, (0.0, 0.0, 0.0, 0.0))


@compiled
def recur_backward(
    grad: Array, w_hh: Array, lengths: Array, trace: Trace, dgates: Array, dh: Array, dc: Array
) -> None:
    """`dh` and `dc` come as the gradients of the last state, and leave as those of the first."""
    steps, batch, units = grad.shape
    packed = scratch((ceil_div(units, BLOCK_COLUMNS), 4 * units, BLOCK_COLUMNS), grad)
    _pack_by_unit.over(4 * units, 2 * units, w_hh, packed)
    _through_time(_step_backward)(batch, (steps - 1, -2, -1), packed, (grad, lengths, trace, dgates, dh, dc))


@kernel
def _gated_step(lo: int, hi: int, t: int, samples: Samples, packed: Array, arrays: Any) -> None:
    bias, lengths, trace, output = arrays
    gates, h, h_next, (_, batch, units) = trace.gates[t], trace.hidden[t], trace.hidden[t + 1], output.shape
    sums = scratch((min(batch, BLOCK_ROWS), 3 * LANES), output)
    products, whole = view_as(sums, (sums.shape[0], 3, LANES)), span(0, LANES)
    for item in range(lo, hi):
        block, top, bottom = _rows(item, samples)
        _multiply(h[top:bottom], packed[block], sums[: bottom - top])
        j = span(block * LANES, units - block * LANES)
        for n in range(top, bottom):
            if t < lengths[n]:
                b = products[n - top]
                recurrent = b[0, whole] + bias[0, j], b[1, whole] + bias[1, j], b[2, whole] + bias[2, j]
                kept, hidden = gated_state(_load(gates, n, j), recurrent, h[n, j])
                _store(gates, n, j, kept)
                h_next[n, j] = output[t, n, j] = hidden
            else:
                h_next[n, j], output[t, n, j] = h[n, j], 0.0


@compiled
def recur_gated(w_hh: Array, bias: Array, lengths: Array, trace: GruTrace, output: Array) -> None:
    steps, batch, units = output.shape
    packed = scratch((ceil_div(units, LANES), units, 3 * LANES), output)
    _pack_by_gate.over(packed.shape[0], 2 * units * BLOCK_COLUMNS, w_hh, packed)
    _through_time(_gated_step)(batch, (0, steps, 1), packed, (bias, lengths, trace, output))


@kernel
def _gated_step_backward(lo: int, hi: int, t: int, samples: Samples, packed: Array, arrays: Any) -> None:
    """As `_step_backward`. Between steps, ``dh`` holds the part of its gradient that needs no product."""
    grad, lengths, trace, da, db, dh = arrays
    steps, batch, units = grad.shape
    sums = scratch((min(batch, BLOCK_ROWS), BLOCK_COLUMNS), grad)
    for item in range(lo, hi):
        block, top, bottom = _rows(item, samples)
        start, stop = _units(block, packed.shape[0], units)
        if t + 1 < steps:
            later = view_as(db[t + 1], (batch, 3 * units))
            _multiply(later[top:bottom], packed[block], sums[: bottom - top, : stop - start])
        for n in range(top, bottom):
            for j in lanes(start, stop):
                through = dh[n, j] + sums[n - top, j - start] if t + 1 < lengths[n] else dh[n, j]
                if t < 0:
                    dh[n, j] = through
                elif t < lengths[n]:
                    kept, h = _load(trace.gates[t], n, j), trace.hidden[t, n, j]
                    (dn, dr, dz, reset), dh[n, j] = gated_gradients(kept, h, through + grad[t, n, j])
                    da[t, n, 0, j], da[t, n, 1, j], da[t, n, 2, j] = dr, dz, dn
                    db[t, n, 0, j], db[t, n, 1, j], db[t, n, 2, j] = dr, dz, reset
                else:
                    for gate in range(3):
                        da[t, n, gate, j] = db[t, n, gate, j] = 0.0


@compiled
def recur_gated_backward(
    grad: Array, w_hh: Array, lengths: Array, trace: GruTrace, da: Array, db: Array, dh: Array
) -> None:
    """`dh` comes as the gradient of the last state, and leaves as that of the first."""
    steps, batch, units = grad.shape
    packed = scratch((ceil_div(units, BLOCK_COLUMNS), 3 * units, BLOCK_COLUMNS), grad)
    _pack_by_unit.over(3 * units, 2 * units, w_hh, packed)
    arrays = grad, lengths, trace, da, db, dh
    _through_time(_gated_step_backward)(batch, (steps - 1, -2, -1), packed, arrays)


@kernel
def _arrange(lo: int, hi: int, x: Array, lengths: Array, reverse: bool, y: Array) -> None:
    for t in range(lo, hi):
        for n in range(x.shape[1]):
            source = lengths[n] - 1 - t if reverse and t < lengths[n] else t
            for j in lanes(x.shape[2]):
                y[t, n, j] = select(t < lengths[n], x[source, n, j], 0.0)


@inline
def arrange(x: Array, lengths: Array, reverse: bool, y: Array) -> None:
    """Copy each sequence, or its `reverse`, with zeros past its end."""
    _arrange.over(x.shape[0], x.shape[1] * x.shape[2], x, lengths, reverse, y)


@kernel
def _pool(lo: int, hi: int, f: Array, z: Array, c0: Array, c: Array) -> None:
    start, stop = lo * LANES, min(hi * LANES, c0.size)
    for t in range(f.shape[0]):
        before = c[t - 1] if t else c0
        for j in lanes(start, stop):
            c[t, j] = pooled(f[t, j], z[t, j], before[j])


@inline
def pool(f: Array, z: Array, c0: Array, c: Array) -> None:
    _pool.over(ceil_div(c0.size, LANES), f.shape[0] * LANES, f, z, c0, c)


@kernel
def _pool_backward(
    lo: int, hi: int, grad: Array, f: Array, z: Array, carry: Array, df: Array, dz: Array
) -> None:
    """Run the forward again with ``c[t - 1] - z[t]`` kept in `df`, and go back while that is in cache."""
    for start in range(lo * LANES, hi * LANES, CHANNELS):
        stop = min(min(start + CHANNELS, hi * LANES), carry.size)
        for t in range(f.shape[0]):
            for j in lanes(start, stop):
                df[t, j], carry[j] = carry[j] - z[t, j], pooled(f[t, j], z[t, j], carry[j])
        for j in lanes(start, stop):
            carry[j] = 0.0
        for t in range(f.shape[0] - 1, -1, -1):
            for j in lanes(start, stop):
                df[t, j], dz[t, j], carry[j] = pool_gradients(f[t, j], df[t, j], grad[t, j] + carry[j])


@inline
def pool_backward(grad: Array, f: Array, z: Array, carry: Array, df: Array, dz: Array) -> None:
    """`carry` comes as the first state, and leaves as its gradient."""
    _pool_backward.over(ceil_div(carry.size, LANES), 2 * f.shape[0] * LANES, grad, f, z, carry, df, dz)
