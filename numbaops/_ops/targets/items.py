"""The work on one anchor, proposal or true box, for both devices. No table of all overlaps is kept."""

from ..._lang import Array, Number, formula, inline, larger, like, select
from .._shared.boxes import Box, box_at, encoded, iou, is_inside, set_box
from .._shared.images import Size

RUN = 256
"""How many anchors one item compares with one true box."""


@formula
def _is_below(overlap: Number, threshold: Number) -> Number:
    return overlap < threshold


@inline
def _best_match(box: Box, gt_boxes: Array) -> tuple[int, float]:
    """The first true box with the highest IoU, and that IoU."""
    match, best = 0, like(0, gt_boxes)
    for g in range(gt_boxes.shape[0]):
        overlap = iou(box, box_at(gt_boxes, g))
        if overlap > best:
            match, best = g, overlap
    return match, best


@inline
def _deltas(box: Box, gt_boxes: Array, match: int) -> Box:
    """The deltas from `box` to the true box `match`, or zeros if there are no true boxes."""
    return encoded(box, box_at(gt_boxes, match) if gt_boxes.shape[0] else box)


@inline
def peak_of_run(item: int, anchors: Array, gt_boxes: Array, size: Size, run_peaks: Array) -> None:
    run, g = item // gt_boxes.shape[0], item % gt_boxes.shape[0]
    truth, peak = box_at(gt_boxes, g), like(0, anchors)
    for i in range(run * RUN, min((run + 1) * RUN, anchors.shape[0])):
        anchor = box_at(anchors, i)
        peak = larger(select(is_inside(anchor, size), iou(anchor, truth), 0.0), peak)
    run_peaks[g, run] = peak


@inline
def peak_of_box(g: int, run_peaks: Array, peaks: Array) -> None:
    peak = like(0, peaks)
    for run in range(run_peaks.shape[1]):
        peak = larger(run_peaks[g, run], peak)
    peaks[g] = peak


@formula
def _is_peak(overlap: Number, peak: Number) -> Number:
    return (overlap == peak) & (peak > 0)


@inline
def judge_anchor(
    i: int,
    anchors: Array,
    gt_boxes: Array,
    size: Size,
    peaks: Array,
    bands: tuple[float, float],
    flags: Array,
    deltas: Array,
    labels: Array,
) -> None:
    anchor, zero = box_at(anchors, i), like(0, anchors)
    positive = negative = False
    if is_inside(anchor, size):
        match, best = _best_match(anchor, gt_boxes)
        for g in range(gt_boxes.shape[0]):
            positive |= _is_peak(iou(anchor, box_at(gt_boxes, g)), peaks[g])
        positive |= gt_boxes.shape[0] > 0 and not _is_below(best, bands[0])
        negative = not positive and _is_below(best, bands[1])
        set_box(deltas, i, _deltas(anchor, gt_boxes, match))
    else:
        set_box(deltas, i, (zero, zero, zero, zero))
    flags[0, i], flags[1, i], labels[i] = positive, negative, -1


@inline
def set_label(i: int, chosen: Array, label: int, labels: Array) -> None:
    labels[chosen[i]] = label


@inline
def judge_proposal(
    i: int, boxes: Array, gt_boxes: Array, bands: tuple[float, float, float], flags: Array
) -> None:
    _, best = _best_match(box_at(boxes, i), gt_boxes)
    positive = gt_boxes.shape[0] > 0 and not _is_below(best, bands[0])
    flags[0, i] = positive
    flags[1, i] = not positive and not _is_below(best, bands[1]) and _is_below(best, bands[2])


@inline
def write_sample(
    i: int,
    candidates: Array,
    gt_boxes: Array,
    gt_labels: Array,
    positives: Array,
    negatives: Array,
    targets: tuple[Array, ...],
) -> None:
    boxes, deltas, labels, matches = targets
    box = box_at(candidates, positives[i] if i < positives.size else negatives[i - positives.size])
    match, _ = _best_match(box, gt_boxes)
    set_box(boxes, i, box)
    set_box(deltas, i, _deltas(box, gt_boxes, match))
    labels[i], matches[i] = gt_labels[match] + 1 if i < positives.size else 0, match
