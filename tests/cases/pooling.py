from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal


def sides(rank, low, high):
    return st.tuples(*[st.integers(low, high)] * rank)


def inputs(least):
    """Rows from less than one vector to several, with or without a batch."""
    lengths = [st.integers(n, max(n, 6 if len(least) == 3 else 12)) for n in least]
    shape = st.tuples(st.integers(1, 3), *lengths[:-1], lengths[-1] | st.integers(30, 80))
    return ns.arrays(st.builds(tuple.__add__, st.sampled_from([(1,), (2,), ()]), shape))


@st.composite
def windows(draw, rank, **options):
    kernel = draw(st.sampled_from([(2,) * rank, (3,) * rank]) | sides(rank, 1, 5))
    padding = tuple(draw(st.integers(0, side // 2)) for side in kernel)
    dilation = (1,) * rank if options else draw(st.just((1,) * rank) | sides(rank, 1, 2 if rank > 1 else 3))
    reach = [gap * (side - 1) + 1 for gap, side in zip(dilation, kernel)]
    # PyTorch's means of volumes take no window that is larger than the input.
    least = (
        kernel
        if rank == 3 and options
        else [max(gap, side - 2 * pad) for gap, side, pad in zip(dilation, reach, padding)]
    )
    return {
        "x": draw(inputs(least)),
        "kernel_size": kernel,
        "stride": draw(st.sampled_from([None, (2,) * rank]) | sides(rank, 1, 4)),
        "padding": padding,
        "ceil_mode": draw(st.booleans()),
        **({name: draw(strategy) for name, strategy in options.items()} or {"dilation": dilation}),
    }


def in_torch(name):
    return lambda torch, x, **options: getattr(torch.nn.functional, name)(x, **options)


def large_windows(rank):
    if rank != 2:
        return [{"x": normal(2, 3, *SHAPES[rank][1]), "kernel_size": 3, "stride": 2, "padding": 1}]
    return [
        {"x": normal(2, 3, 101, 111), "kernel_size": 3, "stride": 2, "padding": 1},
        {"x": normal(2, 3, 100, 110), "kernel_size": 2},
        {"x": normal(7, 101, 7, 6), "kernel_size": (3, 2), "stride": 2, "padding": 1},  # a plane in each lane
        {"x": normal(1, 2, 40, 190), "kernel_size": (17, 35), "stride": (9, 20)},
        {"x": normal(1, 2, 6, 150), "kernel_size": (2, 40), "stride": 1},
    ]


def dilated(rank):
    return {"x": normal(2, 3, *SHAPES[rank][1]), "kernel_size": 3, "stride": 2, "padding": 1, "dilation": 3}


def without_elements(rank):
    return [normal(*lead, *[4] * rank) for lead in ((0, 2), (2, 0))]


def bad_inputs(rank):
    return [
        ({"x": normal(*[5] * rank)}, ValueError, r"x must have shape \(N, C, [DHL]"),
        ({"x": normal(2, 3, *[0] * rank)}, ValueError, "must have from 1 to"),
    ]


SHAPES = {1: ((9,), (9001,)), 2: ((5, 9), (99, 120)), 3: ((4, 3, 5), (13, 30, 41))}
"""By rank: small sides and large ones."""
BAD_WINDOWS = [
    ({"kernel_size": 0}, ValueError, r"kernel_size is \(0,"),
    ({"kernel_size": 12}, ValueError, r"kernel_size \(12,.* exceeds x of shape \(2, 3, "),
    ({"stride": 0}, ValueError, r"stride is \(0,"),
    ({"stride": (1, 1, 1, 1)}, ValueError, "stride must be"),
    ({"padding": -1}, ValueError, r"padding is \(-1,"),
    ({"padding": 2}, ValueError, "half of kernel_size"),
]
DIVISOR = {"divisor_override": st.sampled_from([None, 1, -3])}  # PyTorch has none for signals
BAD_OPTION = {
    "max": ({"dilation": 0}, ValueError, r"dilation is \(0,"),
    "avg": ({"divisor_override": 0}, ValueError, "divisor_override must not be 0"),
}
TOO_LARGE = {"kernel_size": 2**20, "padding": 2**19}, ValueError, "too large a window"


def sliding(kind, rank, **options):
    return Case(
        name := f"{kind}_pool{rank}d",
        windows(rank, **options),
        {"x": normal(2, 3, *SHAPES[rank][0]), "kernel_size": 3, "stride": 2, "padding": 1},
        lambda: [*large_windows(rank), *[dilated(rank)] * (kind == "max")],
        empty=[{"x": x, "kernel_size": 2} for x in without_elements(rank)],
        bad=[*bad_inputs(rank), *BAD_WINDOWS, BAD_OPTION[kind], *[TOO_LARGE] * (rank > 1)],
        peer=in_torch(name),
        linear=("x",) * (kind == "avg"),
    )


def adaptive(kind, rank):
    sizes = st.just((1,) * rank) | sides(rank, 1, 8 if rank == 3 else 20)
    return Case(
        name := f"adaptive_{kind}_pool{rank}d",
        st.fixed_dictionaries({"x": inputs((1,) * rank), "output_size": sizes}),
        {"x": normal(2, 3, *SHAPES[rank][0]), "output_size": (3, 2, 4)[-rank:]},
        lambda: [
            {"x": normal(4, 300, *[7] * rank), "output_size": 1},
            {"x": normal(2, 3, *SHAPES[rank][1]), "output_size": 7},
        ],
        empty=[{"x": x, "output_size": size} for x in without_elements(rank) for size in (1, 2)],
        bad=[*bad_inputs(rank), ({"output_size": (0,) * rank}, ValueError, r"output_size is \(0,")],
        peer=in_torch(name),
        linear=("x",) * (kind == "avg"),
    )


CASES = [
    *(sliding("max", rank) for rank in SHAPES),
    *(
        sliding("avg", rank, count_include_pad=st.booleans(), **DIVISOR if rank > 1 else {})
        for rank in SHAPES
    ),
    *(adaptive("avg", rank) for rank in SHAPES),
    adaptive("max", 2),
]
