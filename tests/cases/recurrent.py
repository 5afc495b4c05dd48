import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, integers, normal, uniform


@st.composite
def cells(draw):
    c = draw(ns.arrays(ns.shapes(min_dims=2, max_size=2**12)))
    return {"gates": draw(ns.arrays((len(c), 4 * c.shape[1], *c.shape[2:]))), "c": c}


def torch_cell(torch, gates, c):
    i, f, g, o = gates.chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def layer(steps, batch, inputs, units, seed=0):
    return {
        "x": normal(steps, batch, inputs, seed=seed),
        "h0": normal(batch, units, seed=seed + 1),
        "c0": normal(batch, units, seed=seed + 2),
        "w_ih": normal(4 * units, inputs, seed=seed + 3) / np.sqrt(inputs + 1),
        "w_hh": normal(4 * units, units, seed=seed + 4) / np.sqrt(units + 1),
        "bias": normal(4 * units, seed=seed),
        "lengths": np.maximum(steps - integers(batch, high=steps + 1, seed=seed), min(steps, 1)),
    }


@st.composite
def layers(draw):
    sizes = draw(st.tuples(*[st.integers(1, 4)] * 3, st.sampled_from([1, 2, 5, 16, 21])))
    absent = draw(st.sets(st.sampled_from(["h0", "c0", "bias", "lengths"])))
    return {**layer(*sizes, draw(st.integers(0, 99))), **dict.fromkeys(absent)}


def torch_layer(torch, x, h0, c0, w_ih, w_hh, bias, lengths):
    """`torch.nn.LSTM`, on a packed sequence if the batch is ragged."""
    rnn, units = torch.nn.utils.rnn, w_hh.shape[1]
    module = torch.nn.LSTM(x.shape[2], units, bias=bias is not None, dtype=x.dtype)
    weights = {"weight_ih_l0": w_ih, "weight_hh_l0": w_hh}
    if bias is not None:
        weights |= {"bias_ih_l0": bias, "bias_hh_l0": torch.zeros_like(bias)}
    state = tuple(x.new_zeros(1, x.shape[1], units) if s is None else s[None] for s in (h0, c0))
    given = x if lengths is None else rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
    output, (h, c) = torch.func.functional_call(module, weights, (given, state))
    return output if lengths is None else rnn.pad_packed_sequence(output, total_length=len(x))[0], h[0], c[0]


@st.composite
def pools(draw):
    shape = draw(ns.shapes(max_size=2**11))
    c0 = draw(st.none() | ns.arrays(shape[1:]))
    return {"f": draw(ns.arrays(shape, low=0, high=1)), "z": draw(ns.arrays(shape)), "c0": c0}


def torch_pool(torch, f, z, c0):
    states = [0 if c0 is None else c0]
    for forget, candidate in zip(f, z):
        states.append(forget * states[-1] + (1 - forget) * candidate)
    return torch.stack(states[1:])


CASES = [
    Case(
        "lstm_cell",
        cells(),
        {"gates": normal(3, 76), "c": normal(3, 19)},
        lambda: [{"gates": normal(3, 20, 15, 15), "c": normal(3, 5, 15, 15)}],
        empty=[{"gates": normal(0, 8), "c": normal(0, 2)}, {"gates": normal(2, 0), "c": normal(2, 0)}],
        bad=[
            ({"gates": normal(3, 57)}, ValueError, "gates has shape"),
            ({"c": normal(3)}, ValueError, "c must"),
        ],
        peer=torch_cell,
    ),
    Case(
        "lstm",
        layers(),
        {**layer(4, 3, 5, 6), "lengths": np.array([4, 0, 2])},
        lambda: [layer(2, 51, 3, 70), layer(2, 1, 2, 261) | {"lengths": None}, layer(3, 23, 1001, 2)],
        empty=[layer(0, 2, 3, 2), layer(2, 0, 3, 2), layer(2, 2, 0, 2), layer(2, 2, 3, 0)],
        bad=[
            ({"lengths": np.array([4, 5, 2])}, IndexError, "lengths holds 5"),
            ({"lengths": np.array([4, -1, 2])}, IndexError, "lengths holds -1"),
            ({"lengths": np.array([4, 2])}, ValueError, "lengths has shape"),
            ({"w_ih": normal(5, 24)}, ValueError, "w_ih has shape"),
            ({"h0": normal(1, 3, 6)}, ValueError, "h0 has shape"),
        ],
        peer=torch_layer,
    ),
    Case(
        "qrnn_pool",
        pools(),
        {"f": uniform(4, 3, 7), "z": normal(4, 3, 7), "c0": normal(3, 7)},
        lambda: [{"f": uniform(31, 3, 711), "z": normal(31, 3, 711), "c0": normal(3, 711)}],
        empty=[
            {"f": normal(0, 3), "z": normal(0, 3), "c0": normal(3)},
            {"f": normal(3, 0), "z": normal(3, 0)},
        ],
        bad=[
            ({"z": normal(4, 3)}, ValueError, "z has shape"),
            ({"c0": normal(7)}, ValueError, "c0 has shape"),
        ],
        peer=torch_pool,
        linear=("z", "c0"),
    ),
]
