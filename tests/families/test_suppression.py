import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from numbaops import reference

from ..cases import integers, uniform
from ..scenes import scattered


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("tenths", [1, 3, 5, 7])
def test_both_boxes_stay_where_the_iou_equals_the_threshold(ops, dtype, tenths):
    boxes, scores = np.array([[0, 0, 10, 1], [0, 0, tenths, 1]], dtype), np.array([2, 1], dtype)
    assert_array_equal(ops.nms(boxes, scores, tenths / 10), [0, 1])
    assert_array_equal(ops.nms(boxes, scores, tenths / 10 - 1e-6), [0])


def test_the_first_of_equal_scores_wins(ops):
    boxes = np.float32([[0, 0, 5, 5], [9, 9, 12, 12]] * 50)
    assert_array_equal(ops.nms(boxes, np.ones(100, np.float32), 0.5), [0, 1])


def test_a_suppressed_box_suppresses_nothing(ops):
    chain = np.float32([[k, 0, k + 4, 1] for k in range(600)])
    assert_array_equal(ops.nms(chain, -chain[:, 0], 0.5), range(0, 600, 2))


def test_classes_that_span_several_words_of_the_bitmask_stay_apart(ops):
    arguments = (
        scattered(300).astype(np.float32),
        uniform(300).astype(np.float32),
        integers(300, high=3) << 60,
    )
    assert_array_equal(ops.batched_nms(*arguments, 0.3), reference.batched_nms(*arguments, 0.3))


def test_a_score_at_the_threshold_stays(ops):
    _, labels, _ = ops.multiclass_nms(np.float32([[[0, 0, 5, 5]] * 2]), np.float32([[0.69, 0.7]]), 0.5, 0.7)
    assert_array_equal(labels, [1])


def test_a_delta_that_overflows_proposes_the_whole_image(ops):
    deltas, anchors = np.float32([[0, 0, 200, 200]]), np.float32([[0, 0, 8, 8]])
    assert_array_equal(ops.proposals(deltas, np.float32([1]), anchors, (20, 30)), [[0, 0, 30, 20]])


@pytest.mark.skipif(sys.platform != "linux", reason="the unit of ru_maxrss varies")
def test_many_boxes_need_linear_memory():
    script = """
import resource, numpy as np, numbaops as nb
rng = np.random.default_rng(0)
corners, scores = rng.random((100_000, 2), np.float32) * 1000, rng.random(100_000, np.float32)
boxes = np.hstack([corners, corners + 50])
nb.nms(boxes[:99], scores[:99], 0.5)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
nb.nms(boxes, scores, 0.5)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    kilobytes = int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert kilobytes < 32_000  # a bit per pair would be 1,250,000
