import math

import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal

MAX_SIDES = {1: 300, 2: 20, 3: 7}


@st.composite
def convolutions(draw, spatial_dims):
    geometry = draw(ns.conv_geometry(spatial_dims, max_side=MAX_SIDES[spatial_dims]))
    options = geometry.options
    if set(geometry.stride) == {1} and draw(st.integers(0, 3)) == 3:
        options["padding"] = "same"
    return {
        "x": draw(ns.arrays(geometry.x_shape[draw(st.sampled_from([0, 0, 0, 1])) :])),
        "weight": draw(ns.arrays(geometry.weight_shape)),
        "bias": draw(st.none() | ns.arrays(geometry.weight_shape[0])),
        **options,
    }


@st.composite
def transposed_convolutions(draw, spatial_dims):
    geometry = draw(ns.conv_geometry(spatial_dims, max_side=MAX_SIDES[spatial_dims]))
    arguments = {
        "x": draw(ns.arrays(geometry.output_shape)),
        "weight": draw(ns.arrays(geometry.weight_shape)),
        "bias": draw(st.none() | ns.arrays(geometry.x_shape[1])),
        **geometry.options,
    }
    sizes, spans = (
        np.array(geometry.x_shape[2:]),
        np.subtract(geometry.weight_shape[2:], 1) * geometry.dilation,
    )
    unused = (sizes + 2 * np.array(geometry.padding) - spans - 1) % geometry.stride
    if draw(st.booleans()):
        return {**arguments, "output_padding": tuple(unused.tolist())}
    changes = [draw(st.integers(1 - stride, stride - 1)) for stride in geometry.stride]
    return {**arguments, "output_size": tuple(np.maximum(sizes - unused + changes, 1).tolist())}


def layer(x, weight, transposed=False, **options):
    outputs = weight[1] * options.get("groups", 1) if transposed else weight[0]
    return {"x": normal(*x), "weight": normal(*weight), "bias": normal(outputs), **options}


def torch_transposed(torch, x, weight, bias, output_size=None, output_padding=0, **options):
    """PyTorch cannot go below the default size, so this cuts the result out of a larger one."""
    convolve = getattr(torch.nn.functional, f"conv_transpose{weight.ndim - 2}d")
    if output_size is None:
        return convolve(x, weight, bias, output_padding=output_padding, **options)
    margins = options.pop("padding")
    y = torch.nn.functional.pad(
        convolve(x, weight, None, **options), [n for side in output_size[::-1] for n in (0, side)]
    )
    y = y[..., *map(slice, margins, np.add(margins, output_size))]
    return y if bias is None else y + bias.reshape(-1, *[1] * len(margins))


@st.composite
def patches(draw, folded):
    geometry = draw(ns.conv_geometry(max_side=40))
    options = {name: geometry.options[name] for name in ("stride", "padding", "dilation")}
    options["kernel_size"], (batch, channels, *sides) = geometry.weight_shape[2:], geometry.x_shape
    if not folded:
        return {"x": draw(ns.arrays(geometry.x_shape)), **options}
    shape = batch, channels * math.prod(options["kernel_size"]), math.prod(geometry.output_shape[2:])
    return {"x": draw(ns.arrays(shape)), "output_size": tuple(sides), **options}


@st.composite
def shuffles(draw, enlarges):
    factor, (channels, height, width) = (
        draw(st.integers(1, 3)),
        draw(st.tuples(*map(st.integers, (1, 1, 1), (3, 4, 20)))),
    )
    shape = (channels * factor**2, height, width) if enlarges else (channels, height * factor, width * factor)
    return {"x": draw(ns.arrays(draw(st.sampled_from([(), (2,), (2, 1)])) + shape)), "factor": factor}


def in_torch(name):
    return lambda torch, x, **rest: getattr(torch.nn.functional, name)(x, **rest)


BAD_OPTIONS = [
    ({"groups": 3}, ValueError, r"groups is 3.* x \(2, 4,"),
    ({"groups": 0}, ValueError, "groups is 0"),
    ({"stride": 0}, ValueError, "stride is 0"),
    ({"dilation": -1}, ValueError, "dilation is -1"),
    ({"padding": -1}, ValueError, "padding is -1"),
    ({"stride": 1.5}, TypeError, "stride must be an integer"),
    ({"bias": normal(5)}, ValueError, r"bias has shape \(5,\)"),
    ({"x": normal(4)}, ValueError, "x must have shape"),
]
BAD_SLIDES = [
    *BAD_OPTIONS,
    ({"groups": 1}, ValueError, r"channels of x \(2, 4,.* do not match weight \(6, 2,"),
    ({"dilation": 9}, ValueError, r"window of weight \(6, 2, .* spans 19"),
    ({"padding": "same"}, ValueError, "needs a stride of 1"),
    ({"padding": "full"}, ValueError, "'same', 'valid'"),
]

