"""The training targets of a two-stage detector.

Sampling gives candidate ``i`` the key ``uniform(..., seed, offset, float64)[i]`` and takes the lowest keys.
"""

import numpy as np

from ..._algorithms.indices import check_indices
from ..._algorithms.items import each, first_by, flagged
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    Pair,
    Reals,
    Seed,
    ceil_div,
    check_at_least_zero,
    check_fraction,
    check_shape,
    copy,
    empty,
    fail,
    inline,
    op,
    result,
    several,
)
from .._shared.boxes import check_boxes, check_size
from ..random import uniform
from . import items

__all__ = ["anchor_targets", "proposal_targets"]


@inline
def _check_sampling(samples: int, pos_ratio: float, pos_iou: float) -> None:
    check_at_least_zero("samples", samples)
    check_fraction("pos_ratio", pos_ratio)
    check_fraction("pos_iou", pos_iou)


@inline
def _sampled(flags: Array, quota: float, samples: int, seed: int, offset: int) -> tuple[Array, Array]:
    """Up to `quota` candidates from ``flags[0]``, and enough from ``flags[1]`` to fill `samples`."""
    keys = uniform((flags.shape[1],), seed, offset, np.float64, flags)
    positives = first_by(keys, flagged(flags[0]), int(min(quota, keys.size)), False)
    return positives, first_by(keys, flagged(flags[1]), samples - positives.size, False)


@op
def anchor_targets(
    anchors: Floats,
    gt_boxes: Floats,
    size: Pair,
    seed: Seed,
    offset: Seed = 0,
    samples: int = 256,
    pos_ratio: float = 0.5,
    pos_iou: float = 0.7,
    neg_iou: float = 0.3,
    *,
    out: Out = None,
) -> tuple[Array, Indices]:
    """The training targets of a region proposal network, for each anchor: ``(deltas, labels)``.

    Only anchors inside the image of `size` take part; the others get zero deltas. An anchor's deltas
    encode the true box that it overlaps most, and are zero if there are no true boxes.

    - Positive: an IoU of at least `pos_iou`, or the best that any anchor has with some box, if not 0.
    - Negative: otherwise, an IoU below `neg_iou` with every box.

    Up to ``⌊pos_ratio * samples⌋`` random positives get the label 1, random negatives fill `samples`
    with the label 0, and all others get -1.

    Examples
    --------
    >>> anchors = [[0, 0, 8, 8], [8, 8, 16, 16], [8, 8, 24, 24]]
    >>> deltas, labels = anchor_targets(anchors, [[2, 0, 10, 8]], (16, 16), seed=0)
    >>> deltas[0], labels
    (array([0.25, 0.  , 0.  , 0.  ]), array([ 1,  0, -1]))
    """
    check_boxes("anchors", anchors)
    check_boxes("gt_boxes", gt_boxes)
    check_size("size", size)
    _check_sampling(samples, pos_ratio, pos_iou)
    check_fraction("neg_iou", neg_iou)
    count, truths = anchors.shape[0], gt_boxes.shape[0]
    out_deltas, out_labels = several(out, 2)
    deltas, labels = (
        result(out_deltas, anchors.shape, anchors),
        result(out_labels, (count,), anchors, np.int64),
    )

    run_peaks = empty((truths, ceil_div(count, items.RUN)), anchors)
    peaks, flags = empty((truths,), anchors), empty((2, count), anchors, np.bool_)
    each(items.peak_of_run, run_peaks.size, 16 * items.RUN, (anchors, gt_boxes, size, run_peaks))
    each(items.peak_of_box, truths, 4 * run_peaks.shape[1], (run_peaks, peaks))
    bands = pos_iou, neg_iou
    each(
        items.judge_anchor,
        count,
        128 + 32 * truths,
        (anchors, gt_boxes, size, peaks, bands, flags, deltas, labels),
    )
    positives, negatives = _sampled(flags, pos_ratio * samples, samples, seed, offset)
    each(items.set_label, positives.size, 8, (positives, 1, labels))
    each(items.set_label, negatives.size, 8, (negatives, 0, labels))
    return deltas, labels


@op
def proposal_targets(
    boxes: Floats,
    gt_boxes: Floats,
    gt_labels: Indices,
    seed: Seed,
    offset: Seed = 0,
    samples: int = 128,
    pos_ratio: float = 0.25,
    pos_iou: float = 0.5,
    neg_iou: Reals = (0.0, 0.5),
    *,
    out: Out = None,
) -> tuple[Array, Array, Indices, Indices]:
    """Sample proposals to train a detector's head on: ``(boxes, deltas, labels, matches)``.

    The true boxes join the proposals. Each is matched with the true box that it overlaps most:
    `matches` indexes `gt_boxes`, and `deltas` encodes that box. Both are zero if there are none.

    First come up to ``round(pos_ratio * samples)`` random positives, with an IoU of at least
    `pos_iou` and the label ``gt_labels[match] + 1``. Random others with an IoU in
    ``[neg_iou[0], neg_iou[1])`` and the label 0 then fill `samples`, as far as they reach.

    Examples
    --------
    >>> boxes, _, labels, _ = proposal_targets([[20, 20, 30, 30]], [[0, 0, 8, 8]], [6], seed=0)
    >>> boxes[:, 0], labels
    (array([ 0., 20.]), array([7, 0]))
    """
    check_boxes("boxes", boxes)
    check_boxes("gt_boxes", gt_boxes)
    check_shape("gt_labels", gt_labels, (gt_boxes.shape[0],))
    check_indices("gt_labels", gt_labels, 0, 2**63 - 1)
    _check_sampling(samples, pos_ratio, pos_iou)
    if len(neg_iou) != 2 or not 0 <= neg_iou[0] <= neg_iou[-1] <= 1:
        fail(ValueError, "neg_iou is {}, but must be (low, high) with 0 <= low <= high <= 1", neg_iou)
    out_boxes, out_deltas, out_labels, out_matches = several(out, 4)

    count = boxes.shape[0] + gt_boxes.shape[0]
    candidates, flags = empty((count, 4), boxes), empty((2, count), boxes, np.bool_)
    copy(boxes, candidates[: boxes.shape[0]])
    copy(gt_boxes, candidates[boxes.shape[0] :])
    bands = pos_iou, neg_iou[0], neg_iou[-1]
    each(items.judge_proposal, count, 16 * gt_boxes.shape[0] + 16, (candidates, gt_boxes, bands, flags))
    positives, negatives = _sampled(flags, np.rint(pos_ratio * samples), samples, seed, offset)

    total = positives.size + negatives.size
    targets = (
        result(out_boxes, (total, 4), boxes),
        result(out_deltas, (total, 4), boxes),
        result(out_labels, (total,), gt_labels),
        result(out_matches, (total,), gt_labels),
    )
    sources = candidates, gt_boxes, gt_labels, positives, negatives, targets
    each(items.write_sample, total, 128 + 16 * gt_boxes.shape[0], sources)
    return targets
