"""Instance masks."""

from .calls import asv_suite
from .lazy import torch, tv
from .rows import Row, extra, op, uniform
from .scenes import boxes, ellipses

SIZE = 480, 640

ROWS = [
    Row(
        "masks_to_boxes (50,480,640)",
        "detection",
        [ellipses(50, *SIZE)],
        op("masks_to_boxes"),
        torch=lambda masks: tv.masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1]),  # exclusive, like ours
        mode="forward",
        bytes=50 * 480 * 640,
    ),
    extra("mask_iou", ellipses(50, *SIZE), ellipses(10, *SIZE), forward=True),
    extra("crop_masks", ellipses(50, *SIZE), boxes(50, size=SIZE), mask_size=28, forward=True),
    extra("paste_masks", uniform(50, 28, 28), boxes(50, size=SIZE), size=SIZE, forward=True),
]
Suite = asv_suite(ROWS)
