import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from ..scenes import bad_boxes, scattered, vision
from . import Case, normal

MODES = st.sampled_from(["avg", "max"])
SCALES = st.sampled_from([1.0, 0.6, 0.25])
SAMPLING = {"sampling_ratio": st.integers(-1, 3), "aligned": st.booleans(), "mode": MODES}


def regions(count, images, extent):
    """RoIs, some of which reach over the map's edges."""
    return np.column_stack([np.arange(count) % images, scattered(count, extent + 6, extent) - 3])


@st.composite
def pooling(draw, sensitive, options):
    groups = draw(st.integers(1, 3)) if sensitive else 1
    images, channels = draw(st.integers(1, 2)), draw(st.sampled_from([1, 3, 17])) * groups**2
    height, width, scale = draw(st.integers(1, 9)), draw(st.integers(1, 9)), draw(SCALES)
    boxes = draw(ns.boxes(st.integers(1, 5), (height + 6, width + 6), min_side=0.01, degenerate=True))
    batch = draw(ns.arrays(len(boxes), np.int64, 0, images))
    return {
        "x": draw(ns.arrays((images, channels, height, width))),
        "rois": np.column_stack([batch, (boxes - 3) / scale]),
        "output_size": draw(st.tuples(st.integers(1, 5), st.integers(1, 5))),
        "spatial_scale": scale,
        **({"group_size": groups} if sensitive else {}),
        **draw(st.fixed_dictionaries(options)),
    }


def roi_case(name, options, paths):
    """`paths` holds the options of each kernel; the first serves the example."""
    sensitive = name.startswith("ps_")
    rois, positions = regions(3, 2, 7), 4 if sensitive else 1
    common = {"output_size": (2, 2), "spatial_scale": 0.9, **({"group_size": 2} if sensitive else {})}
    example = {"x": normal(2, 3 * positions, 6, 7), "rois": rois, **common, **paths[0]}
    large = {
        "x": normal(2, 19 * positions, 30, 37),
        "rois": regions(5, 2, 24),
        **common,
        "output_size": (4, 5),
    }
    many = {**large, "x": normal(2, positions, 9, 11), "rois": regions(33, 2, 9)}  # threads share the RoIs
    return Case(
        name,
        pooling(sensitive, options),
        example,
        lambda: [{**large, **path} for path in paths] + [{**many, **paths[0]}],
        empty=[
            {**example, "rois": rois[:0]},
            {**example, "x": normal(2, 0, 6, 7)},
            {**example, "x": normal(2, positions, 0, 7)},
        ],
        bad=[
            *bad_boxes("rois", rois),
            *(({"rois": np.array([[n, 0, 0, 3, 3.0]] * 3)}, IndexError, f"index {n}") for n in (2, -1, 0.5)),
            ({"x": normal(4, 6, 7)}, ValueError, "x must have shape"),
            ({"output_size": 0}, ValueError, "output_size"),
            ({"spatial_scale": np.nan}, ValueError, "spatial_scale"),
            *[({"group_size": 3}, ValueError, "12 channels")] * sensitive,
            *[({"group_size": None, "output_size": (2, 3)}, ValueError, "not square")] * sensitive,
        ],
        peer=(lambda torch, x, rois, **rest: vision().roi_pool(x, rois, **rest))
        if name == "roi_pool"
        else None,
    )


SAMPLED = [{"sampling_ratio": 2, "mode": "max"}, {"sampling_ratio": -1, "aligned": True, "mode": "avg"}]

# torchvision has only some of the other ops' options: families/test_roi.py compares those.
CASES = [
    roi_case("roi_pool", {}, [{}]),
    roi_case("roi_align", SAMPLING, SAMPLED),
    roi_case("ps_roi_pool", {"mode": MODES}, [{"mode": "avg"}, {"mode": "max"}]),
    roi_case("ps_roi_align", SAMPLING, SAMPLED[::-1]),
]
