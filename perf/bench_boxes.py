"""Boxes and anchors."""

from .calls import asv_suite
from .lazy import tv
from .rows import Row, extra, normal, op
from .scenes import IMAGE, boxes

ROWS = [
    Row(
        "box_iou 2000×2000",
        "detection",
        [boxes(2000), boxes(2000)],
        op("box_iou"),
        torch=lambda a, b: tv.box_iou(a, b),
        mode="forward",
        bytes=4 * 2000 * 2000,
    ),
    extra("box_encode", boxes(20000), boxes(20000), wrt=[1]),
    extra("box_decode", boxes(20000), normal(20000, 4, scale=0.2), wrt=[1]),
    extra("clip_boxes", boxes(20000), size=500, torch=lambda x: tv.clip_boxes_to_image(x, (500, 500))),
    extra("boxes_inside", boxes(20000), size=IMAGE, forward=True),
    extra("base_anchors", forward=True),
    extra("grid_anchors", boxes(9), stride=16, grid_size=(38, 50), forward=True),
]
Suite = asv_suite(ROWS)
