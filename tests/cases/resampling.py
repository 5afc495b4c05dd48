from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal, uniform

EMPTY = normal(0, 2, 4, 4), normal(2, 0, 4, 4)
RANKS = {
    "bilinear": 2,
    "bicubic": 2,
    "linear": 1,
    "trilinear": 3,
    "nearest": 0,
    "nearest-exact": 0,
    "area": 0,
}
SAMPLINGS = [("bilinear", "zeros"), ("bicubic", "reflection"), ("nearest", "border")]
"""Each pair has kernels of its own. The others are in the family's tests."""
BAD_IMAGES = [
    ({"x": normal(3, 5, 9)}, ValueError, r"x must have shape \(N, C, H, W\)"),
    ({"x": normal(2, 3, 0, 9)}, ValueError, "height and width"),
]


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def images():
    """Rows from less than one vector to several."""
    sides = st.integers(1, 12), st.integers(1, 12) | st.integers(30, 80)
    return ns.arrays(st.tuples(st.integers(1, 2), st.integers(1, 3), *sides))


@st.composite
def resizings(draw):
    mode = draw(st.sampled_from(list(RANKS)))
    rank = RANKS[mode] or draw(st.integers(1, 3))
    x = draw(
        images()
        if rank == 2
        else ns.arrays(st.tuples(*[st.integers(1, 6 if rank == 3 else 20)] * (rank + 2)))
    )
    options = {
        "size": draw(st.tuples(*[st.integers(1, 9 if rank == 3 else 20)] * (rank - 1), st.integers(1, 70)))
    }
    if draw(st.booleans()):
        options = {
            "scale_factor": tuple(draw(st.sampled_from([2.0, 2.3] + [0.4] * (n > 2))) for n in x.shape[2:])
        }
    if RANKS[mode]:
        options |= {"align_corners": draw(st.booleans()), "antialias": rank == 2 and draw(st.booleans())}
    return {"x": x, "mode": mode, **options}


@st.composite
def samplings(draw):
    batch, channels = draw(st.integers(1, 2)), draw(st.sampled_from([1, 3, 9, 17]))
    x = draw(ns.arrays((batch, channels, *draw(pairs(1, 7)))))
    grid = draw(ns.arrays((batch, *draw(pairs(1, 7)), 2), low=-1.5, high=1.5))
    mode, padding_mode = draw(st.sampled_from(SAMPLINGS))
    return {
        "x": x,
        "grid": grid,
        "align_corners": draw(st.booleans()),
        "mode": mode,
        "padding_mode": padding_mode,
    }


def sampling(batch, channels, size, grid_size):
    return {"x": normal(batch, channels, *size), "grid": uniform(batch, *grid_size, 2, low=-1.2, high=1.2)}


def torch_resize(torch, x, mode, align_corners=None, **options):
    """PyTorch's choice of the nearest pixel depends on the dtype, and ours is that of float32."""
    if "nearest" not in mode:
        return torch.nn.functional.interpolate(x, mode=mode, align_corners=align_corners, **options)
    places = torch.arange(x.numel(), dtype=torch.float32).reshape(x.shape)
    return x.ravel()[torch.nn.functional.interpolate(places, mode=mode, **options).long()]


def torch_affine_grid(torch, theta, size, align_corners):
    return torch.affine_grid_generator(theta, (len(theta), 1, *size), align_corners)


BAD_SIZE = {"size": (0, 3)}, ValueError, r"size is \(0, 3\)"

CASES = [
    Case(
        "resize",
        resizings(),
        {"x": normal(2, 3, 5, 9), "size": (7, 6), "mode": "bilinear"},
        lambda: [
            {"x": normal(2, 3, 45, 56), "size": (90, 112)},
            {"x": normal(2, 3, 100, 200), "size": (31, 37), "align_corners": True},
            {"x": normal(7, 43, 5, 12), "size": (11, 7)},  # a plane in each lane
            {"x": normal(2, 3, 2, 3), "size": (90, 130), "mode": "nearest"},
            {"x": normal(2, 3, 120, 400), "size": (50, 31), "mode": "bicubic", "antialias": True},
            {"x": normal(2, 3, 7, 20, 21), "scale_factor": 1.7, "mode": "trilinear"},
        ],
        empty=[{"x": x, "size": 3} for x in EMPTY],
        bad=[
            *BAD_IMAGES,
            BAD_SIZE,
            ({"mode": "lanczos"}, ValueError, "mode must be one of"),
            ({"mode": "trilinear"}, ValueError, r"\(N, C, D, H, W\) for mode 'trilinear'"),
            ({"scale_factor": 2.0}, ValueError, "either size or scale_factor"),
            ({"size": None, "scale_factor": -1.0}, ValueError, "scale_factor is"),
            ({"mode": "area", "antialias": True}, ValueError, "antialias is True"),
            ({"mode": "nearest", "align_corners": True}, ValueError, "align_corners"),
        ],
        peer=torch_resize,
        linear=("x",),
    ),
    Case(
        "affine_grid",
        st.fixed_dictionaries(
            {
                "theta": ns.arrays(st.tuples(st.integers(1, 3), st.just(2), st.just(3))),
                "size": pairs(1, 20),
                "align_corners": st.booleans(),
            }
        ),
        {"theta": normal(2, 2, 3), "size": (5, 9)},
        lambda: [{"theta": normal(3, 2, 3), "size": (70, 91)}],
        empty=[{"theta": normal(0, 2, 3), "size": 3}],
        bad=[BAD_SIZE, ({"theta": normal(2, 3, 2)}, ValueError, r"theta must have shape \(N, 2, 3\)")],
        peer=torch_affine_grid,
        linear=("theta",),
    ),
    Case(
        "grid_sample",
        samplings(),
        sampling(2, 3, (5, 9), (4, 5)),
        lambda: [sampling(2, 20, (13, 16), (15, 17)), sampling(2, 2, (5, 300), (25, 27))],
        empty=[
            sampling(0, 2, (3, 3), (2, 2)),
            sampling(2, 0, (3, 3), (2, 2)),
            sampling(2, 2, (3, 3), (0, 2)),
        ],
        bad=[
            *BAD_IMAGES,
            ({"grid": normal(3, 4, 5, 2)}, ValueError, r"grid has shape \(3, 4, 5, 2\)"),
            ({"grid": normal(2, 4, 5, 3)}, ValueError, r"grid has shape \(2, 4, 5, 3\)"),
        ],
        peer=lambda torch, x, grid, **options: torch.nn.functional.grid_sample(x, grid, **options),
        linear=("x",),
    ),
]
