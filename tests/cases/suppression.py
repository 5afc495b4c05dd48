import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from ..scenes import bad_boxes, scattered, vision
from . import Case, integers, normal, uniform

THRESHOLDS = st.sampled_from([0.5, 0.3, 0.7, 0.0, 1.0])
COUNTS = st.sampled_from([1, 7, 40, 64, 150])
BOXES, SCORES = scattered(12, 30), uniform(12)
SCORED = {"boxes": BOXES, "scores": SCORES, "iou_threshold": 0.3}
NOTHING = {"boxes": BOXES[:0], "scores": SCORES[:0], "iou_threshold": 0.3}
BAD_SCORES = [
    ({"scores": SCORES[:5]}, ValueError, "scores has shape"),
    ({"iou_threshold": 1.5}, ValueError, "iou_threshold"),
]
NAN_SCORES = {"scores": np.where(np.arange(12) == 3, np.nan, SCORES)}, ValueError, "NaN at position 3"


@st.composite
def scored(draw, **more):
    count = draw(COUNTS)
    return {
        "boxes": draw(ns.boxes(count, degenerate=True)),
        "scores": draw(ns.arrays(count)),
        "iou_threshold": draw(THRESHOLDS),
        **{name: draw(strategy(count)) for name, strategy in more.items()},
    }


@st.composite
def per_class(draw):
    rows, classes = draw(st.integers(1, 30)), draw(st.integers(1, 4))
    return {
        "boxes": draw(ns.boxes(rows * classes, degenerate=True)).reshape(rows, classes, 4),
        "scores": draw(ns.arrays((rows, classes))).round(1),
        "iou_threshold": draw(THRESHOLDS),
        "score_threshold": draw(st.sampled_from([0.0, -1.5, 2.5])),
    }


@st.composite
def proposed(draw):
    count = draw(COUNTS)
    return {
        "deltas": draw(ns.arrays((count, 4), low=-0.5, high=0.5)),
        "scores": draw(ns.arrays(count)).round(1),
        "anchors": draw(ns.boxes(count)),
        "size": (50, 60),
        "iou_threshold": draw(THRESHOLDS),
        "pre_nms": draw(st.integers(0, 100)),
        "post_nms": draw(st.integers(0, 30)),
        "min_size": draw(st.sampled_from([0.0, 4.0, 16.0])),
    }


def crowd(count):
    return {"boxes": scattered(count, 120), "scores": uniform(count).round(2), "iou_threshold": 0.4}


def anchored(count, extent):
    return {"deltas": normal(count, 4) / 5, "scores": uniform(count), "anchors": scattered(count, extent)}


CASES = [
    Case(
        "nms",
        scored(limit=lambda count: st.none() | st.integers(0, count)),
        {**SCORED, "limit": 3},
        lambda: [crowd(1100)],
        empty=[NOTHING],
        bad=[*bad_boxes("boxes", BOXES), *BAD_SCORES, NAN_SCORES, ({"limit": -1}, ValueError, "limit")],
        peer=lambda torch, limit, **rest: vision().nms(**rest)[:limit],
    ),
    Case(
        "batched_nms",
        scored(classes=lambda count: ns.arrays(count, np.int64, -1, 3)),
        {**SCORED, "classes": integers(12, high=2)},
        lambda: [{**crowd(1500), "classes": integers(1500, high=7)}],
        empty=[{**NOTHING, "classes": integers(0, high=2)}],
        bad=[
            *bad_boxes("boxes", BOXES),
            *BAD_SCORES,
            ({"classes": integers(5, high=2)}, ValueError, "classes"),
        ],
        peer=lambda torch, classes, **rest: vision().batched_nms(idxs=classes, **rest),
    ),
    Case(
        "multiclass_nms",
        per_class(),
        {**SCORED, "boxes": BOXES.reshape(6, 2, 4), "scores": SCORES.reshape(6, 2), "score_threshold": 0.25},
        lambda: [{**SCORED, "boxes": scattered(1500).reshape(300, 5, 4), "scores": uniform(300, 5)}],
        empty=[
            {**SCORED, "boxes": np.zeros((*shape, 4)), "scores": np.zeros(shape)}
            for shape in [(0, 2), (2, 0)]
        ],
        bad=[*bad_boxes("boxes", BOXES.reshape(6, 2, 4)), *BAD_SCORES],
    ),
    Case(
        "proposals",
        proposed(),
        {**anchored(12, 30), "size": (28, 26), "pre_nms": 8, "post_nms": 5, "min_size": 3.0},
        lambda: [{**anchored(1200, 120), "size": (100, 110), "pre_nms": 500, "min_size": 4.0}],
        empty=[{**anchored(0, 30), "size": 30}],
        bad=[*bad_boxes("anchors", BOXES), *bad_boxes("deltas", BOXES), *BAD_SCORES, NAN_SCORES],
    ),
    Case(
        "hardest_examples",
        st.fixed_dictionaries(
            {
                "losses": ns.arrays(COUNTS).map(lambda x: np.where(x < -2, np.nan, x.round(1))),
                "k": st.integers(0, 50),
            }
        ),
        {"losses": SCORES, "k": 4},
        lambda: [{"losses": normal(40001), "k": 300}],
        empty=[{"losses": SCORES[:0], "k": 3}],
        bad=[({"k": -1}, ValueError, "k is -1"), ({"losses": BOXES}, ValueError, "losses must have shape")],
    ),
]
