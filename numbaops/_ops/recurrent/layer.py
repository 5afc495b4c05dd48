"""An LSTM layer over whole sequences."""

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
from .traces import trace_in, trace_shape

device = backends(__name__)


@inline
def _layer_sizes(
    x: Array, h0: Array | None, c0: Array | None, w_ih: Array, w_hh: Array, bias: Array | None
) -> tuple[int, int, int]:
    """``(T, N, H)``, from arguments that agree on them."""
    steps, batch, units = layer_sizes(4, x, h0, w_ih, w_hh)
    check_shape("bias", bias, (4 * units,))
    check_shape("c0", c0, (batch, units))
    return steps, batch, units


@inline
def _run_layer(
    x: Array,
    h0: Array | None,
    c0: Array | None,
    w_ih: Array,
    w_hh: Array,
    bias: Array | None,
    lengths: Array,
    reverse: bool,
    output: Array,
) -> Array:
    """Write `output`, and give the memory of the `Trace`."""
    memory = empty(trace_shape(output.shape), x)
    trace = trace_in(memory)
    start_from(h0, trace.hidden[0])
    start_from(c0, trace.cells[0])
    inputs, ordered = in_running_order(x, lengths, reverse, False), room_for(output, reverse)
    matrix_product(as_rows(inputs), w_ih.T, as_rows(trace.gates), 1.0, 0.0, bias)
    device(x).recur(w_hh, lengths, trace, ordered)
    deliver(ordered, lengths, reverse, output)
    return memory


@op(saves=True)
def lstm(
    x: Floats,
    h0: Floats | None,
    c0: Floats | None,
    w_ih: Floats,
    w_hh: Floats,
    bias: Floats | None = None,
    lengths: Indices | None = None,
    reverse: bool = False,
    *,
    out: Out = None,
) -> tuple[tuple[Array, Array, Array], Saved]:
    """One LSTM layer over the sequences ``(T, N, inputs)``, as ``(output, h_n, c_n)``.

    ::

        output[t] = h,  where  h, c = lstm_cell(x[t] @ w_ih.T + h @ w_hh.T + bias, c)

    The weights are laid out as in `torch.nn.LSTM`, whose two biases add up to `bias`. States are
    ``(N, H)``, or None for zeros. Sequence ``n`` ends after ``lengths[n]`` steps, which give its
    final state. Its output is zero from there on, and what `x` holds there has no effect.
    `reverse` runs each sequence from its own last step to its first.

    Examples
    --------
    >>> weights = np.ones((4, 1)), np.ones((4, 1))
    >>> output, h_n, c_n = lstm(np.ones((2, 2, 1)), None, None, *weights, lengths=[2, 1])
    >>> output[..., 0].round(3)
    array([[0.37 , 0.37 ],
           [0.651, 0.   ]])
    """
    shape = _layer_sizes(x, h0, c0, w_ih, w_hh, bias)
    ends = checked_lengths(lengths, x)
    out_output, out_h, out_c = several(out, 3)
    output, h_n, c_n = result(out_output, shape, x), result(out_h, shape[1:], x), result(out_c, shape[1:], x)
    memory = _run_layer(x, h0, c0, w_ih, w_hh, bias, ends, reverse, output)
    trace = trace_in(memory)
    copy(trace.hidden[-1], h_n)
    copy(trace.cells[-1], c_n)
    return (output, h_n, c_n), memory


@backward_of(lstm, "x", "h0", "c0", "w_ih", "w_hh", "bias", skips=True)
def lstm_backward(
    grad: Grads,
    x: Floats,
    h0: Floats | None,
    c0: Floats | None,
    w_ih: Floats,
    w_hh: Floats,
    bias: Floats | None = None,
    lengths: Indices | None = None,
    reverse: bool = False,
    *,
    saved: Saved = None,
    out: Out = None,
) -> tuple[Array, ...]:
    """The gradients of `lstm`, by backpropagation through time.

    From the last step to the first, with ``dh`` and ``dc`` starting as the gradients of the final state::

        dgates[t], dc = lstm_cell_backward((dh + grad_output[t], dc), ...)
        dh = dgates[t] @ w_hh

    Then, over all steps at once, where ``h[t]`` is the state before step ``t``::

        dx = dgates @ w_ih,  dw_ih = dgates.T @ x,  dw_hh = dgates.T @ h,  dbias = sum(dgates)
    """
    steps, batch, units = shape = _layer_sizes(x, h0, c0, w_ih, w_hh, bias)
    ends = checked_lengths(lengths, x)
    grads, outs = several(grad, 3), several(out, 6)
    grad_output = in_running_order(upstream(grads[0], shape, x), ends, reverse, False)
    check_shape("grad", grads[1], (batch, units))
    check_shape("grad", grads[2], (batch, units))
    dx, dh0, dc0 = gradient(outs[0], x), gradient(outs[1], h0), gradient(outs[2], c0)
    dw_ih, dw_hh, dbias = gradient(outs[3], w_ih), gradient(outs[4], w_hh), gradient(outs[5], bias)
    if saved is None:
        trace = trace_in(_run_layer(x, h0, c0, w_ih, w_hh, bias, ends, reverse, empty(shape, x)))
    else:
        check_saved(saved, trace_shape(shape), x)
        trace = trace_in(saved)

    dgates, dh, dc = empty((steps, batch, 4, units), x), empty((batch, units), x), empty((batch, units), x)
    start_from(grads[1], dh)
    start_from(grads[2], dc)
    device(x).recur_backward(grad_output, w_hh, ends, trace, dgates, dh, dc)
    hand_back(dh, dh0)
    hand_back(dc, dc0)
    input_gradients(as_rows(dgates), x, w_ih, ends, (reverse, lengths is not None), dx, dw_ih)
    recurrent_gradient(as_rows(dgates), trace.hidden, dw_hh)
    bias_gradient(as_rows(dgates), dbias)
    return dx, dh0, dc0, dw_ih, dw_hh, dbias


lstm_forward = forward_of(lstm)