CASES = [
    Case(
        "conv2d",
        convolutions(2),
        layer((2, 4, 7, 6), (6, 2, 3, 2), stride=(2, 1), padding=1, dilation=(1, 2), groups=2),
        lambda: [
            layer((2, 3, 70, 67), (20, 3, 5, 5), stride=2, padding=2),  # blocks of rows, in parts
            layer((1, 131, 9, 9), (70, 131, 3, 3), stride=2, padding=1),  # deep, with shares of the channels
            layer((1, 701, 16, 17), (271, 701, 1, 1)),  # in passes over the channels, written in place
            layer((131, 470, 2, 3), (33, 470, 3, 3), stride=(1, 2), padding=1),  # unfolded, in two runs
            layer((2, 3, 50, 61), (40, 3, 7, 5), stride=(5, 4), padding=(1, 2), dilation=(1, 2)),  # unfolded
            layer((3, 70, 13, 15), (70, 1, 3, 3), stride=2, padding=1, groups=70),  # a channel in each lane
            layer((3, 35, 13, 15), (70, 1, 3, 3), stride=2, padding=1, groups=35),  # items that share phases
            layer((3, 20, 41, 39), (17, 20, 1, 1)),  # blocks within a row, written in place
            layer((2, 6, 70, 66), (6, 1, 3, 3), padding=1, groups=6),  # depthwise
            layer(
                (2, 9, 20, 35), (9, 3, 3, 3), padding=(30, 2), dilation=(25, 1), groups=3
            ),  # taps far apart
            layer((1, 70, 13, 14), (67, 70, 3, 3), padding=1),  # Winograd, transforming weights as it goes
            layer((3, 17, 41, 38), (16, 17, 3, 3), padding=(0, 2)),  # Winograd, with shared weights
        ],
        empty=[
            layer((0, 2, 4, 4), (3, 2, 3, 3)),
            layer((2, 0, 4, 4), (3, 0, 3, 3)),
            layer((2, 2, 4, 4), (0, 2, 3, 3)),
            layer((2, 2, 0, 4), (3, 2, 1, 3), padding=1),
        ],
        bad=[*BAD_SLIDES, ({"weight": normal(6, 2, 0, 2)}, ValueError, "window is empty")],
        peer=in_torch("conv2d"),
        linear=("x", "weight", "bias"),
    ),
    Case(
        "conv1d",
        convolutions(1),
        layer((2, 4, 11), (6, 2, 3), stride=2, padding=1, dilation=2, groups=2),
        lambda: [
            layer((2, 3, 9001), (13, 3, 5), stride=2, padding=3),
            layer((1, 2, 9001), (2, 1, 4), groups=2),
        ],
        empty=[layer((0, 2, 4), (3, 2, 3))],
        bad=[*BAD_SLIDES, ({"stride": (1, 1)}, ValueError, "stride must be one integer")],
        peer=in_torch("conv1d"),
        linear=("x", "weight", "bias"),
    ),
    Case(
        "conv_transpose2d",
        transposed_convolutions(2),
        layer((2, 4, 3, 5), (4, 3, 3, 2), True, stride=2, padding=(1, 0), output_padding=(1, 0), groups=2),
        lambda: [
            layer((2, 20, 17, 18), (20, 13, 4, 4), True, stride=2, padding=1),
            layer((1, 18, 14, 13), (18, 21, 3, 3), True),  # Winograd
            layer((9, 35, 3, 4), (35, 40, 3, 2), True, stride=(2, 3), output_padding=1),  # unfolded
            layer(
                (1, 802, 15, 14), (802, 7, 1, 2), True, stride=2, groups=2
            ),  # in passes; a phase has no tap
        ],
        empty=[layer((0, 2, 4, 4), (2, 3, 3, 3), True), layer((2, 0, 4, 4), (0, 3, 3, 3), True)],
        bad=[
            *BAD_OPTIONS,
            ({"weight": normal(6, 3, 3, 2)}, ValueError, r"do not match weight \(6, 3, 3, 2\)"),
            ({"output_padding": 2}, ValueError, r"output_padding is \(2, 2\)"),
            ({"output_size": (7, 10)}, ValueError, "7 is not within stride - 1 of the default 5"),
            ({"padding": 4}, ValueError, "leave no pixels"),
        ],
        peer=torch_transposed,
        linear=("x", "weight", "bias"),
    ),
    Case(
        "conv3d",
        convolutions(3),
        layer(
            (2, 4, 5, 4, 3),
            (6, 2, 3, 2, 2),
            stride=(2, 1, 1),
            padding=(1, 0, 1),
            dilation=(1, 2, 1),
            groups=2,
        ),
        lambda: [
            layer((1, 2, 11, 180, 190), (2, 2, 3, 1, 2), padding=1),  # a few slices at a time
            layer((5, 3, 4, 130, 120), (1, 3, 3, 1, 1), padding=(1, 0, 0)),  # a few samples at a time
            layer((1, 6, 5, 9, 10), (16, 6, 3, 3, 3), padding=1),  # Winograd
        ],
        empty=[layer((0, 2, 2, 4, 4), (3, 2, 1, 3, 3)), layer((2, 0, 3, 2, 2), (3, 0, 2, 1, 1))],
        bad=[*BAD_SLIDES, ({"stride": (1, 1)}, ValueError, r"stride must be one integer or \(D, H, W\)")],
        peer=in_torch("conv3d"),
        linear=("x", "weight", "bias"),
    ),
    Case(
        "conv_transpose1d",
        transposed_convolutions(1),
        layer((2, 4, 5), (4, 3, 3), True, stride=2, padding=1, output_padding=1, groups=2),
        lambda: [layer((2, 5, 3001), (5, 13, 4), True, stride=2, padding=1)],
        empty=[layer((0, 2, 4), (2, 3, 3), True)],
        bad=BAD_OPTIONS,
        peer=torch_transposed,
        linear=("x", "weight", "bias"),
    ),
    Case(
        "conv_transpose3d",
        transposed_convolutions(3),
        layer(
            (2, 4, 3, 2, 3), (4, 3, 3, 2, 1), True, stride=2, padding=(1, 0, 0), output_padding=1, groups=2
        ),
        lambda: [layer((1, 2, 11, 180, 190), (2, 2, 3, 1, 1), True, stride=(2, 1, 1), padding=(1, 0, 0))],
        empty=[layer((0, 2, 2, 4, 4), (2, 3, 1, 3, 3), True)],
        bad=BAD_OPTIONS,
        peer=torch_transposed,
        linear=("x", "weight", "bias"),
    ),
    Case(
        "unfold",
        patches(False),
        {"x": normal(2, 3, 5, 7), "kernel_size": (3, 2), "dilation": (1, 2), "padding": 1, "stride": (2, 1)},
        lambda: [{"x": normal(2, 5, 61, 77), "kernel_size": 3, "padding": 1, "stride": k} for k in (1, 2, 3)],
        empty=[{"x": normal(0, 2, 3, 3), "kernel_size": 2}, {"x": normal(2, 0, 3, 3), "kernel_size": 2}],
        bad=[
            ({"kernel_size": 8}, ValueError, r"window of kernel_size \(8, 8\) spans 8"),
            ({"kernel_size": 0}, ValueError, "window is empty"),
            ({"x": normal(4, 5)}, ValueError, "x must have shape"),
        ],
        peer=in_torch("unfold"),
        linear=("x",),
    ),
    Case(
        "fold",
        patches(True),
        {
            "x": normal(2, 12, 15),
            "output_size": (5, 4),
            "kernel_size": (3, 2),
            "padding": 1,
            "stride": (2, 1),
        },
        lambda: [
            {
                "x": normal(2, 45, 31 * 39),
                "output_size": (61, 77),
                "kernel_size": 3,
                "padding": 1,
                "stride": 2,
            }
        ],
        empty=[{"x": normal(0, 4, 4), "output_size": 3, "kernel_size": 2}],
        bad=[
            ({"x": normal(2, 12, 14)}, ValueError, "and 15 columns"),
            ({"x": normal(2, 11, 15)}, ValueError, "whole windows"),
        ],
        peer=in_torch("fold"),
        linear=("x",),
    ),
    *(
        Case(
            name,
            shuffles(name == "pixel_shuffle"),
            {"x": normal(2, 4, 4, 6), "factor": 2},
            lambda: [{"x": normal(3, 36, 30, 54), "factor": factor} for factor in (2, 3)],
            empty=[{"x": normal(0, 4, 2, 2), "factor": 2}],
            bad=[
                ({"factor": 3}, ValueError, "factor 3 needs"),
                ({"factor": 0}, ValueError, "factor is 0"),
                ({"x": normal(4, 4)}, ValueError, "x must have shape"),
            ],
            peer=lambda torch, x, factor, name=name: getattr(torch, name)(x, factor),
            linear=("x",),
        )
        for name in ("pixel_shuffle", "pixel_unshuffle")
    ),
]
