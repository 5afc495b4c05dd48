"""Suppression and hard example mining."""

from .calls import asv_suite
from .lazy import tv
from .rows import Row, extra, integers, normal, op
from .scenes import IMAGE, boxes, distinct_scores

ROWS = [
    Row(
        "nms of 6000",
        "detection",
        [boxes(6000), distinct_scores(6000)],
        op("nms", 0.7),
        torch=lambda boxes, scores: tv.nms(boxes, scores, 0.7),
        mode="forward",
    ),
    Row(
        "batched_nms of 5000 in 80 classes",
        "detection",
        [boxes(5000), distinct_scores(5000), integers(5000, high=80)],
        op("batched_nms", 0.5),
        torch=lambda boxes, scores, classes: tv.batched_nms(boxes, scores, classes, 0.5),
        mode="forward",
    ),
    extra("multiclass_nms", boxes(300, 80), distinct_scores(300, 80), iou_threshold=0.3, forward=True),
    extra(
        "proposals",
        normal(17100, 4, scale=0.2),
        distinct_scores(17100),
        boxes(17100),
        size=IMAGE,
        forward=True,
    ),
    extra(
        "hardest_examples", distinct_scores(2000), k=128, torch=lambda x: x.topk(128).indices, forward=True
    ),
]
Suite = asv_suite(ROWS)
