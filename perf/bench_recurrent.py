"""Recurrent cells."""

from typing import Any

from .calls import asv_suite
from .lazy import jax, jnp, torch
from .rows import Maker, Row, extra, label, normal, op, uniform


def torch_cell(gates: Any, c: Any) -> Any:
    i, f, g, o = gates.chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def jax_cell(gates: Any, c: Any) -> Any:
    i, f, g, o = jnp.split(gates, 4, 1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(c), c


def torch_lstm(x: Any, h0: Any, c0: Any, w_ih: Any, w_hh: Any, bias: Any) -> Any:
    """The call that `torch.nn.LSTM` makes."""
    weights = [w_ih, w_hh, bias, torch.zeros_like(bias)]
    output, h, c = torch.lstm(x, (h0[None], c0[None]), weights, True, 1, 0.0, True, False, False)
    return output, h[0], c[0]


def jax_lstm(x: Any, h0: Any, c0: Any, w_ih: Any, w_hh: Any, bias: Any) -> Any:
    def step(state: Any, projected: Any) -> Any:
        state = jax_cell(projected + state[0] @ w_hh.T, state[1])
        return state, state[0]

    state, output = jax.lax.scan(step, (h0, c0), x @ w_ih.T + bias)
    return output, *state


def lstm_weights(inputs: int, units: int) -> list[Maker]:
    return [normal(4 * units, n, scale=n**-0.5) for n in (inputs, units)] + [normal(4 * units, scale=0.1)]


def lstm_row(steps: int, batch: int, inputs: int, units: int) -> Row:
    return Row(
        f"lstm {label(steps, batch, inputs, units)}",
        "sequence",
        [
            normal(steps, batch, inputs),
            normal(batch, units),
            normal(batch, units),
            *lstm_weights(inputs, units),
        ],
        op("lstm"),
        torch=torch_lstm,
        jax=jax_lstm,
        flops=3 * 2 * steps * batch * 4 * units * (inputs + units),
    )


def torch_pool(f: Any, z: Any, c: Any) -> Any:
    return torch.stack([c := torch.lerp(candidate, c, forget) for forget, candidate in zip(f, z)])


def jax_pool(f: Any, z: Any, c0: Any) -> Any:
    return jax.lax.scan(lambda c, gates: (gates[0] * c + (1 - gates[0]) * gates[1],) * 2, c0, (f, z))[1]


ROWS = [
    *(lstm_row(*sizes) for sizes in [(35, 20, 200, 200), (70, 20, 400, 1150), (100, 1, 64, 128)]),
    Row(
        "qrnn_pool (70,20,1150)",
        "sequence",
        [uniform(70, 20, 1150), normal(70, 20, 1150), normal(20, 1150)],
        op("qrnn_pool"),
        torch=torch_pool,
        jax=jax_pool,
        bytes=32 * 70 * 20 * 1150,
    ),
    extra("lstm_cell", normal(128, 2048), normal(128, 512), torch=torch_cell, jax=jax_cell),
]
Suite = asv_suite(ROWS)
