"""What the layers over ``(T, N, inputs)`` sequences share: checks, lengths and direction."""

import numpy as np

from ..._algorithms.gemm import matrix_product
from ..._algorithms.indices import check_indices
from ..._algorithms.reduce import sum_axis
from ..._dispatch.front import Array, backends, check_rank, check_shape, empty, full, inline, product

device = backends(__name__)


@inline
def layer_sizes(gates: int, x: Array, h0: Array | None, w_ih: Array, w_hh: Array) -> tuple[int, int, int]:
    """``(T, N, H)``, from arguments that agree on them."""
    check_rank("x", x, 3, "(T, N, inputs)")
    check_rank("w_hh", w_hh, 2, "(4 H, H)" if gates == 4 else "(3 H, H)")
    (steps, batch, inputs), units = x.shape, w_hh.shape[1]
    check_shape("w_hh", w_hh, (gates * units, units))
    check_shape("w_ih", w_ih, (gates * units, inputs))
    check_shape("h0", h0, (batch, units))
    return steps, batch, units


@inline
def checked_lengths(lengths: Array | None, x: Array) -> Array:
    if lengths is None:
        return full(x.shape[1:2], x.shape[0], x, np.int64)
    check_shape("lengths", lengths, x.shape[1:2])
    check_indices("lengths", lengths, 0, x.shape[0] + 1)
    return lengths


@inline
def as_rows(x: Array) -> Array:
    """A sequence as a matrix, with a row per step and sample."""
    return x.reshape(x.shape[0] * x.shape[1], product(x.shape, 2, x.ndim))


@inline
def in_running_order(x: Array, ends: Array, reverse: bool, clears: bool) -> Array:
    """`x` with each sequence in the order of its steps. If it `clears`, there are zeros past each end."""
    if not (reverse or clears):
        return x[:]
    ordered = empty(x.shape, x)
    device(x).arrange(x, ends, reverse, ordered)
    return ordered


@inline
def room_for(y: Array, reverse: bool) -> Array:
    """Where the steps write what `deliver` then puts in `y`."""
    return empty(y.shape, y) if reverse else y


@inline
def deliver(ordered: Array, ends: Array, reverse: bool, y: Array) -> None:
    if reverse:
        device(y).arrange(ordered, ends, True, y)


@inline
def input_gradients(
    dgates: Array,
    x: Array,
    w_ih: Array,
    ends: Array,
    options: tuple[bool, bool],
    dx: Array | None,
    dw_ih: Array | None,
) -> None:
    """`options` are those of `in_running_order`. A zero gradient would not cancel a NaN past an end."""
    if dx is not None:
        ordered = room_for(dx, options[0])
        matrix_product(dgates, w_ih, as_rows(ordered))
        deliver(ordered, ends, options[0], dx)
    if dw_ih is not None:
        matrix_product(dgates.T, as_rows(in_running_order(x, ends, *options)), dw_ih)


@inline
def bias_gradient(dgates: Array, dbias: Array | None) -> None:
    if dbias is not None:
        sum_axis(dgates.reshape((1,) + dgates.shape), dbias.reshape(1, dbias.size))


@inline
def recurrent_gradient(dgates: Array, hidden: Array, dw_hh: Array | None) -> None:
    if dw_hh is not None:
        matrix_product(dgates.T, as_rows(hidden[:-1]), dw_hh)
