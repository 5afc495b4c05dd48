"""The gradient of max pooling at a stride of 2, on the CPU. Each pixel gathers from its few windows.

With the padding, row ``2 t`` is tap 0 of window ``t`` and tap 2 of window ``t - 1``, and row ``2 t + 1`` is
tap 1 of window ``t``. Columns are alike. So two vectors of windows give two vectors of each of two rows.
"""

from typing import Any

import numpy as np

from ..._lang import (
    LANES,
    Array,
    Flat,
    Number,
    address_of,
    broadcast,
    end_streaming,
    formula,
    inline,
    interleave,
    like,
    prefetch,
    select,
    span,
    stream_store,
    streams,
    within,
)
from ..._runtime import ceil_div, kernel
from .windows import Windows

BAND = 64  # rows of windows in an item


@inline
def suits(windows: Windows) -> bool:
    down, across, _, _ = windows
    is_plain = down.stride == across.stride == 2 and down.dilation == across.dilation == 1
    return is_plain and max(down.kernel, across.kernel) <= 3 and across.size >= LANES


@inline
def _code(windows: Windows, u: int, v: int) -> Any:
    """That of a tap, or none that a window can have."""
    return np.int32((u << windows.shift) + v if u < windows.down.kernel and v < windows.across.kernel else -1)


@inline
def _codes(windows: Windows, u: int) -> Any:
    return _code(windows, u, 0), _code(windows, u, 1), _code(windows, u, 2)


@formula
def _row_from(chosen: Any, grads: Any, codes: Any, is_padded: Number) -> tuple[Number, Number]:
    """What the taps with these `codes` add to a row, from a vector of windows and that one further on."""

    def won(which: int, tap: int) -> Number:
        return select(chosen[which].astype(codes[tap].dtype) == codes[tap], grads[which], 0.0)

    edges, middles = won(0, 2) + won(1, 0), select(is_padded, won(0, 1), won(1, 1))
    return select(is_padded, middles, edges), select(is_padded, edges, middles)


@kernel
def _gather(lo: int, hi: int, windows: Windows, grad: Flat, codes: Flat, dx: Flat) -> None:
    (down, across, _, _), zero = windows, broadcast(like(0, grad))
    pairs, is_padded = (down.size + down.padding + 1) // 2, across.padding == 1
    streaming, taps = (
        streams(dx) and across.size % LANES == 0,
        (_codes(windows, 0), _codes(windows, 1), _codes(windows, 2)),
    )
    for item in range(lo, hi):
        plane, band = divmod(item, ceil_div(pairs, BAND))
        for left in range(0, across.size, 2 * LANES):
            first = within(span(left // 2 + across.padding - 1, LANES), 0, across.windows)
            second = within(span(left // 2 + across.padding, LANES), 0, across.windows)
            low, high = span(left, across.size - left), span(left + LANES, across.size - left - LANES)
            carried = zero, zero
            for t in range(max(band * BAND - 1, 0), min(band * BAND + BAND, pairs)):
                upper, lower = carried, (zero, zero)
                carried = lower
                if t < down.windows:
                    line = (plane * down.windows + t) * across.windows
                    prefetch(address_of(grad) + (line + first.start + BAND * across.windows) * grad.itemsize)
                    chosen, grads = (
                        (codes[first + line], codes[second + line]),
                        (grad[first + line], grad[second + line]),
                    )
                    even, odd = _row_from(chosen, grads, taps[0], is_padded)
                    upper, lower = (
                        (upper[0] + even, upper[1] + odd),
                        _row_from(chosen, grads, taps[1], is_padded),
                    )
                    carried = _row_from(chosen, grads, taps[2], is_padded)
                for k in range(2 * (t >= band * BAND)):
                    row, values = 2 * t + k - down.padding, interleave(*(lower if k else upper))
                    if 0 <= row < down.size:
                        at = (plane * down.size + row) * across.size
                        stream_store(dx, low + at, values[0], streaming)
                        stream_store(dx, high + at, values[1], streaming)
    end_streaming()


@inline
def max_pool_backward(windows: Windows, grad: Array, codes: Array, dx: Array) -> None:
    down, across, _, _ = windows
    bands = ceil_div((down.size + down.padding + 1) // 2, BAND)
    _gather.over(
        codes.shape[1] // down.windows * bands, 2 * down.size * across.size // bands, windows, grad, codes, dx
    )
