"""One step of each cell, for both devices."""

from ..._lang import Number, formula, sigmoid, tanh

Gates = tuple[Number, Number, Number, Number]
"""i, f, g, o."""


@formula
def activated(gates: Gates) -> Gates:
    i, f, g, o = gates
    return sigmoid(i), sigmoid(f), tanh(g), sigmoid(o)


@formula
def next_state(gates: Gates, c: Number) -> tuple[Number, Number]:
    """``(h, c)`` after a step with these activated `gates`."""
    i, f, g, o = gates
    c_next = f * c + i * g
    return o * tanh(c_next), c_next


@formula
def step_gradients(gates: Gates, c: Number, dh: Number, dc: Number) -> tuple[Gates, Number]:
    """From the gradients of `next_state`, those of the gates before activation and of `c`."""
    i, f, g, o = gates
    squashed = tanh(f * c + i * g)
    total = dc + dh * o * (1 - squashed * squashed)
    di, df = total * g * i * (1 - i), total * c * f * (1 - f)
    dg, do = total * i * (1 - g * g), dh * squashed * o * (1 - o)
    return (di, df, dg, do), total * f


@formula
def pooled(f: Number, z: Number, c: Number) -> Number:
    """A QRNN's next state."""
    return f * c + (1 - f) * z


@formula
def pool_gradients(f: Number, gap: Number, total: Number) -> tuple[Number, Number, Number]:
    """The gradients of `pooled`'s three arguments, where `gap` is ``c - z``."""
    return total * gap, total * (1 - f), total * f
