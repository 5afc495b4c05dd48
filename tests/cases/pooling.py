from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def images(least=(1, 1)):
    """Rows from less than one vector to several."""
    sides = st.integers(least[0], 12), st.integers(least[1], 12) | st.integers(30, 80)
    return ns.arrays(st.tuples(st.integers(1, 2), st.integers(1, 3), *sides))


@st.composite
def windows(draw, **options):
    kernel = draw(st.sampled_from([(2, 2), (3, 3)]) | pairs(1, 5))
    padding = tuple(draw(st.integers(0, side // 2)) for side in kernel)
    return {
        "x": draw(images([max(1, side - 2 * pad) for side, pad in zip(kernel, padding)])),
        "kernel_size": kernel,
        "stride": draw(st.sampled_from([None, (2, 2)]) | pairs(1, 4)),
        "padding": padding,
        "ceil_mode": draw(st.booleans()),
        **{name: draw(strategy) for name, strategy in options.items()},
    }


def in_torch(name):
    return lambda torch, x, **options: getattr(torch.nn.functional, name)(x, **options)


def large_windows():
    return [
        {"x": normal(2, 3, 101, 111), "kernel_size": 3, "stride": 2, "padding": 1},
        {"x": normal(2, 3, 100, 110), "kernel_size": 2},
        {"x": normal(7, 101, 7, 6), "kernel_size": (3, 2), "stride": 2, "padding": 1},  # a plane in each lane
        {"x": normal(1, 2, 40, 190), "kernel_size": (17, 35), "stride": (9, 20)},
        {"x": normal(1, 2, 6, 150), "kernel_size": (2, 40), "stride": 1},
    ]


EXAMPLE = {"x": normal(2, 3, 5, 9), "kernel_size": 3, "stride": 2, "padding": 1}
EMPTY = normal(0, 2, 4, 4), normal(2, 0, 4, 4)
BAD_IMAGES = [
    ({"x": normal(3, 5, 9)}, ValueError, r"x must have shape \(N, C, H, W\)"),
    ({"x": normal(2, 3, 0, 9)}, ValueError, "height and width"),
]
BAD_WINDOWS = [
    *BAD_IMAGES,
    ({"kernel_size": 0}, ValueError, r"kernel_size is \(0, 0\)"),
    ({"kernel_size": (8, 3)}, ValueError, r"kernel_size \(8, 3\) exceeds x of shape \(2, 3, 5, 9\)"),
    ({"stride": (1, 0)}, ValueError, r"stride is \(1, 0\)"),
    ({"padding": -1}, ValueError, r"padding is \(-1, -1\)"),
    ({"padding": 2}, ValueError, "half of kernel_size"),
    ({"kernel_size": 2**20, "padding": 2**19}, ValueError, "too large a window"),
]

CASES = [
    *(
        Case(
            name,
            inputs,
            EXAMPLE,
            large_windows,
            empty=[{"x": x, "kernel_size": 2} for x in EMPTY],
            bad=BAD_WINDOWS,
            peer=in_torch(name),
            linear=linear,
        )
        for name, inputs, linear in [
            ("max_pool2d", windows(), ()),
            ("avg_pool2d", windows(count_include_pad=st.booleans()), ("x",)),
        ]
    ),
    Case(
        "adaptive_avg_pool2d",
        st.fixed_dictionaries({"x": images(), "output_size": st.just((1, 1)) | pairs(1, 20)}),
        {"x": normal(2, 3, 5, 9), "output_size": (2, 4)},
        lambda: [
            {"x": normal(4, 300, 7, 7), "output_size": 1},
            {"x": normal(2, 3, 99, 120), "output_size": 7},
        ],
        empty=[{"x": x, "output_size": size} for x in EMPTY for size in (1, 2)],
        bad=[*BAD_IMAGES, ({"output_size": (2, 0)}, ValueError, r"output_size is \(2, 0\)")],
        peer=in_torch("adaptive_avg_pool2d"),
        linear=("x",),
    ),
]
