import numpy as np
from numpy.testing import assert_array_equal

BOXES = np.float32([[2, 1, 7, 5], [0, 0, 11, 9], [10, 8, 11, 9]])


def test_a_flat_map_at_the_threshold_fills_exactly_its_box(ops):
    masks = ops.paste_masks(np.full((3, 4, 4), 0.3, np.float32), BOXES, (9, 11), 0.3)
    assert_array_equal(ops.masks_to_boxes(masks), BOXES)
    assert_array_equal(masks.sum((1, 2)), [20, 99, 1])


def test_pasting_undoes_cropping_at_the_masks_own_resolution(ops):
    masks, box = np.zeros((1, 9, 11), bool), BOXES[:1]
    masks[0, 1:5, 2:7] = np.random.default_rng(0).random((4, 5)) < 0.5
    assert_array_equal(ops.paste_masks(ops.crop_masks(masks, box, (4, 5)), box, (9, 11)), masks)


def test_empty_masks_give_zeros(ops):
    masks = np.zeros((1, 4, 5), bool)
    assert_array_equal(ops.masks_to_boxes(masks), [[0, 0, 0, 0]])
    assert_array_equal(ops.mask_iou(masks, masks), [[0]])


def test_empty_inverted_and_distant_boxes_paste_nothing(ops):
    boxes = np.float32([[3, 3, 3, 3], [6, 6, 2, 2], [1e30, 0, 3e38, 5]])
    assert not ops.paste_masks(np.ones((3, 2, 2), np.float32), boxes, 8).any()


def test_any_value_but_zero_is_set(ops):
    assert_array_equal(ops.masks_to_boxes(np.int32([[[0, 256, -1, 0]]])), [[1, 0, 3, 1]])
