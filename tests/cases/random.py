import numpy as np
from hypothesis import strategies as st
from numpy.exceptions import AxisError

from numbaops import reference
from numbaops.testing import strategies as ns

from . import Case, normal

SEEDS = st.integers(0, 2**64 - 1)
STREAM = {"seed": SEEDS, "offset": SEEDS}
BAD_STREAMS = [
    ({"seed": -1}, ValueError, "seed is -1"),
    ({"offset": 2**64}, ValueError, "offset is 18446744073709551616"),
    ({"seed": 1.0}, TypeError, "seed must be an integer"),
    ({"seed": None}, TypeError, "seed must be an integer"),
]


@st.composite
def dropout_inputs(draw):
    x = draw(ns.arrays(ns.shapes(min_dims=0)))
    shared_axes = draw(st.just(()) | ns.axes(x.ndim, allow_none=False))
    p = draw(st.floats(0.05, 0.95) | st.floats(0, 1))
    return {"x": x, "p": p, "shared_axes": shared_axes, **draw(st.fixed_dictionaries(STREAM))}


@st.composite
def gaussian_inputs(draw):
    mean, log_var = (draw(ns.arrays(shape)) for shape in draw(ns.broadcast_pairs()))
    return {"mean": mean, "log_var": log_var, **draw(st.fixed_dictionaries(STREAM))}


@st.composite
def gumbel_inputs(draw):
    logits = draw(ns.arrays(ns.shapes(max_size=2000)))
    options = {"tau": st.floats(0.5, 3), "axis": st.integers(-logits.ndim, logits.ndim - 1), **STREAM}
    return {"logits": logits, **draw(st.fixed_dictionaries(options))}


CASES = [
    *(
        Case(
            name,
            st.fixed_dictionaries(
                {"shape": ns.shapes(min_dims=0), "dtype": st.sampled_from(["float32", "float64"]), **STREAM}
            ),
            {"shape": (3, 29), "seed": 2**64 - 5, "offset": 7},
            lambda: [{"shape": (37, 1001), "seed": 1}],
            empty=[{"shape": (0, 3), "seed": 1}],
            bad=[
                *BAD_STREAMS,
                ({"shape": (3, -29)}, ValueError, "negative"),
                ({"shape": 2.5}, TypeError, "shape must be an integer"),
                ({"dtype": np.int32}, TypeError, "float32 or float64, not int32"),
            ],
        )
        for name in ("uniform", "normal")
    ),
    Case(
        "dropout",
        dropout_inputs(),
        {"x": normal(3, 2, 19), "p": 0.3, "seed": 2**63, "offset": 7, "shared_axes": (1,)},
        lambda: [{"x": normal(37, 1001), "p": 0.4, "seed": 1, "shared_axes": axes} for axes in ((), 0, -1)],
        empty=[{"x": normal(0, 3), "p": 0.5, "seed": 1, "shared_axes": axes} for axes in ((), 0)],
        bad=[
            *BAD_STREAMS,
            *(({"p": p}, ValueError, f"p is {p}") for p in (-0.1, 1.5, np.nan)),
            ({"shared_axes": (1, -2)}, ValueError, "repeats an axis"),
            ({"shared_axes": 3}, AxisError, "axis 3"),
        ],
        linear=("x",),
    ),
    Case(
        "gaussian_sample",
        gaussian_inputs(),
        {"mean": normal(3, 29), "log_var": normal(3, 29, seed=1), "seed": 5, "offset": 2**40},
        lambda: [
            {"mean": normal(37, 1001), "log_var": normal(*shape, seed=1), "seed": 1}
            for shape in ((37, 1001), (1001,))
        ],
        empty=[{"mean": normal(0, 3), "log_var": normal(3), "seed": 1}],
        bad=[*BAD_STREAMS, ({"log_var": normal(3)}, ValueError, "do not broadcast")],
        peer=lambda torch, mean, log_var, **stream: (
            mean
            + torch.exp(log_var / 2)
            * torch.tensor(reference.normal(torch.broadcast_shapes(mean.shape, log_var.shape), **stream))
        ),
        linear=("mean",),
    ),
    Case(
        "gumbel_softmax",
        gumbel_inputs(),
        {"logits": normal(3, 19), "seed": 5, "offset": 2**40, "tau": 0.7},
        lambda: [{"logits": normal(37, 1001), "seed": 1, "axis": axis} for axis in (0, 1)],
        empty=[{"logits": normal(*shape), "seed": 1, "hard": True} for shape in ((0, 3), (2, 0))],
        bad=[*BAD_STREAMS, ({"tau": 0.0}, ValueError, "tau is 0"), ({"axis": 2}, AxisError, "axis 2")],
        defeats_differences=lambda arguments: bool(arguments.get("hard")),  # its gradient is the soft one's
    ),
]
