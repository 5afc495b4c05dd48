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
    return {
        **layer(*sizes, draw(st.integers(0, 99))),
        **dict.fromkeys(absent),
        "reverse": draw(st.booleans()),
    }


def gated(arguments):
    """The arguments of `lstm` as those of `gru`."""
    kept = {name: x for name, x in arguments.items() if name not in ("c0", "bias")}
    rows, bias = 3 * kept["w_hh"].shape[1], arguments["bias"]
    biases = (
        {"b_ih": None, "b_hh": None}
        if bias is None
        else {"b_ih": bias[:rows], "b_hh": bias[::-1][:rows].copy()}
    )
    return kept | {"w_ih": kept["w_ih"][:rows], "w_hh": kept["w_hh"][:rows]} | biases


def in_torch(torch, kind, x, states, weights, lengths, reverse):
    """One direction of a bidirectional module, on a packed sequence if the batch is ragged."""
    rnn, units = torch.nn.utils.rnn, weights[1].shape[1]
    module = kind(x.shape[2], units, bidirectional=True, dtype=x.dtype)
    weights = [x.new_zeros(len(weights[1])) if w is None else w for w in weights]
    unused = [w.detach() for w in weights]
    named = dict(zip(dict(module.named_parameters()), unused + weights if reverse else weights + unused))
    state = [(x.new_zeros(x.shape[1], units) if s is None else s).expand(2, -1, -1) for s in states]
    given = x if lengths is None else rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
    output, last = torch.func.functional_call(
        module, named, (given, tuple(state) if len(state) > 1 else state[0])
    )
    output = output if lengths is None else rnn.pad_packed_sequence(output, total_length=len(x))[0]
    return output.chunk(2, 2)[reverse], *[s[int(reverse)] for s in (last if len(state) > 1 else [last])]


def torch_layer(torch, x, h0, c0, w_ih, w_hh, bias, lengths, reverse):
    return in_torch(torch, torch.nn.LSTM, x, (h0, c0), (w_ih, w_hh, bias, None), lengths, reverse)


def torch_gru(torch, x, h0, w_ih, w_hh, b_ih, b_hh, lengths, reverse):
    return in_torch(torch, torch.nn.GRU, x, (h0,), (w_ih, w_hh, b_ih, b_hh), lengths, reverse)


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
    Case(
        "gru",
        layers().map(gated),
        gated({**layer(4, 3, 5, 6), "lengths": np.array([4, 0, 2]), "reverse": True}),
        lambda: [gated(layer(2, 51, 3, 70)), gated(layer(2, 1, 2, 261)) | {"lengths": None}],
        empty=[gated(layer(*sizes)) for sizes in [(0, 2, 3, 2), (2, 0, 3, 2), (2, 2, 0, 2), (2, 2, 3, 0)]],
        bad=[
            ({"lengths": np.array([4, 5, 2])}, IndexError, "lengths holds 5"),
            ({"w_hh": normal(24, 6)}, ValueError, "w_hh has shape"),
            ({"b_hh": normal(6)}, ValueError, "b_hh has shape"),
        ],
        peer=torch_gru,
    ),
]
