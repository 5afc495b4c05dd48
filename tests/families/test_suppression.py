import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops._ops.suppression import cpu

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


def test_hardest_examples_skips_nan_but_not_minus_infinity(ops):
    losses = np.float32([np.nan, -np.inf, 1, np.nan, np.inf, 1] * 60)
    for k in 0, 61, 240, 241, 1000:
        assert_array_equal(ops.hardest_examples(losses, k), reference.hardest_examples(losses, k))


def test_suppression_in_many_rounds_keeps_the_same_boxes(ops, monkeypatch):
    monkeypatch.setattr(f"numbaops._ops.suppression.{'cpu' if ops is nb else 'cuda'}.ROUND_PAIRS", 500)
    boxes, scores, classes = np.float32(scattered(300)), np.float32(uniform(300)), integers(300, high=5) // 3
    for limit in None, 70:
        assert_array_equal(ops.nms(boxes, scores, 0.3, limit), reference.nms(boxes, scores, 0.3, limit))
    arguments = boxes, scores, classes, 0.3
    assert_array_equal(ops.batched_nms(*arguments), reference.batched_nms(*arguments))


@pytest.mark.parametrize("classes", [1, 10])
def test_ctrl_c_finds_a_bounded_round_of_work_done_and_the_next_call_works(classes, monkeypatch):
    """No box suppresses another, so a class that has settled n boxes has compared n (n - 1) / 2 pairs."""
    count, size, kernel, compared = 100_000, 100_000 // classes, cpu._suppress, []
    boxes, scores = np.float32(np.arange(count)[:, None] + [0, 0, 1, 1]), np.ones(count, np.float32)

    class Interrupted:
        def over(*args):
            kernel.over(*args)
            settled = args[-2][:-1:size] - np.arange(0, count, size)
            compared.append((settled * (settled - 1) // 2).sum())
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cpu, "_suppress", Interrupted)
        nb.batched_nms(boxes, scores, np.arange(count) // size, 0.5)
    assert 0.9 * cpu.ROUND_PAIRS < compared[0] < cpu.ROUND_PAIRS + count
    assert_array_equal(nb.nms(boxes[:99], scores[:99], 0.5), range(99))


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
