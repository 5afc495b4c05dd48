from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal, uniform
from .pooling import BAD_IMAGES, EMPTY, images, pairs


@st.composite
def resizings(draw):
    mode, align_corners = draw(st.sampled_from([("bilinear", False), ("bilinear", True), ("nearest", False)]))
    size = draw(st.tuples(st.integers(1, 20), st.integers(1, 70)))
    return {"x": draw(images()), "size": size, "mode": mode, "align_corners": align_corners}


@st.composite
def samplings(draw):
    batch, channels = draw(st.integers(1, 2)), draw(st.sampled_from([1, 3, 9, 17]))
    x = draw(ns.arrays((batch, channels, *draw(pairs(1, 7)))))
    grid = draw(ns.arrays((batch, *draw(pairs(1, 7)), 2), low=-1.5, high=1.5))
    return {"x": x, "grid": grid, "align_corners": draw(st.booleans())}


def sampling(batch, channels, size, grid_size):
    return {"x": normal(batch, channels, *size), "grid": uniform(batch, *grid_size, 2, low=-1.2, high=1.2)}


def torch_resize(torch, x, size, mode, align_corners):
    if mode == "bilinear":
        return torch.nn.functional.interpolate(x, size, mode=mode, align_corners=align_corners)
    # PyTorch's choice of pixel depends on the dtype, and ours is its choice for float32.
    numbers = torch.arange(x[0, 0].numel(), dtype=torch.float32).reshape(1, 1, *x.shape[2:])
    return x.flatten(2)[:, :, torch.nn.functional.interpolate(numbers, size)[0, 0].long()]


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
        ],
        empty=[{"x": x, "size": 3} for x in EMPTY],
        bad=[
            *BAD_IMAGES,
            BAD_SIZE,
            ({"mode": "bicubic"}, ValueError, "mode must be one of"),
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
