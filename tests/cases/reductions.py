import math

import numpy as np
from hypothesis import strategies as st
from numpy.exceptions import AxisError

from numbaops.testing import strategies as ns

from . import Case, normal, uniform


def axes_of(x, axis):
    return tuple(range(x.ndim)) if axis is None else tuple(int(k) for k in np.ravel(axis))


@st.composite
def over_axes(draw):
    x = draw(ns.arrays(ns.shapes(min_dims=0, max_dims=5, max_size=2**15)))
    return {"x": x, "axis": draw(ns.axes(x.ndim)), "keepdims": draw(st.booleans())}


@st.composite
def with_ddof(draw):
    arguments = draw(over_axes())
    x = arguments["x"]
    length = math.prod(x.shape[k] for k in axes_of(x, arguments["axis"]))
    return {**arguments, "ddof": draw(st.integers(0, min(length - 1, 2)))}


@st.composite
def with_order(draw):
    return {**draw(over_axes()), "ord": draw(st.sampled_from([2, 1, np.inf, 3, 1.5]))}


@st.composite
def with_weights(draw):
    arguments = draw(over_axes())
    x = arguments["x"]
    shape = draw(st.sampled_from([tuple(x.shape[k] for k in axes_of(x, arguments["axis"])), x.shape, None]))
    return {**arguments, "weights": None if shape is None else draw(ns.arrays(shape, low=0.5))}


@st.composite
def to_a_shape(draw):
    x = draw(ns.arrays(ns.shapes(min_dims=0, max_dims=5, max_size=2**15)))
    return {"x": x, "shape": draw(ns.broadcast_pairs(x.shape))[0]}


@st.composite
def along_an_axis(draw):
    x = draw(ns.arrays(ns.shapes(max_size=2**15)))
    return {"x": x, "axis": draw(st.integers(-x.ndim, x.ndim - 1))}


def large():
    """Rows in blocks, short rows, columns in blocks, narrow columns, and axes that are not adjacent."""
    problems = [((3, 25001), 1), ((14001, 5), 1), ((270, 290), 0), ((24001, 3), 0), ((9, 11, 790), (0, 2))]
    return [{"x": normal(*shape), "axis": axis} for shape, axis in problems]


def as_factors(arguments):
    """The same, with factors of either sign so near 1 that their products stay in range."""
    x = arguments["x"]
    return {**arguments, "x": np.asarray(np.sign(x) * np.exp((abs(x) - abs(x).mean()) / np.sqrt(x.size)))}


def large_scans():
    """Rows, columns, and narrow columns."""
    return [{"x": normal(*shape), "axis": 1} for shape in [(37, 301), (3, 21, 201), (301, 5, 2)]]


def by_lines(function):
    """A peer from ``function(torch, lines, **options)``, which reduces the last axis."""

    def peer(torch, x, axis, keepdims, **options):
        axes = sorted(k % x.ndim for k in axes_of(x, axis))
        rest = [k for k in range(x.ndim) if k not in axes]
        y = function(torch, x.permute(rest + axes).reshape([x.shape[k] for k in rest] + [-1]), **options)
        return y.reshape([1 if k in axes else n for k, n in enumerate(x.shape)]) if keepdims else y

    return peer


EXAMPLE = {"x": normal(3, 2, 19), "axis": (2, 0)}
NO_RESULTS = [{"x": normal(0, 3), "axis": 1}, {"x": normal(2, 3, 0), "axis": 1}]
NO_TERMS = [{"x": normal(3, 0), "axis": 1}, {"x": normal(0, 3), "axis": 0}, {"x": normal(0, 3)}]
BAD_AXES = [
    ({"axis": 3}, AxisError, "axis 3"),
    ({"axis": (1, -2)}, ValueError, "repeats"),
    ({"axis": 1.0}, TypeError, "axis must be an integer"),
]


def reduction(name, peer, inputs=None, options=None, empty=NO_TERMS, bad=(), large=large, **fields):
    return Case(
        name,
        over_axes() if inputs is None else inputs,
        {**EXAMPLE, **(options or {})},
        large,
        empty=NO_RESULTS + empty,
        bad=[*BAD_AXES, *bad],
        peer=by_lines(peer),
        **fields,
    )


