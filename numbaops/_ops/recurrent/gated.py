"""A GRU layer over whole sequences."""

from typing import Any

from ..._algorithms.gemm import matrix_product
from ..._dispatch.front import (
    Array,
    Floats,
    Grads,
    Indices,
    Out,
    Saved,
    backends,
    backward_of,
    check_saved,
    check_shape,
    copy,
    empty,
    forward_of,
    gradient,
    inline,
    op,
    result,
    several,
    upstream,
)
from .sequences import (
    as_rows,
    bias_gradient,
    checked_lengths,
    deliver,
    in_running_order,
    input_gradients,
    layer_sizes,
    recurrent_gradient,
    room_for,
)
from .states import hand_back, start_from
from .traces import gru_trace_in, gru_trace_shape

device = backends(__name__)


@inline
def _sizes(x: Array, h0: Array | None, weights: Any) -> tuple[int, int, int]:
    w_ih, w_hh, b_ih, b_hh = weights
    shape = layer_sizes(3, x, h0, w_ih, w_hh)
    check_shape("b_ih", b_ih, (3 * shape[2],))
    check_shape("b_hh", b_hh, (3 * shape[2],))
    return shape


@inline
def _run(x: Array, h0: Array | None, weights: Any, ends: Array, reverse: bool, output: Array) -> Array:
    """Write `output`, and give the memory of the `GruTrace`."""
    (w_ih, w_hh, b_ih, b_hh), units = weights, output.shape[2]
    memory, bias = empty(gru_trace_shape(output.shape), x), empty((3 * units,), x)
    trace, ordered = gru_trace_in(memory), room_for(output, reverse)
    start_from(h0, trace.hidden[0])
    start_from(b_hh, bias)
    inputs = as_rows(in_running_order(x, ends, reverse, False))
    matrix_product(inputs, w_ih.T, as_rows(trace.gates)[:, : 3 * units], 1.0, 0.0, b_ih)
    device(x).recur_gated(w_hh, bias.reshape((3, units)), ends, trace, ordered)
    deliver(ordered, ends, reverse, output)
    return memory


@op(saves=True)
def gru(
    x: Floats,
    h0: Floats | None,
    w_ih: Floats,
    w_hh: Floats,
    b_ih: Floats | None = None,
    b_hh: Floats | None = None,
    lengths: Indices | None = None,
    reverse: bool = False,
    *,
    out: Out = None,
) -> tuple[tuple[Array, Array], Saved]:
    """One GRU layer over the sequences ``(T, N, inputs)``, as ``(output, h_n)``.

    With the weights of `torch.nn.GRU`, whose rows are the gates r, z and n in turn::

        a = x[t] @ w_ih.T + b_ih,  b = h @ w_hh.T + b_hh
        r = σ(a_r + b_r),  z = σ(a_z + b_z),  n = tanh(a_n + r * b_n)
        output[t] = h = (1 - z) * n + z * h

    `h0`, `lengths` and `reverse` are as for `lstm`.

    Examples
    --------
    >>> weights = np.zeros((3, 1)), np.zeros((3, 1))
    >>> gru(np.zeros((1, 1, 1)), None, *weights, b_hh=[0.0, 0.0, 1.0])[1].round(7)
    array([[0.2310586]])
    """
    weights = w_ih, w_hh, b_ih, b_hh
    shape, (out_output, out_h) = _sizes(x, h0, weights), several(out, 2)
    ends = checked_lengths(lengths, x)
    output, h_n = result(out_output, shape, x), result(out_h, shape[1:], x)
    memory = _run(x, h0, weights, ends, reverse, output)
    copy(gru_trace_in(memory).hidden[-1], h_n)
    return (output, h_n), memory


@backward_of(gru, "x", "h0", "w_ih", "w_hh", "b_ih", "b_hh", skips=True)
def gru_backward(
    grad: Grads,
    x: Floats,
    h0: Floats | None,
    w_ih: Floats,
    w_hh: Floats,
    b_ih: Floats | None = None,
    b_hh: Floats | None = None,
    lengths: Indices | None = None,
    reverse: bool = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> tuple[Array, ...]:
    """The gradients of `gru`, by backpropagation through time.

    From the last step to the first, where ``g = dh + grad_output[t]`` and `h` is the state before the step::

        da_n = g (1 - z) (1 - n²),  db_n = da_n r
        da_z = db_z = g (h - n) z (1 - z),  da_r = db_r = da_n b_n r (1 - r)
        dh = g z + db @ w_hh

    Then, over all steps at once::

        dx = da @ w_ih,  dw_ih = da.T @ x,  dw_hh = db.T @ h,  db_ih = sum(da),  db_hh = sum(db)
    """
    weights, grads, outs = (w_ih, w_hh, b_ih, b_hh), several(grad, 2), several(out, 6)
    steps, batch, units = shape = _sizes(x, h0, weights)
    ends = checked_lengths(lengths, x)
    grad_output = in_running_order(upstream(grads[0], shape, x), ends, reverse, False)
    check_shape("grad", grads[1], (batch, units))
    dx, dh0, dw_ih = gradient(outs[0], x), gradient(outs[1], h0), gradient(outs[2], w_ih)
    dw_hh, db_ih, db_hh = gradient(outs[3], w_hh), gradient(outs[4], b_ih), gradient(outs[5], b_hh)
    if saved is None:
        trace = gru_trace_in(_run(x, h0, weights, ends, reverse, empty(shape, x)))
    else:
        check_saved(saved, gru_trace_shape(shape), x)
        trace = gru_trace_in(saved)

    da, db, dh = (
        empty((steps, batch, 3, units), x),
        empty((steps, batch, 3, units), x),
        empty((batch, units), x),
    )
    start_from(grads[1], dh)
    device(x).recur_gated_backward(grad_output, w_hh, ends, trace, da, db, dh)
    hand_back(dh, dh0)
    input_gradients(as_rows(da), x, w_ih, ends, (reverse, lengths is not None), dx, dw_ih)
    recurrent_gradient(as_rows(db), trace.hidden, dw_hh)
    bias_gradient(as_rows(da), db_ih)
    bias_gradient(as_rows(db), db_hh)
    return dx, dh0, dw_ih, dw_hh, db_ih, db_hh


gru_forward = forward_of(gru)
