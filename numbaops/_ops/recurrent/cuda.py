"""Recurrent cells on a GPU: a thread per unit. A layer's step is a matrix product and one kernel."""

from ..._algorithms.gemm import matrix_product
from ..._lang import Array, like, select
from ..._runtime import empty
from ..._runtime.cuda import cuda, grid_range, launch_flat, unravel
from .formulas import Gates, gated_gradients, gated_state, next_state, pool_gradients, pooled, step_gradients
from .traces import GruTrace, Trace


@cuda.jit(device=True)
def _load(gates: Array, n: int, j: int) -> Gates:
    units = gates[n, :, j]
    return units[0], units[1], units[2], units[3]


@cuda.jit(device=True)
def _store(gates: Array, n: int, j: int, values: Gates) -> None:
    for gate in range(4):
        gates[n, gate, j] = values[gate]


@cuda.jit
def _cell(gates: Array, c: Array, h_next: Array, c_next: Array) -> None:
    for item in grid_range(c.size):
        n, j = item // c.shape[1], item % c.shape[1]
        h_next[n, j], c_next[n, j] = next_state(_load(gates, n, j), c[n, j])


def cell(gates: Array, c: Array, h_next: Array, c_next: Array) -> None:
    launch_flat(_cell, c.size, gates, c, h_next, c_next)


@cuda.jit
def _cell_backward(dh_next: Array, dc_next: Array, gates: Array, c: Array, dgates: Array, dc: Array) -> None:
    for item in grid_range(c.size):
        n, j = item // c.shape[1], item % c.shape[1]
        slopes, dc[n, j] = step_gradients(_load(gates, n, j), c[n, j], dh_next[n, j], dc_next[n, j])
        _store(dgates, n, j, slopes)


def cell_backward(dnext: tuple[Array, Array], gates: Array, c: Array, dgates: Array, dc: Array) -> None:
    launch_flat(_cell_backward, c.size, *dnext, gates, c, dgates, dc)


@cuda.jit
def _step(t: int, lengths: Array, gates: Array, hidden: Array, cells: Array, output: Array) -> None:
    for item in grid_range(output.size):
        n, j = item // output.shape[1], item % output.shape[1]
        h, c = hidden[t, n, j], cells[t, n, j]
        if t < lengths[n]:
            h, c = next_state(_load(gates, n, j), c)
        hidden[t + 1, n, j], cells[t + 1, n, j], output[n, j] = h, c, select(t < lengths[n], h, 0.0)


def recur(w_hh: Array, lengths: Array, trace: Trace, output: Array) -> None:
    steps, batch, units = output.shape
    for t in range(steps):
        gates = trace.gates[t]
        matrix_product(trace.hidden[t], w_hh.T, gates.reshape(batch, 4 * units), 1.0, 1.0)
        launch_flat(_step, batch * units, t, lengths, gates, trace.hidden, trace.cells, output[t])


@cuda.jit
def _step_backward(
    t: int, lengths: Array, grad: Array, gates: Array, c: Array, dgates: Array, dh: Array, dc: Array
) -> None:
    """Move what `dh` holds of a running sequence into `dgates`. A finished one keeps its own."""
    for item in grid_range(c.size):
        n, j = item // c.shape[1], item % c.shape[1]
        zero = like(0.0, c)
        slopes = zero, zero, zero, zero
        if t < lengths[n]:
            slopes, dc[n, j] = step_gradients(_load(gates, n, j), c[n, j], dh[n, j] + grad[n, j], dc[n, j])
            dh[n, j] = zero
        _store(dgates, n, j, slopes)


def recur_backward(
    grad: Array, w_hh: Array, lengths: Array, trace: Trace, dgates: Array, dh: Array, dc: Array
) -> None:
    steps, batch, units = grad.shape
    for t in reversed(range(steps)):
        step = grad[t], trace.gates[t], trace.cells[t], dgates[t]
        launch_flat(_step_backward, dh.size, t, lengths, *step, dh, dc)
        matrix_product(dgates[t].reshape(batch, 4 * units), w_hh, dh, 1.0, 1.0)