CASES = [
    reduction("sum", lambda torch, x: x.sum(-1), linear=("x",)),
    reduction("mean", lambda torch, x: x.mean(-1), linear=("x",)),
    reduction("max", lambda torch, x: x.max(-1).values),
    reduction("min", lambda torch, x: x.min(-1).values),
    reduction("logsumexp", lambda torch, x: x.logsumexp(-1)),
    reduction(
        "prod",
        lambda torch, x: x.prod(-1),
        over_axes().map(as_factors),
        {"x": as_factors(EXAMPLE)["x"]},
        large=lambda: [as_factors(arguments) for arguments in large()],
    ),
    reduction("squared_norm", lambda torch, x: x.square().sum(-1)),
    reduction("var", lambda torch, x, ddof: x.var(-1, correction=ddof), with_ddof(), {"ddof": 1}),
    reduction("std", lambda torch, x, ddof: x.std(-1, correction=ddof), with_ddof(), {"ddof": 1}),
    reduction(
        "norm",
        lambda torch, x, ord: torch.linalg.vector_norm(x, ord, -1),
        with_order(),
        empty=[{**arguments, "ord": ord} for arguments in NO_TERMS for ord in (1, 2, np.inf, 3, 0.5)],
        bad=[({"ord": 0}, ValueError, "ord must be")],
    ),
    *(
        reduction(
            name,
            lambda torch, x, name=name: getattr(x, name)(-1),
            empty=[],
            bad=[({"x": normal(3, 2, 0)}, ValueError, "no elements")],
        )
        for name in ("argmax", "argmin")
    ),
    Case(
        "average",
        with_weights(),
        {**EXAMPLE, "weights": uniform(19, 3, low=0.5)},
        lambda: [
            {"x": normal(70, 1001), "axis": 1, "weights": uniform(1001, low=0.5)},
            {"x": normal(270, 290), "axis": 0, "weights": uniform(270, 290, low=0.5)},
        ],
        empty=[{**arguments, "weights": uniform(3, low=0.5)} for arguments in NO_RESULTS],
        bad=[
            *BAD_AXES,
            ({"weights": uniform(3, 19)}, ValueError, r"weights has shape \(3, 19\)"),
            ({"weights": uniform(19)}, ValueError, r"weights has shape \(19,\)"),
            ({"axis": None}, TypeError, "axis must be given"),
        ],
        linear=("x",),
    ),
    Case(
        "sum_to",
        to_a_shape(),
        {"x": normal(3, 2, 19), "shape": (2, 1)},
        lambda: [{"x": normal(9, 11, 790), "shape": (11, 1)}],
        empty=[{"x": normal(0, 3), "shape": shape} for shape in [(3,), (0, 1), ()]],
        bad=[({"shape": shape}, ValueError, "does not broadcast") for shape in [(3, 1), (1, 3, 2, 19)]],
        peer=lambda torch, x, shape: x.sum_to_size(shape),
        linear=("x",),
    ),
    Case(
        "cumsum",
        along_an_axis(),
        {"x": normal(3, 39), "axis": -1},
        lambda: [
            {"x": normal(*shape), "axis": 1}
            for shape in [(37, 1001), (3, 21, 601), (3001, 5, 2), (2, 5001, 3), (9001, 3)]
        ],
        empty=NO_RESULTS + NO_TERMS,
        bad=[({"axis": 2}, AxisError, "axis 2")],
        peer=lambda torch, x, axis: x.cumsum(axis),
        linear=("x",),
    ),
    Case(
        "cumprod",
        along_an_axis().map(as_factors),
        as_factors({"x": normal(3, 39), "axis": -1}),
        lambda: [as_factors(arguments) for arguments in large_scans()],
        empty=NO_RESULTS + NO_TERMS,
        bad=[({"axis": 2}, AxisError, "axis 2")],
        peer=lambda torch, x, axis: x.cumprod(axis),
    ),
    Case(
        "logcumsumexp",
        along_an_axis(),
        {"x": normal(3, 39), "axis": -1},
        large_scans,
        empty=NO_RESULTS + NO_TERMS,
        bad=[({"axis": 2}, AxisError, "axis 2")],
        peer=lambda torch, x, axis: x.logcumsumexp(axis),
    ),
]
