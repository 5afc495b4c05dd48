"""One step of an LSTM."""

from ..._dispatch.front import (
    Array,
    Floats,
    Grads,
    Out,
    Shape,
    backends,
    backward_of,
    fail,
    inline,
    op,
    product,
    replaced,
    result,
    several,
    upstream,
)

device = backends(__name__)


@inline(memoize=True)
def _cell_shapes(gates: Shape, c: Shape) -> tuple[Shape, Shape]:
    """`gates` as ``(N, 4, units)`` and `c` as ``(N, units)``."""
    if len(c) < 2:
        fail(ValueError, "c must have shape (N, H, ...), not {}", c)
    if gates != replaced(c, 1, 4 * c[1]):
        fail(ValueError, "gates has shape {}, but must be 4 times c's {} along axis 1", gates, c)
    units = product(c, 1, len(c))
    return (c[0], 4, units), (c[0], units)


@op
def lstm_cell(gates: Floats, c: Floats, *, out: Out = None) -> tuple[Array, Array]:
    """One step of an LSTM, as ``(h, c)``. Axis 1 of `gates` holds i, f, g, o before activation.

    ::

        c' = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h' = sigmoid(o) * tanh(c')

    `c` is ``(N, H, ...)`` and `gates` is ``(N, 4 H, ...)``, so a convolution can supply them.

    Examples
    --------
    >>> lstm_cell(np.zeros((1, 4)), [[2.0]])
    (array([[0.38079708]]), array([[1.]]))
    """
    by_gate, by_unit = _cell_shapes(gates.shape, c.shape)
    out_h, out_c = several(out, 2)
    h_next, c_next = result(out_h, c.shape, c), result(out_c, c.shape, c)
    device(c).cell(
        gates.reshape(by_gate), c.reshape(by_unit), h_next.reshape(by_unit), c_next.reshape(by_unit)
    )
    return h_next, c_next


@backward_of(lstm_cell, "gates", "c")
def lstm_cell_backward(grad: Grads, gates: Floats, c: Floats, *, out: Out = None) -> tuple[Array, Array]:
    """The gradients of `lstm_cell`.

    With i, f, g, o activated, and ``s = dc' + dh' o (1 - tanh²(c'))`` all that reaches ``c'``::

        di = s g i (1 - i)      dg = s i (1 - g²)               dc = s f
        df = s c f (1 - f)      do = dh' tanh(c') o (1 - o)

    Each slope is computed from the gate before activation, so a saturated gate keeps its tiny one.
    """
    by_gate, by_unit = _cell_shapes(gates.shape, c.shape)
    grad_h, grad_c = several(grad, 2)
    dnext = upstream(grad_h, c.shape, c).reshape(by_unit), upstream(grad_c, c.shape, c).reshape(by_unit)
    out_gates, out_c = several(out, 2)
    dgates, dc = result(out_gates, gates.shape, c), result(out_c, c.shape, c)
    device(c).cell_backward(
        dnext, gates.reshape(by_gate), c.reshape(by_unit), dgates.reshape(by_gate), dc.reshape(by_unit)
    )
    return dgates, dc
