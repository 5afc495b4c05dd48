import numpy as np
import pytest
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from ..scenes import bad_boxes, scattered, vision
from . import Case, normal

SIZES = st.tuples(st.integers(0, 70), st.integers(0, 70))
POSITIVE = st.lists(st.floats(0.25, 32), min_size=1, max_size=4).map(tuple)
ANCHORS, BOXES, NO_BOXES = scattered(6, 40), scattered(6, 40, seed=1), np.zeros((0, 4))
NEGATIVE_SIZE = {"size": (-1, 5)}, ValueError, "size is"


@st.composite
def pairs(draw):
    anchors = draw(ns.boxes())
    return {"anchors": anchors, "boxes": draw(ns.boxes(len(anchors)))}


@st.composite
def moves(draw):
    anchors, classes = draw(ns.boxes(degenerate=True)), draw(st.sampled_from([(), (1,), (3,)]))
    return {"anchors": anchors, "deltas": draw(ns.arrays((len(anchors), *classes, 4), low=-1, high=1))}


def in_an_image():
    return st.fixed_dictionaries({"boxes": ns.boxes(degenerate=True).map(lambda b: b - 5), "size": SIZES})


def coder():
    vision()
    from torchvision.models.detection._utils import BoxCoder

    return BoxCoder((1.0, 1.0, 1.0, 1.0))


def torchvision_decode(torch, anchors, deltas):
    per_anchor = anchors.repeat_interleave(deltas.shape[1] if deltas.ndim == 3 else 1, 0)
    return coder().decode_single(deltas.reshape(-1, 4), per_anchor).reshape(deltas.shape)


@st.composite
def matched(draw):
    count, seed = draw(st.integers(1, 40)), draw(st.integers(0, 99))
    reduction = draw(st.sampled_from(["none", "mean", "sum"]))
    return {
        "a": scattered(count, 40, seed=seed),
        "b": scattered(count, 40, seed=seed + 1),
        "reduction": reduction,
    }


CASES = [
    Case(
        "box_iou",
        st.fixed_dictionaries({"a": ns.boxes(degenerate=True), "b": ns.boxes()}),
        {"a": ANCHORS, "b": scattered(19, 40)},
        lambda: [{"a": scattered(41), "b": scattered(1045)}],
        empty=[{"a": NO_BOXES, "b": BOXES}, {"a": BOXES, "b": NO_BOXES}],
        bad=[*bad_boxes("a", ANCHORS), *bad_boxes("b", BOXES)],
        peer=lambda torch, a, b: vision().box_iou(a, b),
    ),
    Case(
        "box_encode",
        pairs(),
        {"anchors": ANCHORS, "boxes": BOXES},
        lambda: [{"anchors": scattered(2001), "boxes": scattered(2001, seed=1)}],
        empty=[{"anchors": NO_BOXES, "boxes": NO_BOXES}],
        bad=[*bad_boxes("anchors", ANCHORS), *bad_boxes("boxes", BOXES)],
        peer=lambda torch, anchors, boxes: coder().encode_single(boxes, anchors),
    ),
    Case(
        "box_decode",
        moves(),
        {"anchors": ANCHORS, "deltas": normal(6, 3, 4)},
        lambda: [{"anchors": scattered(701), "deltas": normal(701, 3, 4)}],
        empty=[{"anchors": NO_BOXES, "deltas": NO_BOXES}, {"anchors": ANCHORS, "deltas": normal(6, 0, 4)}],
        bad=[*bad_boxes("anchors", ANCHORS), ({"deltas": normal(5, 4)}, ValueError, "6 anchors")],
        peer=torchvision_decode,
    ),
    Case(
        "clip_boxes",
        in_an_image(),
        {"boxes": BOXES - 5, "size": (20, 15)},
        lambda: [{"boxes": scattered(6003).reshape(-1, 3, 4) - 5, "size": (30, 40)}],
        empty=[{"boxes": NO_BOXES, "size": 9}],
        bad=[bad_boxes("boxes", BOXES)[0], NEGATIVE_SIZE],
        peer=lambda torch, boxes, size: vision().clip_boxes_to_image(boxes, size),
    ),
    Case(
        "boxes_inside",
        in_an_image(),
        {"boxes": BOXES, "size": (30, 25)},
        lambda: [{"boxes": scattered(6003) - 5, "size": (30, 40)}],
        empty=[{"boxes": NO_BOXES, "size": 9}],
        bad=[*bad_boxes("boxes", BOXES), NEGATIVE_SIZE],
    ),
    Case(
        "base_anchors",
        st.fixed_dictionaries({"base_size": st.floats(1, 64), "ratios": POSITIVE, "scales": POSITIVE}),
        {"base_size": 8, "ratios": (0.5, 2.0), "scales": (1.0, 2.0, 4.0)},
        lambda: [{"ratios": tuple(np.linspace(0.5, 2, 40)), "scales": tuple(np.linspace(1, 9, 40))}],
        empty=[{"ratios": ()}],
        bad=[({"ratios": (1, 0)}, ValueError, "ratios"), ({"scales": np.inf}, ValueError, "scales")],
    ),
    Case(
        "grid_anchors",
        st.fixed_dictionaries(
            {
                "base": ns.boxes(st.integers(1, 4)),
                "stride": st.integers(1, 16) | SIZES,
                "grid_size": st.tuples(st.integers(1, 9), st.integers(1, 9)),
            }
        ),
        {"base": ANCHORS, "stride": (8, 4), "grid_size": (2, 3)},
        lambda: [{"base": ANCHORS, "stride": 16, "grid_size": (38, 50)}],
        empty=[
            {"base": NO_BOXES, "stride": 8, "grid_size": 2},
            {"base": ANCHORS, "stride": 8, "grid_size": (3, 0)},
        ],
        bad=[*bad_boxes("base", ANCHORS), ({"grid_size": -1}, ValueError, "grid_size")],
    ),
    Case(
        "generalized_box_iou_loss",
        matched(),
        {"a": ANCHORS, "b": BOXES},
        lambda: [{"a": scattered(9001, 40), "b": scattered(9001, 40, seed=1), "reduction": "mean"}],
        empty=[{"a": NO_BOXES, "b": NO_BOXES, "reduction": "mean"}],
        bad=[
            ({"b": BOXES[:5]}, ValueError, "b has shape"),
            ({"a": ANCHORS * np.inf}, ValueError, "must be finite"),
        ],
        peer=lambda torch, a, b, reduction: pytest.importorskip("torchvision").ops.generalized_box_iou_loss(
            a, b, reduction
        ),
    ),
]
