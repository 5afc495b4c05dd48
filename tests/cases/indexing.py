import math

import numpy as np
from hypothesis import strategies as st
from numpy.exceptions import AxisError

from numbaops.testing import strategies as ns

from . import Case, integers, normal


@st.composite
def picks(draw):
    full = draw(ns.shapes(max_size=2**12))
    axis = draw(st.integers(-len(full), len(full) - 1))
    x_shape, index_shape = list(full), list(full)
    for other in range(len(full)):
        draw(st.sampled_from([[*full], [*full], x_shape, index_shape]))[other] = 1
    x_shape[axis], index_shape[axis] = full[axis], draw(st.integers(1, 7))
    indices = draw(ns.arrays(tuple(index_shape), np.int64, -full[axis], full[axis]))
    return {"x": draw(ns.arrays(tuple(x_shape))), "indices": indices, "axis": axis}


def distinct(shape, seed=0):
    """Values without ties, which PyTorch breaks in no fixed way."""
    return np.random.default_rng(seed).permutation(math.prod(shape)).reshape(shape) / 8 - 5


@st.composite
def rankings(draw):
    x = distinct(draw(ns.shapes(max_size=2**12)), draw(st.integers(0, 99)))
    axis = draw(st.integers(-x.ndim, x.ndim - 1))
    return {"x": x, "k": draw(st.integers(1, x.shape[axis])), "axis": axis}


@st.composite
def labels(draw):
    classes = draw(st.integers(1, 40))
    indices = draw(ns.arrays(ns.shapes(min_dims=0, max_size=500), np.int64, 0, classes))
    return {"indices": indices, "num_classes": classes}


CASES = [
    Case(
        "take_along_axis",
        picks(),
        {"x": normal(3, 19), "indices": integers(3, 5, low=-19, high=19), "axis": 1},
        lambda: [{"x": normal(37, 301), "indices": integers(37, 250, high=301), "axis": 1}],
        empty=[
            {"x": normal(0, 3), "indices": integers(0, 2, high=3), "axis": 1},
            {"x": normal(2, 3), "indices": integers(2, 0, high=3), "axis": 1},
        ],
        bad=[
            ({"indices": np.full((3, 5), 19)}, IndexError, "indices holds 19"),
            ({"indices": np.full((3, 5), -20)}, IndexError, "indices holds -20"),
            ({"indices": integers(2, 5, high=3)}, ValueError, "do not broadcast"),
            ({"indices": integers(5, high=3)}, ValueError, "the rank of x"),
            ({"axis": 2}, AxisError, "axis 2"),
        ],
        peer=lambda torch, x, indices, axis: torch.take_along_dim(x, indices % x.shape[axis], axis),
        linear=("x",),
    ),
    Case(
        "topk",
        rankings(),
        {"x": normal(3, 37), "k": 4, "axis": -1},
        lambda: [{"x": normal(131, 501), "k": 5}, {"x": normal(2, 101, 3), "k": 70, "axis": 1}],
        empty=[{"x": normal(0, 3), "k": 2}, {"x": normal(3, 0), "k": 0}, {"x": normal(3, 2), "k": 0}],
        bad=[({"k": 38}, ValueError, "k is 38"), ({"k": -1}, ValueError, "k is -1")],
        peer=lambda torch, x, k, axis: tuple(torch.topk(x, k, axis)),
    ),
    Case(
        "one_hot",
        labels(),
        {"indices": integers(4, 3, high=19), "num_classes": 19},
        lambda: [{"indices": integers(701, high=101), "num_classes": 101}],
        empty=[{"indices": integers(0, high=1), "num_classes": classes} for classes in (0, 3)],
        bad=[
            ({"indices": np.full((4, 3), 19)}, IndexError, "indices holds 19"),
            ({"num_classes": -1}, ValueError, "num_classes is -1"),
            ({"dtype": complex}, TypeError, "dtype is complex128"),
        ],
        peer=lambda torch, indices, num_classes: torch.nn.functional.one_hot(indices, num_classes).float(),
    ),
]
