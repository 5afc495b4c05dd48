import numpy as np
from hypothesis import strategies as st
from numpy.exceptions import AxisError

from numbaops.testing import strategies as ns

from . import Case, normal, uniform

EPS = st.sampled_from([1e-5, 1e-2])


@st.composite
def data(draw, shapes):
    """Values around zero, or so far from it that the statistics take a second pass."""
    return draw(ns.arrays(shapes)) + draw(st.sampled_from([0.0, 0.0, 8.0]))


def optional(draw, length, *names):
    return {name: draw(st.none() | ns.arrays(length)) for name in names}


def batches():
    return ns.shapes(min_dims=2).map(lambda shape: (max(shape[0], 2), *shape[1:]))


@st.composite
def batch_inputs(draw):
    x = draw(data(batches()))
    arguments = {"x": x, **optional(draw, x.shape[1], "weight", "bias"), "eps": draw(EPS)}
    if draw(st.booleans()):
        return arguments
    return {**arguments, "mean": draw(ns.arrays(x.shape[1])), "var": draw(ns.arrays(x.shape[1], low=0.1))}


@st.composite
def running_inputs(draw):
    x = draw(data(batches()))
    mean, var = draw(ns.arrays(x.shape[1])), draw(ns.arrays(x.shape[1], low=0.1))
    return {"mean": mean, "var": var, "x": x, "momentum": draw(st.sampled_from([0.0, 0.1, 1.0]))}


@st.composite
def row_inputs(draw, *names):
    x = draw(data(ns.shapes()))
    return {"x": x, **optional(draw, x.shape[-draw(st.integers(1, x.ndim)) :], *names), "eps": draw(EPS)}


@st.composite
def group_inputs(draw):
    x = draw(data(batches()))
    channels = x.shape[1]
    num_groups = draw(st.sampled_from([n for n in (1, 2, 3, 4, channels) if channels % n == 0]))
    return {"x": x, "num_groups": num_groups, **optional(draw, channels, "weight", "bias"), "eps": draw(EPS)}


@st.composite
def unit_inputs(draw):
    x = draw(ns.arrays(ns.shapes(min_side=2)))
    axis, eps = draw(st.integers(-x.ndim, x.ndim - 1)), draw(st.sampled_from([1e-12, 3.0]))
    return {"x": x, "axis": axis, "eps": eps, "ord": draw(st.sampled_from([2, 2, 1, 3, np.inf]))}


@st.composite
def weight_inputs(draw):
    v = draw(ns.arrays(ns.shapes(min_dims=2, min_side=2)))
    axis = draw(st.integers(-v.ndim, v.ndim - 1))
    return {"v": v, "g": draw(ns.arrays(draw(st.sampled_from([v.shape[axis], kept(v, axis)])))), "axis": axis}


def kept(v, axis):
    return tuple(length if other == axis % v.ndim else 1 for other, length in enumerate(v.shape))


def has_lone_direction(arguments):
    """A unit vector of one element is constant: its gradient is only rounding, divided by the norm."""
    if "v" in arguments:
        return arguments["v"].size == np.atleast_1d(arguments["v"]).shape[arguments["axis"]]
    return np.atleast_1d(arguments["x"]).shape[arguments["axis"]] == 1


def affine(*shape, axis=1):
    return {"x": normal(*shape), "weight": normal(shape[axis], seed=1), "bias": normal(shape[axis], seed=2)}


def scaled(*shape):
    return {"x": normal(*shape), "weight": normal(shape[-1], seed=1)}


def running(*shape):
    return {"mean": normal(shape[1]), "var": uniform(shape[1], low=0.5), "x": normal(*shape)}


def row_shape(x, *parameters):
    return next((p.shape for p in parameters if p is not None), x.shape[-1:])


def torch_batch_norm(torch, x, weight, bias, eps, mean=None, var=None):
    return torch.nn.functional.batch_norm(x, mean, var, weight, bias, training=mean is None, eps=eps)


def torch_running_stats(torch, mean, var, x, momentum):
    torch.nn.functional.batch_norm(x, mean, var, training=True, momentum=momentum)
    return None, mean, var


def torch_group_norm(torch, x, num_groups, weight, bias, eps):
    """PyTorch's backward cannot take a bias without a weight."""
    weight = x.new_ones(x.shape[1]) if weight is None else weight
    return torch.nn.functional.group_norm(x, num_groups, weight, bias, eps)


def torch_weight_norm(torch, v, g, axis):
    return v * g.reshape(kept(v, axis)) / torch.norm_except_dim(v, 2, axis % v.ndim)


BAD_WEIGHT = {"weight": normal(7)}, ValueError, r"weight has shape \(7,\)"
BAD_BIAS = {"bias": normal(7)}, ValueError, r"bias has shape \(7,\)"
BAD_EPS = {"eps": -1.0}, ValueError, "eps is -1"
NO_CHANNELS = {"x": normal(4)}, ValueError, r"x must have shape \(N, C, ...\)"


@st.composite
def cosine_inputs(draw):
    shapes = draw(ns.broadcast_pairs(ns.shapes(max_dims=3, max_size=2000)).filter(any))
    a, b = (draw(ns.arrays(shape)) for shape in shapes)
    rank = max(a.ndim, b.ndim)
    return {"a": a, "b": b, "axis": draw(st.integers(-rank, rank - 1))}


