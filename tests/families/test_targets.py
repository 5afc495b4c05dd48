import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops.testing import strategies as ns

SIZE = 64, 64
ANCHORS = reference.grid_anchors([[-4, -4, 12, 12], [-12, -4, 20, 12], [-12, -12, 20, 20]], 4, 16)
TRUTHS = ns.boxes(st.integers(1, 5), min_side=4.0)
SAMPLING = {"seed": st.integers(0, 99), "samples": st.integers(1, 200), "pos_ratio": st.floats(0, 1)}


@given(truths=TRUTHS, **SAMPLING)
def test_anchor_targets_keep_their_invariants(truths, seed, samples, pos_ratio):
    deltas, labels = nb.anchor_targets(ANCHORS, truths, SIZE, seed, samples=samples, pos_ratio=pos_ratio)
    _, classes = nb.anchor_targets(ANCHORS, truths, SIZE, seed, samples=10**6)
    inside, overlaps = reference.boxes_inside(ANCHORS, SIZE), reference.box_iou(ANCHORS, truths)
    best, positive = overlaps.max(1), labels == 1

    assert positive.sum() == min(int(pos_ratio * samples), (classes == 1).sum())
    assert (labels == 0).sum() == min(samples - positive.sum(), (classes == 0).sum())
    assert_array_equal(labels[labels >= 0], classes[labels >= 0])
    assert (labels[~inside] == -1).all() and not deltas[~inside].any()
    assert (best[labels == 0] < 0.3).all()
    is_peak = np.isclose(overlaps, overlaps[inside].max(0), rtol=1e-12, atol=0)
    assert ((best >= 0.7) | is_peak.any(1))[positive].all()
    assert is_peak[classes == 1].any(0).all()
    assert_allclose(nb.box_decode(ANCHORS, deltas)[inside], truths[overlaps.argmax(1)][inside], atol=1e-9)


@given(proposed=ns.boxes(300), truths=TRUTHS, **SAMPLING)
def test_proposal_targets_keep_their_invariants(proposed, truths, seed, samples, pos_ratio):
    classes = np.arange(len(truths)) * 3
    boxes, deltas, labels, matches = nb.proposal_targets(
        proposed, truths, classes, seed, samples=samples, pos_ratio=pos_ratio, neg_iou=(0.1, 0.4)
    )
    offered, overlaps = (
        reference.box_iou([*proposed, *truths], truths).max(1),
        reference.box_iou(boxes, truths),
    )
    best, positives = overlaps.max(1), min(round(pos_ratio * samples), (offered >= 0.5).sum())

    assert len(boxes) - positives == min(samples - positives, ((offered >= 0.1) & (offered < 0.4)).sum())
    assert len(np.unique(boxes, axis=0)) == len(boxes)
    assert_array_equal(matches, overlaps.argmax(1))
    assert_array_equal(labels[:positives], classes[matches[:positives]] + 1)
    assert (best[:positives] >= 0.5).all()
    assert ((labels == 0) & (best >= 0.1) & (best < 0.4))[positives:].all()
    assert_allclose(nb.box_decode(boxes, deltas), truths[matches], atol=1e-9)


def test_every_candidate_is_sampled_equally_often():
    anchors = np.tile([0, 0, 8, 8.0], (20, 1))
    draws = [nb.anchor_targets(anchors, anchors[:0], SIZE, 0, offset, samples=5)[1] for offset in range(1000)]
    assert_allclose(np.mean(np.equal(draws, 0), 0), 0.25, atol=0.06)  # four standard deviations


def test_a_box_that_no_anchor_overlaps_makes_no_positives(ops):
    anchors = np.float32([[0, 0, 8, 8], [8, 0, 16, 8]])
    assert_array_equal(ops.anchor_targets(anchors, np.float32([[40, 40, 50, 50]]), SIZE, 0)[1], [0, 0])


def test_without_true_boxes_all_is_background(ops):
    boxes = np.float32([[0, 0, 8, 8], [8, 0, 16, 8]])
    assert not any(array.any() for array in ops.anchor_targets(boxes, boxes[:0], SIZE, 0))
    sampled, *targets = ops.proposal_targets(boxes, boxes[:0], np.zeros(0, int), 0)
    assert len(sampled) == 2 and not any(array.any() for array in targets)
