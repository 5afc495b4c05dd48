"""Attention, gates, recurrences and sampling of images in simpler ops, as in `formulas`."""

import math
from typing import Any

import numpy as np

from .formulas import Formula, ops
from .primitives import astype, select
from .shapes import broadcast_to, reshape, split, stack, stop_gradient, transpose
from .tape import full, is_floating, upload


def _with_heads(x: Any, heads: int) -> Any:
    """`x` with each of its heads repeated for a group of the query's."""
    *batch, own, length, features = x.shape
    repeated = broadcast_to(
        reshape(x, (*batch, own, 1, length, features)), (*batch, own, heads // own, length, features)
    )
    return reshape(repeated, (*batch, heads, length, features))


def _attention(query: Any, key: Any, value: Any, attn_mask: Any, **options: Any) -> Any:
    """It takes memory for all the scores."""
    if options["enable_gqa"] and min(query.ndim, key.ndim, value.ndim) > 2 and key.shape[-3] > 1:
        key, value = _with_heads(key, query.shape[-3]), _with_heads(value, query.shape[-3])
    scale, cap, lengths, window = (options[name] for name in ("scale", "softcap", "key_lengths", "window"))
    batch = np.broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    queries, keys = query.shape[-2], key.shape[-2]
    own, position = upload(np.arange(queries)[:, None], query), upload(np.arange(keys), query)
    if lengths is not None:  # an empty part of a cache may hold anything
        lengths = reshape(lengths, (*np.shape(lengths), *(1,) * (len(batch) + 2 - np.ndim(lengths))))
        is_filled = ops.relu(ops.subtract(lengths, reshape(position, (keys, 1))))
        key, value = ops.where(is_filled, key, 0.0), ops.where(is_filled, value, 0.0)
        own = ops.add(own, ops.subtract(lengths, queries)) if options["is_causal"] else own
    swapped = transpose(key, (*range(key.ndim - 2), key.ndim - 1, key.ndim - 2))
    scores = ops.matmul(query, swapped) * (query.shape[-1] ** -0.5 if scale is None else scale)
    scores = scores if cap is None else ops.tanh(scores / cap) * cap
    margins = [] if lengths is None else [ops.subtract(lengths, position)]
    if options["is_causal"] or window is not None:
        age = ops.subtract(own, position)
        margins += [ops.add(age, 1), *([] if window is None else [ops.subtract(window, age)])]
    for margin in margins:
        scores = ops.where(ops.relu(margin), scores, -math.inf)
    if attn_mask is not None:
        scores = scores + attn_mask if is_floating(attn_mask) else ops.where(attn_mask, scores, -math.inf)
    weights = ops.softmax(broadcast_to(scores, (*batch, queries, keys)))
    if options["seed"] is not None:
        weights = ops.dropout(weights, options["dropout_p"], options["seed"], options["offset"])
    return ops.matmul(weights, value)


def _glu(x: Any, axis: int) -> Any:
    a, b = split(x, 2, axis)
    return a * ops.sigmoid(b)


def _lstm_cell(gates: Any, c: Any) -> tuple[Any, Any]:
    i, f, g, o = split(gates, 4, 1)
    c = ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(g)
    return ops.sigmoid(o) * ops.tanh(c), c


def _recurrence(step: Formula, x: Any, first: list[Any], units: int, lengths: Any, reverse: bool) -> Any:
    """The outputs and the last states. ``step(x[t], *states)`` gives the next states, the output first."""
    zeros = full((x.shape[1], units), 0, x)
    states, outputs, direction = (
        [zeros if state is None else state for state in first],
        [],
        -1 if reverse else 1,
    )
    for t in range(x.shape[0])[::direction]:
        running = full((), 1, x) if lengths is None else ops.relu(ops.subtract(reshape(lengths, (-1, 1)), t))
        new = step(ops.where(running, select(x, (t,)), 0.0), *states)
        states = [ops.where(running, *pair) for pair in zip(new, states)]
        outputs.append(ops.where(running, new[0], 0.0))
    return stack(outputs[::direction]) if outputs else full((0, *zeros.shape), 0, x), *states


def _lstm(x: Any, h0: Any, c0: Any, w_ih: Any, w_hh: Any, bias: Any, **options: Any) -> Any:
    def step(x: Any, h: Any, c: Any) -> Any:
        return _lstm_cell(ops.linear(x, w_ih, bias) + ops.linear(h, w_hh), c)

    return _recurrence(step, x, [h0, c0], w_hh.shape[1], **options)


def _gru(x: Any, h0: Any, w_ih: Any, w_hh: Any, b_ih: Any, b_hh: Any, **options: Any) -> Any:
    def step(x: Any, h: Any) -> Any:
        a, b = split(ops.linear(x, w_ih, b_ih), 3, 1), split(ops.linear(h, w_hh, b_hh), 3, 1)
        r, z = ops.sigmoid(a[0] + b[0]), ops.sigmoid(a[1] + b[1])
        return [(1 - z) * ops.tanh(a[2] + r * b[2]) + z * h]

    return _recurrence(step, x, [h0], w_hh.shape[1], **options)


def _qrnn_pool(f: Any, z: Any, c0: Any) -> Any:
    states = [0.0 if c0 is None else c0]
    for t in range(f.shape[0]):
        gate = select(f, (t,))
        states.append(gate * states[-1] + (1 - gate) * select(z, (t,)))
    return stack(states[1:]) if f.shape[0] else z


def _padded(position: Any, length: int, align_corners: bool, padding: str) -> Any:
    if padding == "reflection":
        edge, period = -0.5 * (not align_corners), max(2 * (length - align_corners), 1)
        position = (
            ops.abs(position - edge - ops.rint(stop_gradient(position - edge) / period) * period) + edge
        )
    return position if padding == "zeros" else ops.clip(position, 0.0, length - 1.0)


def _filter(mode: str, t: Any) -> dict[int, Any]:
    """The weights of the pixels after the one that a point lies the fraction `t` past."""
    s = 1 - t
    if mode != "bicubic":
        return {0: s, 1: t} if mode == "bilinear" else {0: t * 0 + 1}
    near, far = ((1.25 * d - 2.25) * d * d + 1 for d in (t, s))
    return {-1: -0.75 * t * s * s, 0: near, 1: far, 2: -0.75 * s * t * t}


def _grid_sample(x: Any, grid: Any, align_corners: bool, mode: str, padding_mode: str) -> Any:
    batch, channels, height, width = x.shape
    points = reshape(grid, (batch, 1, math.prod(grid.shape[1:3]), 2))

    def taps(coordinate: int, length: int) -> list[tuple[Any, Any]]:
        """The index and the weight of each of the pixels around the points."""
        position = (select(points, (..., coordinate)) * (length - align_corners) + (length - 1)) / 2
        position = position if mode == "bicubic" else _padded(position, length, align_corners, padding_mode)
        low = (ops.rint if mode == "nearest" else ops.floor)(stop_gradient(position))
        found = []
        for step, weight in _filter(mode, position - low).items():
            pixel = _padded(low + step, length, align_corners, padding_mode)
            is_outside = ops.relu(-pixel) + ops.relu(pixel - (length - 1))
            found.append(
                (astype(ops.where(is_outside, 0.0, pixel), np.float64), ops.where(is_outside, 0.0, weight))
            )
        return found

    pixels = reshape(x, (batch, channels, height * width))
    terms = [
        ops.take_along_axis(pixels, astype(row * width + column, np.int64), 2) * (down * across)
        for row, down in taps(1, height)
        for column, across in taps(0, width)
    ]
    return reshape(sum(terms[1:], terms[0]), (batch, channels, *grid.shape[1:3]))


def _embedding_bag(
    ids: Any, table: Any, offsets: Any, mode: str, padding_idx: Any, per_sample_weights: Any
) -> Any:
    """The padding goes to a bag of its own, which is dropped."""
    total, bags = math.prod(ids.shape), (ids if offsets is None else offsets).shape[0]
    if offsets is None:
        owners = upload(np.repeat(np.arange(bags), ids.shape[1]), table)
    else:
        starts = ops.segment_reduce(upload(np.ones(bags), table), offsets, total + 1)
        owners = select(ops.subtract(ops.cumsum(starts), 1), (slice(total),))
    ids = reshape(ids, (total,))
    if padding_idx is not None:
        owners = ops.where(ops.remainder(ops.subtract(ids, padding_idx), table.shape[0]), owners, bags)
    rows = ops.embedding(ids, table)
    if per_sample_weights is not None:
        rows = ops.multiply(rows, reshape(per_sample_weights, (total, 1)))
    return select(ops.segment_reduce(rows, astype(owners, np.int64), bags + 1, mode), (slice(bags),))


def _topk(x: Any, k: int, axis: int) -> tuple[Any, Any]:
    _, indices = ops.topk(stop_gradient(x), k, axis)
    return ops.take_along_axis(x, indices, axis), indices


DEFINITIONS: dict[str, Formula] = {
    "scaled_dot_product_attention": _attention,
    "glu": _glu,
    "geglu": lambda gate, up, approximate: ops.gelu(gate, approximate) * up,
    "lstm_cell": _lstm_cell,
    "lstm": _lstm,
    "gru": _gru,
    "qrnn_pool": _qrnn_pool,
    "grid_sample": _grid_sample,
    "embedding_bag": _embedding_bag,
    "topk": _topk,
}
