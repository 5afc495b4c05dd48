"""Ops that a user makes with `elementwise` keep the same contracts as ours."""

import numpy as np
from hypothesis import strategies as st

import numbaops as nb
from numbaops.testing import strategies as ns

from . import Case, uniform


@nb.elementwise
def mish(x):
    return x * np.tanh(np.logaddexp(x, 0))


@nb.elementwise
def gates(x, sharpness=1.0):
    """Two results, of two inputs that broadcast."""
    opened = 1 / (1 + np.exp(-sharpness * x))
    return opened * x, np.where(x > 0, np.log1p(x * x), 0) / sharpness


def gated(x_shape, sharpness_shape):
    return {"x": uniform(*x_shape, low=-4, high=4), "sharpness": uniform(*sharpness_shape, low=0.5, high=2)}


@st.composite
def broadcasting(draw):
    a, b = draw(ns.broadcast_pairs(ns.shapes(min_dims=0, max_size=5000)))
    return {"x": draw(ns.arrays(a, np.float64, -4, 4)), "sharpness": draw(ns.arrays(b, np.float64, 0.5, 2))}


CASES = [
    Case(
        "mish",
        st.fixed_dictionaries({"x": ns.arrays(ns.shapes(min_dims=0, max_size=5000), low=-5, high=5)}),
        {"x": uniform(3, 7, low=-5, high=5)},
        lambda: [{"x": uniform(100_003, low=-5, high=5)}],
        empty=[{"x": np.zeros((2, 0))}],
        peer=lambda torch, x: torch.nn.functional.mish(x),
        own=mish,
    ),
    Case(
        "gates",
        broadcasting(),
        gated((3, 2, 5), (3, 1, 5)),
        lambda: [gated((70_001,), (70_001,)), gated((4, 9, 2100), (4, 1, 1))],
        empty=[gated((0, 3), (1, 3))],
        bad=[({"sharpness": np.ones(4)}, ValueError, r"x and sharpness .*\(3, 2, 5\) and \(4,\)")],
        own=gates,
    ),
]