@cuda.jit
def _gated_step(t: int, lengths: Array, b: Array, gates: Array, hidden: Array, output: Array) -> None:
    for item in grid_range(output.size):
        n, j = item // output.shape[1], item % output.shape[1]
        h = hidden[t, n, j]
        if t < lengths[n]:
            kept, h = gated_state(_load(gates, n, j), (b[n, 0, j], b[n, 1, j], b[n, 2, j]), h)
            _store(gates, n, j, kept)
        hidden[t + 1, n, j], output[n, j] = h, select(t < lengths[n], h, 0.0)


def recur_gated(w_hh: Array, bias: Array, lengths: Array, trace: GruTrace, output: Array) -> None:
    steps, batch, units = output.shape
    b = empty((batch, 3, units), output)
    for t in range(steps):
        matrix_product(trace.hidden[t], w_hh.T, b.reshape(batch, 3 * units), 1.0, 0.0, bias.ravel())
        launch_flat(_gated_step, batch * units, t, lengths, b, trace.gates[t], trace.hidden, output[t])


@cuda.jit
def _gated_step_backward(
    t: int, lengths: Array, grad: Array, gates: Array, h: Array, da: Array, db: Array, dh: Array
) -> None:
    for item in grid_range(h.size):
        n, j = item // h.shape[1], item % h.shape[1]
        dn = dr = dz = reset = like(0.0, h)
        if t < lengths[n]:
            (dn, dr, dz, reset), dh[n, j] = gated_gradients(
                _load(gates, n, j), h[n, j], dh[n, j] + grad[n, j]
            )
        da[n, 0, j], da[n, 1, j], da[n, 2, j] = dr, dz, dn
        db[n, 0, j], db[n, 1, j], db[n, 2, j] = dr, dz, reset


def recur_gated_backward(
    grad: Array, w_hh: Array, lengths: Array, trace: GruTrace, da: Array, db: Array, dh: Array
) -> None:
    steps, batch, units = grad.shape
    for t in reversed(range(steps)):
        step = grad[t], trace.gates[t], trace.hidden[t], da[t], db[t]
        launch_flat(_gated_step_backward, dh.size, t, lengths, *step, dh)
        matrix_product(db[t].reshape(batch, 3 * units), w_hh, dh, 1.0, 1.0)


@cuda.jit
def _arrange(x: Array, lengths: Array, reverse: bool, y: Array) -> None:
    _, batch, inputs = x.shape
    for item in grid_range(x.size):
        t, n, j = unravel(item, batch, inputs)
        source = lengths[n] - 1 - t if reverse and t < lengths[n] else t
        y[t, n, j] = select(t < lengths[n], x[source, n, j], 0.0)


def arrange(x: Array, lengths: Array, reverse: bool, y: Array) -> None:
    launch_flat(_arrange, x.size, x, lengths, reverse, y)


@cuda.jit
def _pool(f: Array, z: Array, c0: Array, c: Array) -> None:
    for j in grid_range(c0.size):
        state = c0[j]
        for t in range(f.shape[0]):
            c[t, j] = state = pooled(f[t, j], z[t, j], state)


def pool(f: Array, z: Array, c0: Array, c: Array) -> None:
    launch_flat(_pool, c0.size, f, z, c0, c)


@cuda.jit
def _pool_backward(grad: Array, f: Array, z: Array, carry: Array, df: Array, dz: Array) -> None:
    for j in grid_range(carry.size):
        state, later = carry[j], like(0.0, carry)
        for t in range(f.shape[0]):
            df[t, j], state = state - z[t, j], pooled(f[t, j], z[t, j], state)
        for t in range(f.shape[0] - 1, -1, -1):
            df[t, j], dz[t, j], later = pool_gradients(f[t, j], df[t, j], grad[t, j] + later)
        carry[j] = later


def pool_backward(grad: Array, f: Array, z: Array, carry: Array, df: Array, dz: Array) -> None:
    launch_flat(_pool_backward, carry.size, grad, f, z, carry, df, dz)
