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


@st.composite
def lines(draw, ties):
    x = distinct(draw(ns.shapes(max_size=2**12)), draw(st.integers(0, 99)))
    return {"x": x // 2 if ties else x, "axis": draw(st.integers(-x.ndim, x.ndim - 1))}


def large_lines():
    """Several tiles, one vector, and lines that are transposed first."""
    return [{"x": distinct(shape), "axis": 1} for shape in [(23, 701), (1001, 5), (3, 70, 61)]]


REDUCTIONS = "sum", "mean", "prod", "max", "min"
NO_LINES = [{"x": normal(0, 3)}, {"x": normal(3, 0)}, {"x": normal(3, 0, 2), "axis": 1}]


def terms(shape, reduce, seed=0):
    """Values without near ties, which stay in range if they are multiplied."""
    x = distinct(shape, seed) + seed % 2 / 16
    return np.cos(x) / np.sqrt(x.size + 1) + np.sign(np.sin(7 * x + 1)) if reduce == "prod" else x


@st.composite
def scatters(draw):
    shape, reduce = draw(ns.shapes(max_size=2**9)), draw(st.sampled_from(REDUCTIONS))
    axis, seed = draw(st.integers(-len(shape), len(shape) - 1)), 2 * draw(st.integers(0, 99))
    x_shape, source_shape = ([n + draw(st.sampled_from([0, 0, 0, 2])) for n in shape] for _ in range(2))
    x_shape[axis] = draw(st.integers(1, 7))
    return {
        "x": terms(x_shape, reduce, seed),
        "indices": draw(ns.arrays(shape, np.int64, 0, x_shape[axis])),
        "source": terms(source_shape, reduce, seed + 1),
        "axis": axis,
        "reduce": reduce,
        "include_self": draw(st.booleans()),
    }


def scatter(x_shape, shape, axis, reduce="sum", include_self=True):
    return {
        "x": terms(x_shape, reduce),
        "indices": integers(*shape, high=max(x_shape[axis], 1)),
        "source": terms(shape, reduce, 1),
        "axis": axis,
        "reduce": reduce,
        "include_self": include_self,
    }


def torch_scatter(torch, x, indices, source, axis, reduce, include_self):
    """PyTorch has no gradient for a `source` that is larger than `indices`."""
    source = source[tuple(map(slice, indices.shape))]
    name = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    return x.scatter_reduce(axis, indices, source, name, include_self=include_self)


@st.composite
def in_segments(draw, reductions):
    shape, count = draw(ns.shapes(max_dims=3, max_size=2**11)), draw(st.integers(1, 9))
    arguments = {"segment_ids": draw(ns.arrays(shape[:1], np.int64, 0, count)), "num_segments": count}
    if not reductions:
        return {"x": draw(ns.arrays(shape)), **arguments}
    reduce = draw(st.sampled_from(reductions))
    return {"x": terms(shape, reduce, draw(st.integers(0, 99))), **arguments, "reduce": reduce}


def segments(shape, count, reduce=None):
    arguments = {"segment_ids": integers(shape[0], high=max(count, 1)), "num_segments": count}
    return (
        {"x": terms(shape, reduce), **arguments, "reduce": reduce}
        if reduce
        else {"x": normal(*shape), **arguments}
    )


def torch_segments(torch, x, segment_ids, num_segments, reduce):
    """It starts from a value that is not among the data, since PyTorch counts that as a tie."""
    indices = segment_ids.reshape(-1, *[1] * (x.ndim - 1)).expand(x.shape)
    y = torch_scatter(torch, x.new_full((num_segments, *x.shape[1:]), 1e9), indices, x, 0, reduce, False)
    return torch.where(y == 1e9, 0.0, y)


def torch_segment_softmax(torch, x, segment_ids, num_segments):
    return x.exp() / torch_segments(torch, x.exp(), segment_ids, num_segments, "sum")[segment_ids]


NO_SEGMENTS = [((0, 5), 3), ((0,), 3), ((0, 5), 0), ((4, 0), 2)]
BAD_SEGMENTS = [
    ({"segment_ids": np.full(11, 5)}, IndexError, "segment_ids holds 5"),
    ({"segment_ids": np.full(11, -1)}, IndexError, "segment_ids holds -1"),
    ({"segment_ids": integers(10, high=5)}, ValueError, r"segment_ids has shape \(10,\)"),
    ({"num_segments": -1}, ValueError, "num_segments is -1"),
]

CASES = [
    Case(
        "sort",
        lines(ties=False),
        {"x": distinct((3, 37)), "axis": -1},
        large_lines,
        empty=NO_LINES,
        bad=[({"axis": 2}, AxisError, "axis 2")],
        peer=lambda torch, x, axis: x.sort(axis).values,
    ),
    Case(
        "argsort",
        lines(ties=True),
        {"x": normal(3, 37), "axis": -1},
        large_lines,
        empty=NO_LINES,
        bad=[({"axis": 2}, AxisError, "axis 2")],
        peer=lambda torch, x, axis: x.argsort(dim=axis, stable=True),
    ),
    Case(
        "scatter_reduce",
        scatters(),
        scatter((3, 5), (3, 7), 1, "mean"),
        lambda: [scatter((101, 40), (101, 90), 1), scatter((40, 101), (90, 101), 0, "max", False)],
        empty=[scatter((2, 3), (2, 0), 1, "mean", False), scatter((0, 3), (0, 2), 1), scatter((0,), (0,), 0)],
        bad=[
            ({"indices": np.full((3, 7), 5)}, IndexError, "indices holds 5"),
            ({"indices": np.full((3, 7), -1)}, IndexError, "indices holds -1"),
            ({"indices": integers(3, 8, high=5)}, ValueError, "exceeds that of source"),
            ({"x": normal(2, 5)}, ValueError, "exceeds that of x"),
            ({"indices": integers(7, high=5)}, ValueError, "the rank of x"),
            ({"source": normal(21)}, ValueError, "the rank of x"),
            ({"axis": 2}, AxisError, "axis 2"),
            ({"reduce": "amax"}, ValueError, "reduce must be one of"),
        ],
        peer=torch_scatter,
    ),
    Case(
        "segment_reduce",
        in_segments(REDUCTIONS),
        segments((11, 19), 5, "mean"),
        lambda: [
            segments((901, 37), 400, "sum"),
            segments((4001, 20), 7, "max"),
            segments((20001,), 90, "sum"),
        ],
        empty=[segments(*sizes, "mean") for sizes in NO_SEGMENTS],
        bad=[*BAD_SEGMENTS, ({"reduce": "amax"}, ValueError, "reduce must be one of")],
        peer=torch_segments,
    ),
    Case(
        "segment_softmax",
        in_segments(()),
        segments((11, 19), 5),
        lambda: [segments((901, 37), 400), segments((9001, 8), 7), segments((20001,), 90)],
        empty=[segments(*sizes) for sizes in NO_SEGMENTS],
        bad=BAD_SEGMENTS,
        peer=torch_segment_softmax,
    ),
    Case(
        "take_along_axis",
        picks(),
        {"x": normal(3, 19), "indices": integers(3, 5, low=-19, high=19), "axis": 1},
        lambda: [
            {"x": normal(37, 301), "indices": integers(37, 250, low=-301, high=301), "axis": 1},
            {"x": normal(37, 301), "indices": integers(70001, high=37 * 301), "axis": None},
        ],
        empty=[
            {"x": normal(0, 3), "indices": integers(0, 2, high=3), "axis": 1},
            {"x": normal(2, 3), "indices": integers(2, 0, high=3), "axis": 1},
        ],
        bad=[
            ({"indices": np.full((3, 5), 19)}, IndexError, "indices holds 19"),
            ({"indices": np.full((3, 5), -20)}, IndexError, "indices holds -20"),
            ({"indices": integers(2, 5, high=3)}, ValueError, "do not broadcast"),
            ({"indices": integers(5, high=3)}, ValueError, "the rank of x"),
            ({"axis": None}, ValueError, "indices for axis=None must have shape"),
            ({"axis": 2}, AxisError, "axis 2"),
        ],
        peer=lambda torch, x, indices, axis: torch.take_along_dim(x, indices % x.shape[axis], axis),
        linear=("x",),
    ),
    Case(
        "topk",
        rankings(),
        {"x": normal(3, 37), "k": 4, "axis": -1},
        lambda: [
            {"x": normal(131, 501), "k": 5},
            {"x": normal(30011, 3), "k": 1},
            {"x": normal(2, 101, 3), "k": 70, "axis": 1},
        ],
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
