import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal

SIDES = st.sampled_from([1, 2, 3, 5, 6, 7, 16, 17, 33, 70])


def in_either_order(draw, shape):
    """An array whose last two axes may be swapped in memory."""
    x = draw(ns.arrays(shape))
    return x.mT.copy().mT if x.ndim > 1 and draw(st.booleans()) else x


@st.composite
def operands(draw):
    m, k, n = draw(SIDES), draw(SIDES), draw(SIDES)
    batches = draw(ns.broadcast_pairs(st.lists(st.integers(1, 3), max_size=3).map(tuple)))
    shapes = [
        (k,) if draw(st.integers(0, 5)) == 0 else (*batch, *sides)
        for batch, sides in zip(batches, [(m, k), (k, n)])
    ]
    return {name: in_either_order(draw, shape) for name, shape in zip("ab", shapes)}


@st.composite
def scaled_products(draw):
    arguments = draw(operands())
    out = draw(ns.arrays(np.shape(arguments["a"] @ arguments["b"])))
    return {
        **arguments,
        "out": out,
        "alpha": draw(st.floats(0.5, 2)),
        "beta": draw(st.sampled_from([0, 1, -0.5])),
    }


@st.composite
def layers(draw):
    inputs, outputs = draw(SIDES), draw(SIDES)
    return {
        "x": draw(ns.arrays((*draw(ns.shapes(0, 2, max_size=40)), inputs))),
        "weight": in_either_order(draw, (outputs, inputs)),
        "bias": draw(st.none() | ns.arrays(outputs)),
    }


@st.composite
def point_sets(draw):
    dimension = draw(SIDES)
    return {name: draw(ns.arrays((draw(SIDES), dimension))) for name in "ab"}


@st.composite
def summands(draw):
    y = draw(ns.arrays(ns.shapes(min_dims=0)))
    return {
        "alpha": draw(st.floats(-2, 2)),
        "x": draw(ns.arrays(draw(ns.broadcast_pairs(y.shape))[0])),
        "y": y,
    }


def large_products():
    return [
        {"a": normal(67, 1100), "b": normal(1100, 301)},  # several passes over the depth
        {"a": normal(530, 200).T, "b": normal(70, 530).T},  # both operands packed from transposes
        {"a": normal(2, 700), "b": normal(301, 700).T},  # dot products
        {"a": normal(301, 700), "b": normal(700)},
        {"a": normal(9001, 7).T, "b": normal(9001, 20)},  # the depth is split
        {"a": normal(3, 1, 40, 32), "b": normal(5, 32, 48)},
        {"a": normal(1001, 3, 4), "b": normal(1001, 4, 5)},  # a product in each lane
        {"a": normal(40_001, 3), "b": normal(3, 4)},  # several rows in a vector
    ]


CASES = [
    Case(
        "matmul",
        operands(),
        {"a": normal(2, 3, 5), "b": normal(5, 4)},
        large_products,
        empty=[
            {"a": normal(*a), "b": normal(*b)}
            for a, b in [((2, 0), (0, 3)), ((0, 2), (2, 3)), ((0, 2, 3), (1, 3, 2))]
        ],
        bad=[
            ({"b": normal(4, 4)}, ValueError, r"\(2, 3, 5\) and \(4, 4\)"),
            ({"b": normal(3, 5, 4)}, ValueError, "do not broadcast"),
            ({"b": 2.0}, ValueError, "at least one axis"),
        ],
        peer=lambda torch, a, b: a @ b,
        linear=("a", "b"),
    ),
    Case(
        "linear",
        layers(),
        {"x": normal(2, 3, 5), "weight": normal(4, 5), "bias": normal(4)},
        lambda: [
            {"x": normal(rows, inputs), "weight": normal(outputs, inputs), "bias": normal(outputs)}
            for rows, inputs, outputs in [(50, 600, 130), (1, 600, 300), (300, 600, 2), (3, 9000, 20)]
        ],
        empty=[
            {"x": normal(rows, inputs), "weight": normal(3, inputs), "bias": normal(3)}
            for rows, inputs in [(0, 2), (2, 0)]
        ],
        bad=[
            ({"weight": normal(4, 6)}, ValueError, "needs a last axis of 6"),
            ({"weight": normal(5)}, ValueError, "weight must have shape"),
            ({"bias": normal(5)}, ValueError, "bias has shape"),
        ],
        peer=lambda torch, x, weight, bias: torch.nn.functional.linear(x, weight, bias),
        linear=("x", "weight", "bias"),
    ),
    Case(
        "squared_distances",
        point_sets(),
        {"a": normal(3, 5), "b": normal(4, 5)},
        lambda: [
            {"a": normal(300, 37), "b": normal(70, 37)},
            {"a": normal(301, 3), "b": normal(150, 3)},
            {"a": normal(100, 150), "b": normal(20, 150)},
        ],
        empty=[{"a": normal(n, d), "b": normal(2, d)} for n, d in [(0, 3), (3, 0)]],
        bad=[
            ({"b": normal(4, 6)}, ValueError, "differ in dimension"),
            ({"a": normal(5)}, ValueError, r"\(N, D\)"),
        ],
        peer=lambda torch, a, b: (a[:, None] - b).square().sum(-1),
    ),
    Case(
        "gemm",
        scaled_products(),
        {"a": normal(3, 5), "b": normal(5, 4), "out": normal(3, 4), "alpha": 2.0, "beta": 0.5},
        lambda: [
            {**x, "out": normal(*(x["a"] @ x["b"]).shape), "alpha": 0.5, "beta": 20.0}
            for x in large_products()
        ],
        empty=[{"a": normal(3, 0), "b": normal(0, 4), "out": normal(3, 4), "beta": 0.5}],
        bad=[
            ({"out": normal(4, 3)}, ValueError, "out has shape"),
            ({"out": np.ones((3, 4), int)}, TypeError, "floats"),
        ],
        updates=("out",),
    ),
    Case(
        "axpy",
        summands(),
        {"alpha": 0.5, "x": normal(3, 5), "y": normal(3, 5, seed=1)},
        lambda: [{"alpha": 0.5, "x": normal(100_003), "y": normal(100_003, seed=1)}],
        empty=[{"alpha": 0.5, "x": normal(0), "y": normal(0)}],
        bad=[
            ({"x": normal(2, 3, 5)}, ValueError, "y has shape"),
            ({"y": [1.0]}, TypeError, "must be an array"),
        ],
        updates=("y",),
    ),
]
