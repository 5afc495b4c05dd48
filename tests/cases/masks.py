import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from ..scenes import bad_boxes, scattered, vision
from . import Case, uniform

SIDES = st.tuples(st.integers(1, 12), st.sampled_from([1, 5, 16, 33, 70]))
CELLS = st.tuples(st.integers(1, 6), st.integers(1, 6))
BOXES = scattered(3, 12, 8) - 1


def speckled(*shape, density=0.4):
    return uniform(*shape) < density


@st.composite
def masks(draw, sides):
    density = draw(st.sampled_from([0.005, 0.05, 0.5]))
    return draw(ns.arrays((draw(st.integers(1, 4)), *sides), low=0, high=1)) < density


def around(count, sides):
    """Boxes that may reach over the edges of an image."""
    return ns.boxes(count, (sides[0] + 6, sides[1] + 6), degenerate=True).map(lambda boxes: boxes - 3)


@st.composite
def crops(draw):
    stack = draw(masks(draw(SIDES)))
    matches = draw(st.none() | ns.arrays(5, np.int64, 0, len(stack)))
    boxes = draw(around(len(stack if matches is None else matches), stack.shape[1:]))
    return {"masks": stack, "boxes": boxes, "mask_size": draw(CELLS), "matches": matches}


@st.composite
def pastes(draw):
    count, size = draw(st.integers(1, 4)), draw(SIDES)
    probs, boxes = draw(ns.arrays((count, *draw(CELLS)), low=0, high=1)), draw(around(count, size))
    return {"probs": probs, "boxes": boxes, "size": size, "threshold": draw(st.sampled_from([0.5, 0.3, 0.0]))}


def torchvision_boxes(torch, masks):
    boxes = vision().masks_to_boxes(masks)
    return (boxes + torch.tensor([0, 0, 1, 1])) * masks.flatten(1).any(1)[:, None]


def torchvision_crops(torch, masks, boxes, mask_size, matches):
    rois = torch.column_stack([torch.arange(len(boxes)) if matches is None else matches, boxes])
    return vision().roi_align(masks[:, None].double(), rois, mask_size, 1.0, 1, True)[:, 0]


CASES = [
    Case(
        "masks_to_boxes",
        st.fixed_dictionaries({"masks": SIDES.flatmap(masks)}),
        {"masks": speckled(3, 7, 19, density=0.03)},
        lambda: [{"masks": speckled(9, 101, 531, density=0.0001)}],
        empty=[{"masks": speckled(*shape)} for shape in [(0, 3, 3), (2, 0, 3), (2, 3, 0)]],
        bad=[({"masks": speckled(7, 19)}, ValueError, "masks must have shape")],
        peer=torchvision_boxes,
    ),
    Case(
        "mask_iou",
        SIDES.flatmap(lambda sides: st.fixed_dictionaries({"a": masks(sides), "b": masks(sides)})),
        {"a": speckled(3, 7, 19), "b": speckled(2, 7, 19)},
        lambda: [{"a": speckled(9, 101, 131), "b": speckled(7, 101, 131)}],
        empty=[
            {"a": speckled(0, 3, 3), "b": speckled(2, 3, 3)},
            {"a": speckled(1, 0, 3), "b": speckled(2, 0, 3)},
        ],
        bad=[({"b": speckled(2, 19, 7)}, ValueError, "b has shape")],
    ),
    Case(
        "crop_masks",
        crops(),
        {"masks": speckled(2, 9, 11), "boxes": BOXES, "mask_size": (3, 4), "matches": np.array([1, 0, 1])},
        lambda: [
            {"masks": speckled(9, 20, 2000), "boxes": scattered(9, 20, 9) * [99, 1, 99, 1], "mask_size": 14}
        ],
        empty=[
            {"masks": speckled(0, 3, 3), "boxes": BOXES[:0], "mask_size": 2},
            {"masks": speckled(3, 0, 3), "boxes": BOXES, "mask_size": 2},
        ],
        bad=[
            *bad_boxes("boxes", BOXES),
            ({"matches": np.array([0, 2, 1])}, IndexError, "matches holds 2"),
            ({"matches": None}, ValueError, "boxes has shape"),
        ],
        peer=torchvision_crops,
    ),
    Case(
        "paste_masks",
        pastes(),
        {"probs": uniform(3, 4, 4), "boxes": BOXES, "size": (9, 11), "threshold": 0.4},
        lambda: [{"probs": uniform(5, 7, 7), "boxes": scattered(5), "size": (50, 67)}],
        empty=[{"probs": uniform(0, 4, 4), "boxes": BOXES[:0], "size": 5}],
        bad=[*bad_boxes("boxes", BOXES), ({"probs": uniform(3, 0, 4)}, ValueError, "empty")],
    ),
]
