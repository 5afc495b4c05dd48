import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from ..scenes import scattered

DEGENERATE = np.float32([[2, 2, 2, 2], [2, 2, 2, 6], [6, 6, 2, 2], [6, 2, 2, 6]])


def test_empty_and_inverted_boxes_overlap_nothing(ops):
    others = np.vstack([DEGENERATE, np.float32([[0, 0, 9, 9], [2, 2, 6, 6]])])
    assert_array_equal(ops.box_iou(DEGENERATE, others), np.zeros((4, 6)))
    for gradient in ops.box_iou_backward(np.ones((4, 6), np.float32), DEGENERATE, others):
        assert_array_equal(gradient, 0)


def test_a_box_overlaps_itself_exactly_and_has_no_reason_to_move(ops):
    boxes = scattered(20).astype(np.float32)
    assert_array_equal(ops.box_iou(boxes, boxes).diagonal(), 1)
    for gradient in ops.box_iou_backward(np.eye(20, dtype=np.float32), boxes, boxes):
        assert_allclose(gradient, 0, atol=1e-6)


def test_integer_boxes_work(ops):
    assert_array_equal(ops.box_iou(np.uint8([[0, 0, 200, 200]]), np.int32([[0, 0, 100, 200]])), [[0.5]])


def test_decoding_undoes_encoding(ops):
    anchors, boxes = scattered(20), scattered(20, seed=1)
    assert_allclose(ops.box_decode(anchors, ops.box_encode(anchors, boxes)), boxes, atol=1e-12)


def test_empty_and_inverted_boxes_have_finite_deltas(ops):
    good = scattered(4).astype(np.float32)
    for pair in (good, DEGENERATE), (DEGENERATE, good):
        assert np.isfinite(ops.box_encode(*pair)).all()
        assert np.isfinite(ops.box_encode_backward(np.ones_like(good), *pair)).all()


def test_clipping_cuts_infinity_keeps_nan_and_has_slope_one_on_the_border(ops):
    boxes = np.float32([[-np.inf, np.nan, np.inf, 10], [0, -1, 20, 11]])
    assert_array_equal(ops.clip_boxes(boxes, (10, 20)), [[0, np.nan, 20, 10], [0, 0, 20, 10]])
    assert_array_equal(ops.clip_boxes_backward(np.ones_like(boxes), boxes, (10, 20))[1], [1, 0, 1, 0])
