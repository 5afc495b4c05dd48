import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from ..scenes import bad_boxes, scattered
from . import Case

BOXES, TRUTHS = scattered(20, 36), scattered(3, 36, seed=1)
SAMPLING = {
    "gt_boxes": ns.boxes(st.integers(0, 5), degenerate=True),
    "seed": st.integers(0, 2**64 - 1),
    "offset": st.integers(0, 9),
    "samples": st.integers(0, 60),
    "pos_ratio": st.sampled_from([0.5, 0.25, 0.0, 1.0]),
    "pos_iou": st.sampled_from([0.5, 0.7, 0.2]),
}
CANDIDATES = ns.boxes(st.sampled_from([1, 9, 40, 300]))
BAD_SAMPLING = [
    *bad_boxes("gt_boxes", TRUTHS),
    ({"samples": -1}, ValueError, "samples"),
    ({"pos_ratio": 1.5}, ValueError, "pos_ratio"),
    ({"seed": -1}, ValueError, "seed"),
]
COMMON = {"gt_boxes": TRUTHS, "seed": 3, "offset": 1, "samples": 8, "pos_iou": 0.35}
ANCHORS = {**COMMON, "anchors": BOXES, "size": (32, 30)}
PROPOSALS = {**COMMON, "boxes": BOXES, "gt_labels": np.array([4, 0, 2]), "neg_iou": (0.05, 0.3)}


def labelled(arguments):
    return {**arguments, "gt_labels": np.arange(len(arguments["gt_boxes"]))[::-1] * 2}


CASES = [
    Case(
        "anchor_targets",
        st.fixed_dictionaries(
            {
                **SAMPLING,
                "anchors": CANDIDATES,
                "size": st.just((55, 60)),
                "neg_iou": st.sampled_from([0.3, 0.1]),
            }
        ),
        ANCHORS,
        lambda: [{"anchors": scattered(2001), "gt_boxes": scattered(7, seed=1), "size": 60, "seed": 0}],
        empty=[{**ANCHORS, "anchors": BOXES[:0]}, {**ANCHORS, "gt_boxes": TRUTHS[:0]}],
        bad=[*bad_boxes("anchors", BOXES), *BAD_SAMPLING],
    ),
    Case(
        "proposal_targets",
        st.fixed_dictionaries(
            {**SAMPLING, "boxes": CANDIDATES, "neg_iou": st.sampled_from([(0.0, 0.5), (0.1, 0.3)])}
        ).map(labelled),
        PROPOSALS,
        lambda: [labelled({"boxes": scattered(2001), "gt_boxes": scattered(7), "seed": 0, "samples": 512})],
        empty=[{**PROPOSALS, "boxes": BOXES[:0]}, labelled({**PROPOSALS, "gt_boxes": TRUTHS[:0]})],
        bad=[
            *bad_boxes("boxes", BOXES),
            *BAD_SAMPLING,
            ({"gt_labels": np.array([0, -1, 0])}, IndexError, "gt_labels holds -1"),
            ({"gt_labels": np.array([0, 1])}, ValueError, "gt_labels has shape"),
            ({"neg_iou": 0.5}, ValueError, "neg_iou"),
        ],
    ),
]