CASES = [
    Case(
        "batch_norm",
        batch_inputs(),
        affine(3, 4, 2, 5),
        lambda: [
            affine(9, 80, 7, 7),
            affine(300, 130),
            {**affine(2, 5, 60, 61), **running(2, 5, 60, 61)},
            {**affine(1, 65539), **running(1, 65539)},
        ],
        empty=[affine(0, 3), affine(2, 0, 3), affine(2, 3, 0)],
        bad=[
            BAD_WEIGHT,
            BAD_BIAS,
            BAD_EPS,
            NO_CHANNELS,
            ({"x": normal(1, 4)}, ValueError, "more than one value per channel"),
            ({"mean": normal(4)}, ValueError, "mean and var must be given together"),
            ({"mean": normal(4), "var": uniform(3)}, ValueError, "var has shape"),
        ],
        peer=torch_batch_norm,
        linear=("weight", "bias"),
    ),
    Case(
        "update_running_stats",
        running_inputs(),
        running(3, 4, 2, 5),
        lambda: [running(9, 80, 7, 7), running(300, 130), running(2, 65539)],
        empty=[running(2, 0, 3)],
        bad=[
            NO_CHANNELS,
            ({"x": normal(1, 4)}, ValueError, "more than one value per channel"),
            ({"x": normal(0, 4)}, ValueError, "no values per channel"),
            ({"var": uniform(3)}, ValueError, "var has shape"),
            ({"momentum": 1.5}, ValueError, "momentum is 1.5"),
            ({"saved": "text"}, ValueError, "saved"),
        ],
        peer=torch_running_stats,
        updates=("mean", "var"),
    ),
    Case(
        "layer_norm",
        row_inputs("weight", "bias"),
        affine(3, 19),
        lambda: [affine(150, 301), affine(3000, 5)],
        empty=[affine(0, 3), affine(3, 0)],
        bad=[BAD_WEIGHT, BAD_BIAS, BAD_EPS, ({"x": normal()}, ValueError, "x must have shape")],
        peer=lambda torch, x, weight, bias, eps: torch.layer_norm(
            x, row_shape(x, weight, bias), weight, bias, eps
        ),
        linear=("weight", "bias"),
    ),
    Case(
        "rms_norm",
        row_inputs("weight"),
        scaled(3, 19),
        lambda: [scaled(150, 301)],
        empty=[scaled(0, 3), scaled(3, 0)],
        bad=[BAD_WEIGHT, BAD_EPS],
        peer=lambda torch, x, weight, eps: torch.rms_norm(x, row_shape(x, weight), weight, eps),
        linear=("weight",),
    ),
    Case(
        "group_norm",
        group_inputs(),
        {**affine(3, 4, 2, 5), "num_groups": 2},
        lambda: [{**affine(3, 12, 33, 33), "num_groups": 4}],
        empty=[{**affine(*shape), "num_groups": 1} for shape in [(0, 2, 3), (2, 0, 3), (2, 2, 0)]],
        bad=[
            BAD_WEIGHT,
            BAD_BIAS,
            BAD_EPS,
            NO_CHANNELS,
            ({"num_groups": 3}, ValueError, "num_groups is 3"),
            ({"num_groups": 0}, ValueError, "num_groups is 0"),
        ],
        peer=torch_group_norm,
        linear=("weight", "bias"),
    ),
    Case(
        "normalize",
        unit_inputs(),
        {"x": normal(3, 19), "axis": -1},
        lambda: [
            {"x": normal(150, 301)},
            {"x": normal(2, 19, 1100), "axis": 1},
            {"x": normal(150, 301), "ord": 3},
        ],
        empty=[{"x": normal(0, 3)}, {"x": normal(3, 0)}, {"x": normal(2, 0, 3), "axis": 1}],
        bad=[BAD_EPS, ({"ord": -1}, ValueError, "ord must be positive"), ({"axis": 2}, AxisError, "axis 2")],
        peer=lambda torch, x, axis, eps, ord: torch.nn.functional.normalize(x, ord, axis, eps),
        defeats_differences=has_lone_direction,
    ),
    Case(
        "weight_norm",
        weight_inputs(),
        {"v": normal(4, 3, 7), "g": normal(4), "axis": 0},
        lambda: [
            {"v": normal(70, 60, 9), "g": normal(70)},
            {"v": normal(300, 130), "g": normal(130), "axis": 1},
        ],
        empty=[{"v": normal(0, 3), "g": normal(0)}, {"v": normal(3, 0), "g": normal(3)}],
        bad=[
            ({"g": normal(3)}, ValueError, r"g has shape \(3,\)"),
            ({"g": normal(1, 4, 1)}, ValueError, r"g has shape \(1, 4, 1\)"),
            ({"axis": 3}, AxisError, "axis 3"),
        ],
        peer=torch_weight_norm,
        linear=("g",),
        defeats_differences=has_lone_direction,
    ),
    Case(
        "instance_norm",
        group_inputs().map(lambda arguments: {k: x for k, x in arguments.items() if k != "num_groups"}),
        affine(3, 4, 2, 5),
        lambda: [affine(3, 12, 33, 33)],
        empty=[affine(*shape) for shape in [(0, 2, 3), (2, 0, 3), (2, 2, 0)]],
        bad=[BAD_WEIGHT, BAD_BIAS, BAD_EPS, NO_CHANNELS],
        peer=lambda torch, x, **rest: torch_group_norm(torch, x=x, num_groups=x.shape[1], **rest),
        linear=("weight", "bias"),
    ),
    Case(
        "cosine_similarity",
        cosine_inputs(),
        {"a": normal(3, 19), "b": normal(19)},
        lambda: [{"a": normal(301, 211), "b": normal(301, 211, seed=1), "axis": axis} for axis in (0, 1)],
        empty=[{"a": normal(0, 3), "b": normal(3)}, {"a": normal(2, 0), "b": normal(1)}],
        bad=[
            ({"b": normal(18)}, ValueError, "do not broadcast"),
            ({"axis": 2}, AxisError, "axis 2"),
            BAD_EPS,
        ],
        peer=lambda torch, a, b, axis: torch.nn.functional.cosine_similarity(a, b, axis),
    ),
]
