"""One step of each cell, for both devices."""

from typing import Any

from ..._lang import Number, formula, sigmoid, sigmoid_and_slope, tanh, tanh_and_slope

Gates = tuple[Number, Number, Number, Number]
"""i, f, g, o, before activation."""


@formula
def next_state(gates: Gates, c: Number) -> tuple[Number, Number]:
    """``(h, c)`` after one step."""
    i, f, g, o = gates
    c_next = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c_next), c_next


@formula
def step_gradients(gates: Gates, c: Number, dh: Number, dc: Number) -> tuple[Gates, Number]:
    """The gradients of `gates` and of `c`, from those of `next_state`."""
    (i, i_slope), (f, f_slope), (o, o_slope) = (sigmoid_and_slope(gates[k]) for k in (0, 1, 3))
    g, g_slope = tanh_and_slope(gates[2])
    squashed, squashed_slope = tanh_and_slope(f * c + i * g)
    total = dc + dh * o * squashed_slope
    return (total * g * i_slope, total * c * f_slope, total * i * g_slope, dh * squashed * o_slope), total * f


@formula
def gated_state(inputs: Any, recurrent: Any, h: Number) -> tuple[Gates, Number]:
    """A GRU's step, from the three projections of the input and of `h`. It also gives a trace's gates."""
    r, z = inputs[0] + recurrent[0], inputs[1] + recurrent[1]
    n = inputs[2] + sigmoid(r) * recurrent[2]
    return (r, z, n, recurrent[2]), sigmoid(-z) * tanh(n) + sigmoid(z) * h


@formula
def gated_gradients(kept: Gates, h: Number, dh: Number) -> tuple[Gates, Number]:
    """The gradients of the input's n, of r and z, and of the state's n; and what goes straight to `h`."""
    (r, r_slope), (z, z_slope), (n, n_slope) = (
        sigmoid_and_slope(kept[0]),
        sigmoid_and_slope(kept[1]),
        tanh_and_slope(kept[2]),
    )
    dn = dh * sigmoid(-kept[1]) * n_slope
    return (dn, dn * kept[3] * r_slope, dh * (h - n) * z_slope, dn * r), dh * z


@formula
def pooled(f: Number, z: Number, c: Number) -> Number:
    """A QRNN's next state."""
    return f * c + (1 - f) * z


@formula
def pool_gradients(f: Number, gap: Number, total: Number) -> tuple[Number, Number, Number]:
    """The gradients of `pooled`'s three arguments, where `gap` is ``c - z``."""
    return total * gap, total * (1 - f), total * f
